//! Reads the Kustomizations that live objects name, each once.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    apply::{
        Applier,
        decide::{
            adoption::{Kustomization, from_kustomization, left_to_kustomization},
            prune::PruneDecision,
        },
        ssa::managers::our_fields,
    },
    cluster::{Cluster, Error},
    object::{Adopted, NamespacedName, ObjectId, managers::has_kustomization},
};

#[derive(Default)]
pub struct Kustomizations(Mutex<BTreeMap<NamespacedName, Vec<Kustomization>>>);

impl Kustomizations {
    /// Says how much we may adopt of the object's Kustomization. That is nothing while it still applies
    /// the object, and `None` if there is none.
    pub async fn adopted(
        &self,
        applier: &Applier<'_>,
        id: &ObjectId,
        live: &Value,
    ) -> Result<Option<Adopted>, Error> {
        if !has_kustomization(live) {
            return Ok(None);
        }
        let is_ours = !our_fields(live).is_null();
        let Some(name) = NamespacedName::kustomization_of(live) else {
            return Ok(Some(from_kustomization(id, &[], is_ours)));
        };
        let adopted = |candidates: &[_]| from_kustomization(id, candidates, is_ours);
        Ok(Some(self.judge(applier, &name, adopted).await?))
    }

    /// Says why a stale object is not deleted, if that is for its Kustomization's sake.
    pub async fn left_to(
        &self,
        applier: &Applier<'_>,
        id: &ObjectId,
        live: &Value,
    ) -> Result<Option<PruneDecision>, Error> {
        let name = NamespacedName::kustomization_of(live).filter(|_| has_kustomization(live));
        let Some(name) = name else { return Ok(None) };
        self.judge(applier, &name, |candidates| left_to_kustomization(id, &name, candidates)).await
    }

    async fn judge<T>(
        &self,
        applier: &Applier<'_>,
        name: &NamespacedName,
        decide: impl FnOnce(&[Kustomization]) -> T,
    ) -> Result<T, Error> {
        let mut known = self.0.lock().await;
        let candidates = match known.entry(name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            // Most objects never get here, and must not pay for the size of this future.
            Entry::Vacant(entry) => entry.insert(Box::pin(read(applier, name)).await?),
        };
        Ok(decide(candidates))
    }
}

/// An object of a remote cluster may come from a Kustomization there, or from one beside us. They are
/// read with the connection's own rights, and nothing of them is shown.
async fn read(applier: &Applier<'_>, name: &NamespacedName) -> Result<Vec<Kustomization>, Error> {
    let target = applier.cluster.without_impersonation();
    let own = applier.env.clusters.own(target.timeout());
    let read = async |cluster: &Cluster, counts: fn(&Value) -> bool| {
        let live = cluster.with_timeout().look_up(&ObjectId::kustomization(name), "v1").await;
        match live {
            Err(error) if error.is_forbidden() => Ok(Kustomization::Active),
            live => Ok::<_, Error>(Kustomization::of(live?.filter(counts).as_ref())),
        }
    };
    let mut candidates = vec![read(&target, |_| true).await?];
    if !own.shares_connection(&target) {
        candidates.push(read(&own, |live| live["spec"]["kubeConfig"].is_object()).await?);
    }
    Ok(candidates)
}
