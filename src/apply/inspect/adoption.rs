//! Finds out whose fields of one object become ours.

use std::collections::btree_map::Entry;

use serde_json::Value;

use super::Inspector;
use crate::{
    apply::{
        decide::adoption::{Kustomization, from_kustomization},
        desired::DesiredObject,
        ssa::managers::our_fields,
    },
    cluster::{Cluster, Error},
    object::{
        Adopted, FieldManagers, Marks, NamespacedName, ObjectDirective, ObjectId,
        managers::{Earlier, entries, has_kustomization},
    },
};

impl Inspector<'_> {
    pub(super) async fn adopted_managers(
        &self,
        object: &DesiredObject,
        live: &Value,
    ) -> Result<FieldManagers, Error> {
        let marks = self.applier.options.marks;
        if [live, &object.body()].iter().any(|it| ObjectDirective::Merge.is_set_on(it, marks)) {
            return Ok(FieldManagers::only_ours());
        }
        let managers = self.applier.cluster.field_managers();
        let mut earlier = Earlier { fields: our_fields(live).clone(), ..Earlier::default() };
        if entries(&live["metadata"]).any(|entry| managers.is_restore(entry)) {
            earlier.manifest = self.released(&object.id).unwrap_or_default();
        }
        // With Flux's own `ssa: Merge`, a Kustomization adds fields to an object that it does not own.
        if has_kustomization(live) && !ObjectDirective::Merge.is_set_on(live, Marks::WITH_FLUX) {
            earlier.kustomization = Box::pin(self.adopted_from_flux(&object.id, live)).await?;
        }
        Ok(managers.after(earlier))
    }

    /// Returns the manifest of the earlier release that the object is still at.
    fn released(&self, id: &ObjectId) -> Option<Value> {
        let number = self.inventory.entries.get(id)?.release?;
        let objects = self.applier.held.get(&Some(number))?.desired.objects();
        objects.iter().find(|object| object.id == *id).map(DesiredObject::body)
    }

    async fn adopted_from_flux(&self, id: &ObjectId, live: &Value) -> Result<Adopted, Error> {
        let is_ours = !our_fields(live).is_null();
        let Some(name) = NamespacedName::kustomization_of(live) else {
            return Ok(from_kustomization(id, &[], is_ours));
        };
        let mut known = self.kustomizations.lock().await;
        let candidates = match known.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let candidates = self.read_kustomizations(entry.key()).await?;
                entry.insert(candidates)
            }
        };
        Ok(from_kustomization(id, candidates, is_ours))
    }

    /// An object of a remote cluster may come from a Kustomization there, or from one beside us. They
    /// are read with the connection's own rights, and nothing of them is shown.
    async fn read_kustomizations(
        &self,
        name: &NamespacedName,
    ) -> Result<Vec<Kustomization>, Error> {
        let target = self.applier.cluster.without_impersonation();
        let own = self.applier.env.clusters.own(target.timeout());
        let read = async |cluster: &Cluster, counts: fn(&Value) -> bool| match cluster
            .with_timeout()
            .look_up(&ObjectId::kustomization(name), "v1")
            .await
        {
            Err(error) if error.is_forbidden() => Ok(Kustomization::Active),
            live => Ok::<_, Error>(Kustomization::of(live?.filter(counts).as_ref())),
        };
        let mut candidates = vec![read(&target, |_| true).await?];
        if !own.shares_connection(&target) {
            candidates.push(read(&own, |live| live["spec"]["kubeConfig"].is_object()).await?);
        }
        Ok(candidates)
    }
}
