//! Finds out whose fields of one object become ours.

use serde_json::Value;

use super::Inspector;
use crate::{
    apply::{desired::DesiredObject, ssa::managers::our_fields},
    cluster::Error,
    object::{
        Adopted, FieldManagers, Marks, ObjectDirective, ObjectId,
        managers::{Earlier, entries},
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
        if marks.timoni {
            earlier.timoni = Adopted::Everything;
        }
        // With Flux's own `ssa: Merge`, a Kustomization adds fields to an object that it does not own.
        if !ObjectDirective::Merge.is_set_on(live, Marks::WITH_FLUX) {
            let adopted = self.kustomizations.adopted(self.applier, &object.id, live).await?;
            earlier.kustomization = adopted.unwrap_or_default();
        }
        Ok(managers.after(earlier))
    }

    /// Returns the manifest of the earlier release that the object is still at.
    fn released(&self, id: &ObjectId) -> Option<Value> {
        let number = self.inventory.entries.get(id)?.release?;
        let objects = self.applier.held.get(&Some(number))?.desired.objects();
        objects.iter().find(|object| object.id == *id).map(DesiredObject::body)
    }
}
