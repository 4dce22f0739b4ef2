//! Reduces an object's metadata to what tells one change from another.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use crate::{apply::ssa::managers, object::GROUP};

pub fn version(metadata: &Value) -> u64 {
    metadata["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Covers what drift changes and a status update does not. Many kinds have no generation, but a
/// foreign edit takes fields from us, or gives some to kubectl.
pub fn fingerprint(metadata: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&metadata["uid"], metadata["deletionTimestamp"].is_null()).hash(&mut hasher);
    for map in ["labels", "annotations"] {
        let entries = metadata[map].as_object().into_iter().flatten();
        entries.filter(|(key, _)| key.starts_with(GROUP)).for_each(|entry| entry.hash(&mut hasher));
    }
    managers::watched(metadata).for_each(|fields| fields.hash(&mut hasher));
    hasher.finish() | 1
}

/// What is kept of a watch event. The rest, such as a Secret's plaintext in kubectl's annotation,
/// is dropped as it is parsed.
#[derive(Clone, Debug)]
pub struct WatchedMeta {
    pub metadata: ObjectMeta,
    pub version: u64,
    pub fingerprint: u64,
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
        let text = Partial::deserialize(deserializer)?.metadata;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        let metadata = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
        // One object that is too large or too deep to parse must not end the watch for all.
        let parsed = Some(text.get())
            .filter(|text| text.len() < 4 << 20)
            .and_then(|text| serde_json::from_str(text).ok());
        let fingerprint = fingerprint(&parsed.unwrap_or_default());
        Ok(Self { version: crate::api::version_of(&metadata), metadata, fingerprint })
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
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
