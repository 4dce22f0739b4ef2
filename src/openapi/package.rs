//! Gathers the kinds of one API version into one JSON Schema, for `cue import` to make a package of.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};

use super::{Definition, convert::DEFINITIONS};

pub const DRAFT: &str = "http://json-schema.org/draft-04/schema#";

/// Returns the import path for an API version. That must start with a domain.
pub fn import_path(Definition { kind, version, .. }: &Definition) -> String {
    match kind.group.as_str() {
        "" => format!("k8s.io/core/{version}"),
        group if group.contains('.') => format!("{group}/{version}"),
        group => format!("k8s.io/{group}/{version}"),
    }
}

/// Returns a schema whose definitions are the kinds, and the types that they refer to.
pub fn json_schema(kinds: &[Arc<Definition>]) -> Value {
    let mut definitions = Map::new();
    let mut types = Map::new();
    for definition in kinds {
        let mut schema = definition.json_schema();
        if let Some(Value::Object(used)) =
            schema.as_object_mut().and_then(|it| it.remove("definitions"))
        {
            types.extend(used);
        }
        definitions.insert(definition.kind.kind.clone(), schema);
    }
    let mut names = BTreeMap::new();
    for (long, schema) in types {
        let name = short_name(&long, &definitions);
        definitions.insert(name.clone(), schema);
        names.insert(format!("{DEFINITIONS}{long}"), format!("{DEFINITIONS}{name}"));
    }
    let mut schema = json!({"$schema": DRAFT, "definitions": definitions});
    rename(&mut schema, &names);
    schema
}

/// Returns CUE that fills in each kind's `apiVersion` and `kind`, which a schema can only restrict.
pub fn constants(kinds: &[Arc<Definition>]) -> String {
    let named = kinds.iter().filter(|it| it.kind.kind.chars().all(|c| c.is_ascii_alphanumeric()));
    let lines = named.map(|definition| {
        let (api_version, kind) = (json!(definition.api_version()), &definition.kind.kind);
        format!("#{kind}: {{apiVersion: {api_version}, kind: \"{kind}\"}}\n")
    });
    lines.collect::<Vec<_>>().concat()
}

/// Returns the shortest end of a name such as `io.k8s.api.core.v1.Pod` that is not taken.
fn short_name(long: &str, taken: &Map<String, Value>) -> String {
    let mut name = String::new();
    for part in long.rsplit(['.', '-']) {
        name = if name.is_empty() { part.to_owned() } else { format!("{part}_{name}") };
        if !taken.contains_key(&name) {
            break;
        }
    }
    name
}

fn rename(value: &mut Value, names: &BTreeMap<String, String>) {
    match value {
        Value::String(text) if names.contains_key(text) => *text = names[text].clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, names)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rename(field, names)),
        _ => {}
    }
}
