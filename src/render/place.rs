//! Gives objects their final namespace and metadata, and so their identity.
//!
//! No two of the resulting objects have the same identity.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::Value;

use super::{Declared, Error, objects};
use crate::{
    api::{CommonMetadata, Spec},
    object::{GroupKind, InvalidManifest, Manifest, ObjectId},
};

/// Applies `spec.targetNamespace`, `spec.defaultNamespace` and `spec.commonMetadata`, and merges identical objects.
///
/// `is_namespaced` returns `None` for a kind whose scope is not known yet. An object of such a kind
/// may lack a namespace.
pub fn place(
    objects: Vec<Declared>,
    spec: &Spec,
    is_namespaced: impl Fn(&GroupKind) -> Option<bool>,
) -> Result<Vec<Declared>, Error> {
    // kustomize has set the namespace by its own rules, which a patch or a variable may override.
    let target_namespace = spec.target_namespace.as_deref().filter(|_| spec.kustomize.is_none());
    let mut placed = BTreeMap::<ObjectId, Declared>::new();
    for mut object in objects {
        let id = object.manifest.id().clone();
        let default = spec.default_namespace.as_deref().filter(|_| id.namespace.is_empty());
        let namespace = target_namespace.or(default).unwrap_or(&id.namespace);
        match is_namespaced(&id.kind) {
            Some(false) => object.manifest.set_namespace(""),
            Some(true) if namespace.is_empty() => {
                return Err(Error::NoNamespace { origin: object.origin.into(), id: id.into() });
            }
            _ => object.manifest.set_namespace(namespace),
        }
        if let Some(common) = &spec.common_metadata {
            object.manifest = with_metadata(object.manifest, common).map_err(|problem| {
                objects::Error::Malformed { origin: object.origin.clone().into(), problem }
            })?;
        }
        if spec.marks().flux && id.kind.is_built_in() && !id.kind.is_crd() {
            let placed_id = object.manifest.id().clone();
            let mut value = object.manifest.into_value();
            fill_nulls(&mut value);
            object.manifest = Manifest::restore(placed_id, value);
        }
        match placed.entry(object.manifest.id().clone()) {
            Entry::Vacant(vacant) => {
                vacant.insert(object);
            }
            Entry::Occupied(mut first) => first.get_mut().merge(object)?,
        }
    }
    Ok(placed.into_values().collect())
}

fn with_metadata(manifest: Manifest, common: &CommonMetadata) -> Result<Manifest, InvalidManifest> {
    let mut value = manifest.into_value();
    for (field, entries) in [("labels", &common.labels), ("annotations", &common.annotations)] {
        for (key, text) in entries {
            value["metadata"][field][key] = text.as_str().into();
        }
    }
    Manifest::new(value)
}

/// An empty variable leaves a null. Among the strings of a built-in kind Flux applies that as an empty
/// one, and leaving it out instead would change a pod template.
fn fill_nulls(value: &mut Value) {
    let fill = |item: &mut Value| {
        if item.is_null() {
            *item = "".into();
        }
    };
    match value {
        Value::Array(items) => items.iter_mut().for_each(fill_nulls),
        Value::Object(fields) => {
            for (key, field) in fields {
                match (key.as_str(), field) {
                    (
                        "annotations" | "labels" | "matchLabels" | "nodeSelector",
                        Value::Object(map),
                    ) => {
                        map.values_mut().for_each(fill);
                    }
                    ("args" | "command", Value::Array(items)) => items.iter_mut().for_each(fill),
                    (_, field) => fill_nulls(field),
                }
            }
        }
        _ => {}
    }
}
