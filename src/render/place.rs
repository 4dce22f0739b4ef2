//! Gives objects their final namespace and metadata, and so their identity.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{Declared, Error, Side};
use crate::{
    api::Spec,
    object::{GroupKind, Manifest, ObjectId},
};

/// `is_namespaced` is `None` for a kind that nobody knows yet.
pub fn place(
    objects: Vec<Declared>,
    spec: &Spec,
    is_namespaced: impl Fn(&GroupKind) -> Option<bool>,
) -> Result<Vec<Declared>, Error> {
    let mut placed = BTreeMap::<ObjectId, Declared>::new();
    for mut object in objects {
        let invalid = |problem: &str| Error::Invalid(format!("{}: {problem}", object.origin));
        let id = object.manifest.id().clone();
        let namespace = spec.target_namespace.as_deref().unwrap_or(&id.namespace);
        match is_namespaced(&id.kind) {
            Some(false) => object.manifest.set_namespace(""),
            Some(true) if namespace.is_empty() => {
                return Err(Error::NoNamespace { origin: object.origin.into(), id: id.into() });
            }
            _ => object.manifest.set_namespace(namespace),
        }
        if let Some(common) = &spec.common_metadata {
            let mut value = object.manifest.into_value();
            for (map, entries) in [("labels", &common.labels), ("annotations", &common.annotations)]
            {
                for (key, text) in entries {
                    value["metadata"][map][key] = text.as_str().into();
                }
            }
            object.manifest =
                Manifest::new(value).map_err(|problem| invalid(&problem.to_string()))?;
        }
        match placed.entry(object.manifest.id().clone()) {
            Entry::Vacant(vacant) => drop(vacant.insert(object)),
            Entry::Occupied(mut first) if first.get().manifest == object.manifest => {
                if first.get().side != object.side {
                    first.get_mut().side = Side::Both;
                }
            }
            Entry::Occupied(first) => {
                let (id, first, second) = (first.key(), &first.get().origin, &object.origin);
                return Err(Error::Invalid(format!(
                    "{id} is declared twice with different content, at {first} and at {second}"
                )));
            }
        }
    }
    Ok(placed.into_values().collect())
}
