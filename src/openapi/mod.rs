//! Tells without a cluster whether the API server would take an object, by the OpenAPI schemas of
//! built-in kinds and of CRDs.
//!
//! A false alarm stops a correct change, so what is in doubt passes. No message quotes a value,
//! since any may be secret. Nothing here does I/O.

mod built_in;
mod convert;
mod defaults;
mod definition;
mod immutable;
mod metadata;
pub mod package;
mod problem;
mod rules;
mod unserved;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

pub use self::{
    definition::Definition, immutable::changed_immutable, metadata::is_data_key, problem::Problem,
};
use crate::object::{GROUP, GroupKind, split_api_version};

/// The kinds that some cluster serves. A clone shares them, and what has been compiled of them.
#[derive(Clone)]
pub struct Schemas(BTreeMap<GroupKind, Versions>);

type Versions = BTreeMap<String, Arc<Definition>>;

/// No schema is known for a kind that a cluster may well serve.
#[derive(Debug, PartialEq, Eq)]
pub struct NoSchema;

/// Our own kinds, as `flux-cue install` defines them.
static OURS: LazyLock<Vec<Arc<Definition>>> = LazyLock::new(|| {
    let text = include_str!("../../deploy/cue-controller.crds.yaml");
    let crds: Vec<Value> = serde_saphyr::from_multiple(text).unwrap_or_default();
    crds.iter().flat_map(Definition::all_in).collect()
});

impl Schemas {
    /// Returns the built-in kinds and our own.
    pub fn bundled() -> Self {
        let mut schemas = Self(BTreeMap::new());
        for definition in built_in::definitions().into_iter().map(Arc::new).chain(OURS.clone()) {
            schemas.insert(definition);
        }
        schemas
    }

    /// Adds kinds, each in place of the same kind at the same version. Our own stay as they are,
    /// since their CEL rules run in this process.
    pub fn extend<'a>(&mut self, definitions: impl IntoIterator<Item = &'a Arc<Definition>>) {
        for definition in definitions.into_iter().filter(|it| it.kind.group != GROUP) {
            self.insert(Arc::clone(definition));
        }
    }

    /// Returns nothing unless a CRD defines the kind.
    pub fn is_namespaced(&self, kind: &GroupKind) -> Option<bool> {
        self.0.get(kind)?.values().find_map(|definition| definition.is_namespaced)
    }

    /// Returns every reason for which the server would refuse the object, as far as a schema tells.
    pub fn check(&self, object: &Value) -> Result<Vec<Problem>, NoSchema> {
        let text = |field| object[field].as_str().unwrap_or_default();
        let (group, version) = split_api_version(text("apiVersion"));
        let kind = GroupKind::new(group, text("kind"));
        match self.0.get(&kind).and_then(|versions| versions.get(version)) {
            Some(definition) => definition.check(object),
            None => Ok(vec![unserved::explain(self, &kind, version).ok_or(NoSchema)?]),
        }
    }

    fn insert(&mut self, definition: Arc<Definition>) {
        let versions = self.0.entry(definition.kind.clone()).or_default();
        versions.insert(definition.version.clone(), definition);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
        let words = ["object", "array", "string", "integer", "(", "http://localhost/x", "#", ""];
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-2..3).prop_map(Value::from),
            prop::sample::select(words.to_vec()).prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 40, 5, move |inner| {
            let field = (prop::sample::select(keys), inner.clone());
            prop_oneof![
                1 => prop::collection::vec(inner, 0..3).prop_map(Value::from),
                4 => prop::collection::vec(field, 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    const KEYWORDS: &[&str] = &[
        "type",
        "properties",
        "items",
        "additionalProperties",
        "required",
        "enum",
        "default",
        "nullable",
        "pattern",
        "$ref",
        "oneOf",
        "not",
        "minimum",
        "metadata",
        "name",
        "spec",
        "x-kubernetes-int-or-string",
        "x-kubernetes-embedded-resource",
    ];

    #[test]
    fn every_bundled_kind_has_a_schema_that_compiles() {
        let schemas = Schemas::bundled();
        for definition in schemas.0.values().flat_map(|versions| versions.values()) {
            let (api_version, kind) = (definition.api_version(), &definition.kind.kind);
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "nope": 1});
            let problems = schemas.check(&object).unwrap();
            assert!(problems.iter().any(|it| it.path == ["nope"]), "{api_version} {kind}");
        }
    }

    #[test]
    fn a_null_passes_where_the_server_keeps_it() {
        let schema = json!({"type": "object", "properties": {
            "a": {"type": "string", "nullable": true, "not": {"maxLength": 1}},
            "b": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "minProperties": 1},
        }});
        let mut schemas = Schemas::bundled();
        schemas.extend(&Definition::all_in(&crd(&schema)));
        let object =
            json!({"apiVersion": "a.example/v1", "kind": "A", "a": null, "b": {"c": null}});
        assert_eq!(schemas.check(&object), Ok(Vec::new()));
    }

    fn crd(schema: &Value) -> Value {
        let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]);
        let spec = json!({"group": "a.example", "names": {"kind": "A"}, "versions": versions});
        json!({"kind": "CustomResourceDefinition", "spec": spec})
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_malformed_crd_or_object_is_no_panic(schema in any_json(KEYWORDS), spec in any_json(KEYWORDS)) {
            let mut schemas = Schemas::bundled();
            schemas.extend(&Definition::all_in(&crd(&schema)));
            let object = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": spec, "spec": spec});
            drop(schemas.check(&object("a.example/v1", "A")));
            prop_assert!(schemas.check(&object("cue.contrib.flux.io/v1alpha1", "CuePolicy")).is_ok());
        }
    }
}
