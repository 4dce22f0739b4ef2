//! Reduces an object's metadata to what tells drift from other changes.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use crate::object::{FieldManagers, GROUP, managers};

/// Larger metadata is not parsed.
const LARGEST_METADATA: usize = 4 << 20;

/// A hash of what drift changes and a status update does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// Many kinds have no generation. But a foreign edit takes fields from our entry in
    /// `managedFields`, or gives some to kubectl's, so the fingerprint covers those entries.
    pub fn of(metadata: &Value, field_managers: &FieldManagers) -> Self {
        let mut hasher = DefaultHasher::new();
        metadata["uid"].hash(&mut hasher);
        metadata["deletionTimestamp"].is_null().hash(&mut hasher);
        for map in ["labels", "annotations"] {
            let entries = metadata[map].as_object().into_iter().flatten();
            for entry in entries.filter(|(key, _)| key.starts_with(GROUP)) {
                entry.hash(&mut hasher);
            }
        }
        for entry in managers::entries(metadata) {
            if managers::is_ours(entry) || field_managers.is_adopted(entry) {
                entry["fieldsV1"].hash(&mut hasher);
            }
        }
        Self(hasher.finish())
    }
}

/// The object of a watch event. Only its identity is parsed up front, since most events are about
/// objects that nobody has asked about.
#[derive(Clone)]
pub struct WatchedMeta {
    pub identity: ObjectMeta,
    metadata: Box<RawValue>,
}

impl WatchedMeta {
    pub fn fingerprint(&self, managers: &FieldManagers) -> Fingerprint {
        // One object that is too large or too deep to parse must not end the watch for all.
        let text = Some(self.metadata.get()).filter(|text| text.len() < LARGEST_METADATA);
        let metadata = text.and_then(|text| serde_json::from_str(text).ok());
        Fingerprint::of(&metadata.unwrap_or_default(), managers)
    }
}

/// The rest of the metadata is left out, since kubectl's annotation holds a Secret's data.
impl std::fmt::Debug for WatchedMeta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WatchedMeta").field("identity", &self.identity).finish_non_exhaustive()
    }
}

impl<'de> Deserialize<'de> for WatchedMeta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Partial {
            metadata: Box<RawValue>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let Partial { metadata } = Partial::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str(metadata.get()).map_err(serde::de::Error::custom)?;
        let identity = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
        Ok(Self { identity, metadata })
    }
}

impl kube::Resource for WatchedMeta {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_that_may_be_drift_moves_the_fingerprint() {
        let entry = |manager: &str, operation: &str, field: &str| {
            let fields = json!({field: {}});
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        let ours = entry("cue-controller", "Apply", "f:data");
        let beside_ours = |other| json!([ours, other]);
        let before = json!({"uid": "1", "resourceVersion": "1", "managedFields": [ours]});
        let managers = FieldManagers::new(&["helm".to_owned()]);
        for (field, value, moves) in [
            ("resourceVersion", json!("2"), false),
            ("labels", json!({"team": "a"}), false),
            ("managedFields", beside_ours(entry("operator", "Update", "f:status")), false),
            ("uid", json!("2"), true),
            ("deletionTimestamp", json!("2020-01-01T00:00:00Z"), true),
            ("annotations", json!({"cue.contrib.flux.io/reconcile": "disabled"}), true),
            ("managedFields", json!([entry("cue-controller", "Apply", "f:spec")]), true),
            ("managedFields", beside_ours(entry("kubectl-edit", "Update", "f:spec")), true),
            ("managedFields", beside_ours(entry("helm", "Update", "f:spec")), true),
        ] {
            let mut after = before.clone();
            after[field] = value;
            let moved = Fingerprint::of(&after, &managers) != Fingerprint::of(&before, &managers);
            assert_eq!(moved, moves, "{after}");
        }
    }
}
