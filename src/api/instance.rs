//! A CueInstance as it was last seen.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Entry, FINALIZER, RawObject, Spec, Status, Target, version_of};
use crate::object::{NamespacedName, ObjectId, REQUESTED_AT};

#[derive(Debug)]
pub struct Instance {
    pub name: NamespacedName,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
    /// Why the spec does not parse. `spec` is then the default, which prunes nothing.
    pub bad_spec: Option<String>,
    /// Why the status does not parse. It is then never written, since that would lose it.
    pub bad_status: Option<String>,
}

impl From<RawObject> for Instance {
    fn from(stored: RawObject) -> Self {
        fn split<T: Default>(parsed: serde_json::Result<T>) -> (T, Option<String>) {
            parsed
                .map_or_else(|error| (T::default(), Some(error.to_string())), |value| (value, None))
        }
        let ((spec, bad_spec), (status, bad_status)) =
            (split(stored.spec()), split(stored.status()));
        let (name, mut metadata) = (stored.name(), stored.metadata);
        // Others, such as kubectl's copy of the whole object, would double what is held.
        if let Some(annotations) = &mut metadata.annotations {
            annotations.retain(|key, _| {
                key == REQUESTED_AT || key.starts_with("event.toolkit.fluxcd.io/")
            });
        }
        metadata.annotations.take_if(|annotations| annotations.is_empty());
        Self { name, metadata, spec, status, bad_spec, bad_status }
    }
}

impl Instance {
    pub fn new(metadata: ObjectMeta, spec: Spec, status: Status) -> Self {
        let name = NamespacedName::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        );
        Self { name, metadata, spec, status, bad_spec: None, bad_status: None }
    }

    pub fn version(&self) -> u64 {
        version_of(&self.metadata)
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or(0)
    }

    pub fn requested_at(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(REQUESTED_AT)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn source(&self) -> ObjectId {
        self.spec.source_ref.id(&self.name.namespace)
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.status.inventory.as_ref()?.entries.get(id)
    }

    /// The entry by which the instance keeps others from deleting the object.
    pub fn claim(&self, id: &ObjectId) -> Option<&Entry> {
        self.entry(id).filter(|entry| entry.is_claim())
    }

    /// Whether its inventory belongs to the given cluster, or might.
    pub fn may_target(&self, target: &Target) -> bool {
        self.status.target.as_ref().is_none_or(|own| own.is(target))
    }

    /// The CueInstances that it depends on.
    pub fn dependencies(&self) -> impl Iterator<Item = NamespacedName> {
        self.spec
            .depends_on
            .iter()
            .filter_map(|dependency| dependency.instance(&self.name.namespace))
    }
}
