//! One kind at one version, as a CRD, a server's OpenAPI document or `k8s-openapi` defines it.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::{Map, Value, json};

use super::{NoSchema, Problem, convert, defaults, metadata, problem, rules};
use crate::object::{GROUP, GroupKind, Marks, ObjectDirective, split_api_version};

pub struct Definition {
    pub kind: GroupKind,
    pub version: String,
    /// Only a CRD tells this.
    pub(super) is_namespaced: Option<bool>,
    source: Source,
    /// Its JSON Schema is made and compiled at its first use, unless that is malformed.
    compiled: OnceLock<Option<(Value, Validator)>>,
}

pub(super) enum Source {
    /// The schema of a CRD, which the server enforces as it is written.
    Structural(Value),
    /// The server decodes the object into a Go type, which its schema only describes.
    Published(GoType),
    Bundled(fn() -> GoType),
}

pub(super) struct GoType {
    pub name: String,
    /// These schemas, by name, include the type's own and all that it refers to.
    pub types: Arc<Map<String, Value>>,
}

impl Definition {
    pub(super) fn new(
        api_version: &str,
        kind: &str,
        is_namespaced: Option<bool>,
        source: Source,
    ) -> Self {
        let (group, version) = split_api_version(api_version);
        let (kind, version) = (GroupKind::new(group, kind), version.to_owned());
        Self { kind, version, is_namespaced, source, compiled: OnceLock::new() }
    }

    /// Returns the kinds of a CRD or an OpenAPI v3 document, and none for anything else.
    pub fn all_in(document: &Value) -> Vec<Arc<Self>> {
        let found = match document["components"]["schemas"].as_object() {
            Some(types) => in_openapi(types),
            None if document["kind"] == "CustomResourceDefinition" => in_crd(&document["spec"]),
            None => Vec::new(),
        };
        found.into_iter().map(Arc::new).collect()
    }

    pub fn api_version(&self) -> String {
        api_version(&self.kind.group, &self.version)
    }

    /// Returns the kind's schema in plain JSON Schema, with the types it refers to as `definitions`.
    pub fn json_schema(&self) -> Value {
        let mut schema = match &self.source {
            Source::Structural(schema) => convert::structural(schema),
            Source::Published(go_type) => convert::go_type(go_type),
            Source::Bundled(go_type) => convert::go_type(&go_type()),
        };
        schema["properties"]["apiVersion"] = json!({"enum": [self.api_version()]});
        schema["properties"]["kind"] = json!({"enum": [self.kind.kind]});
        schema
    }

    pub(super) fn check(&self, object: &Value) -> Result<Vec<Problem>, NoSchema> {
        let compiled = self.compiled.get_or_init(|| {
            let schema = self.json_schema();
            convert::compile(&schema).map(|validator| (schema, validator))
        });
        let (schema, validator) = compiled.as_ref().ok_or(NoSchema)?;
        let structural = match &self.source {
            Source::Structural(schema) => Some(schema),
            Source::Published(_) | Source::Bundled(_) => None,
        };
        let mut object = object.clone();
        if let Some(schema) = structural {
            defaults::apply(schema, &mut object);
        }
        // Such an object may be a patch to one that exists, and then lacks what that one has.
        let is_partial = ObjectDirective::Merge.is_set_on(&object, Marks::WITH_FLUX);
        let errors = validator.iter_errors(&object).filter(|error| {
            // Go decodes a null into any type.
            let is_accepted = (structural.is_none() && error.instance().is_null())
                || (is_partial && problem::is_missing_field(error));
            !is_accepted && !problem::is_in_doubt(error)
        });
        let mut problems: Vec<_> =
            errors.flat_map(|error| problem::explain(&error, schema)).collect();
        problems.extend(metadata::check(&self.kind, structural.is_some(), &object));
        problems.retain(|it| !(is_partial && it.path.iter().any(|step| step == "matchLabels")));
        if let Some(schema) = structural.filter(|_| self.kind.group == GROUP) {
            problems.extend(rules::check(schema, &object));
        }
        problems.sort();
        problems.dedup();
        Ok(problems)
    }
}

pub(super) fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

fn in_crd(spec: &Value) -> Vec<Definition> {
    let versions = spec["versions"].as_array().into_iter().flatten();
    let served = versions.filter(|version| version["served"] != false).filter_map(|version| {
        let api_version = api_version(spec["group"].as_str()?, version["name"].as_str()?);
        let source = Source::Structural(version["schema"]["openAPIV3Schema"].clone());
        let is_namespaced = Some(spec["scope"] != "Cluster");
        Some(Definition::new(&api_version, spec["names"]["kind"].as_str()?, is_namespaced, source))
    });
    served.collect()
}

fn in_openapi(types: &Map<String, Value>) -> Vec<Definition> {
    let shared = Arc::new(types.clone());
    let definition = |(name, schema): (&String, &Value)| {
        // A type of many groups, such as DeleteOptions, is no object. Nor is a list.
        let [named] = &schema["x-kubernetes-group-version-kind"].as_array()?[..] else {
            return None;
        };
        if !convert::reference(&schema["properties"]["metadata"])?.ends_with(".ObjectMeta") {
            return None;
        }
        let api_version = api_version(named["group"].as_str()?, named["version"].as_str()?);
        let kind = named["kind"].as_str()?;
        let is_built_in = name.starts_with("io.k8s.api.");
        // The schema of a CRD may not refer to others, and so only the metadata in it does.
        let text = schema.to_string();
        let mut references =
            text.split(r#""$ref":""#).skip(1).filter_map(|it| it.split('"').next());
        let source = if is_built_in || references.any(|it| !it.ends_with(".ObjectMeta")) {
            Source::Published(GoType { name: name.clone(), types: Arc::clone(&shared) })
        } else {
            Source::Structural(schema.clone())
        };
        Some(Definition::new(&api_version, kind, None, source))
    };
    types.iter().filter_map(definition).collect()
}
