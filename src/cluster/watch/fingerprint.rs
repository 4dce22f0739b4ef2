//! Reduces an object's metadata to what tells drift from other changes.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use crate::object::{Adopted, FLUX_GROUP, FieldManagers, GROUP, Labels, OWNER_NAMESPACE, managers};

/// Larger metadata is not parsed.
const LARGEST_METADATA: usize = 4 << 20;

/// Hashes of an object's metadata, by who changes which part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// This covers what our applies set, as far as metadata shows it. A foreign edit raises the
    /// generation, or takes fields from our entry in `managedFields`.
    applied: u64,
    /// This covers what only people set, and an apply leaves alone: kubectl's fields, our keys and
    /// Flux's where we do not declare them, and the deletion mark.
    by_hand: u64,
    /// This covers the entries of all other managers. An object with a generation needs none.
    others: Option<u64>,
}

impl Fingerprint {
    pub fn of(metadata: &Value, field_managers: &FieldManagers) -> Self {
        let [mut applied, mut by_hand, mut others] = [(); 3].map(|()| DefaultHasher::new());
        (&metadata["uid"], &metadata["generation"]).hash(&mut applied);
        metadata["deletionTimestamp"].is_null().hash(&mut by_hand);
        let mut ours = &Value::Null;
        for entry in managers::entries(metadata) {
            if managers::is_ours(entry) {
                entry.hash(&mut applied);
                ours = &entry["fieldsV1"]["f:metadata"];
            } else if field_managers.adopted(entry) != Adopted::Nothing {
                entry["fieldsV1"].hash(&mut by_hand);
            } else {
                entry.hash(&mut others);
            }
        }
        for (map, owned) in [("labels", "f:labels"), ("annotations", "f:annotations")] {
            for entry @ (key, _) in metadata[map].as_object().into_iter().flatten() {
                if ours[owned].get(format!("f:{key}")).is_some() {
                    entry.hash(&mut applied);
                } else if key.starts_with(GROUP) || key.starts_with(FLUX_GROUP) {
                    entry.hash(&mut by_hand);
                }
            }
        }
        let others = metadata["generation"].is_null().then(|| others.finish());
        Self { applied: applied.finish(), by_hand: by_hand.finish(), others }
    }

    /// Whether the change from `before` may be drift. Without a generation, so may any change that
    /// no other manager's entry accounts for, such as a reordered list or a late apply of our own.
    pub fn suggests_drift(self, before: Self) -> bool {
        self.applied != before.applied
            || self.differs_by_hand(before)
            || (self.others.is_some() && self.others == before.others)
    }

    pub fn differs_by_hand(self, before: Self) -> bool {
        self.by_hand != before.by_hand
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
    pub fn labels(&self) -> Labels {
        #[derive(Deserialize)]
        struct Labelled {
            labels: Labels,
        }
        serde_json::from_str(self.metadata.get()).map(|it: Labelled| it.labels).unwrap_or_default()
    }

    /// Whether it may have our owner labels. This needs no parsing.
    pub fn may_be_ours(&self) -> bool {
        self.metadata.get().contains(OWNER_NAMESPACE)
    }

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
            uid: Option<String>,
        }
        let Partial { metadata } = Partial::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version, uid } =
            serde_json::from_str(metadata.get()).map_err(serde::de::Error::custom)?;
        let identity =
            ObjectMeta { name, namespace, resource_version, uid, ..ObjectMeta::default() };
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

    fn entry(manager: &str, operation: &str, field: &str) -> Value {
        let fields = json!({field: {}, "f:metadata": {"f:labels": {format!("f:{manager}"): {}}}});
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    fn suggests_drift(before: &Value, patch: &Value) -> bool {
        let managers = FieldManagers::new(&["helm".to_owned()]);
        let mut after = before.clone();
        json_patch::merge(&mut after, patch);
        Fingerprint::of(&after, &managers).suggests_drift(Fingerprint::of(before, &managers))
    }

    #[test]
    fn only_a_change_that_is_another_managers_alone_is_not_taken_for_drift() {
        let ours = entry("cue-controller", "Apply", "f:data");
        let beside_ours = |other| json!({"managedFields": [ours, other]});
        let mut before =
            json!({"uid": "1", "labels": {"cue-controller": "a"}, "managedFields": [ours]});
        // The last two columns are for an object without a generation, and for one with.
        let rows = [
            (beside_ours(entry("operator", "Update", "f:status")), [false, false]),
            (json!({"resourceVersion": "2"}), [true, false]),
            (json!({"labels": {"team": "a"}}), [true, false]),
            (json!({"labels": {"cue-controller": "b"}}), [true, true]),
            (json!({"generation": 2}), [true, true]),
            (json!({"uid": "2"}), [true, true]),
            (json!({"deletionTimestamp": "2020-01-01T00:00:00Z"}), [true, true]),
            (json!({"annotations": {"cue.contrib.flux.io/reconcile": "disabled"}}), [true, true]),
            (json!({"managedFields": [entry("cue-controller", "Apply", "f:spec")]}), [true, true]),
            (beside_ours(entry("kubectl-edit", "Update", "f:spec")), [true, true]),
            (beside_ours(entry("helm", "Update", "f:spec")), [true, true]),
        ];
        for (column, generation) in [json!(null), json!(1)].into_iter().enumerate() {
            before["generation"] = generation;
            for (patch, expected) in &rows {
                assert_eq!(suggests_drift(&before, patch), expected[column], "{before} {patch}");
            }
        }
    }
}
