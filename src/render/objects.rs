//! Finds the Kubernetes objects in a CUE value or a document. Whatever looks like a damaged object
//! is an error, because passing over it would prune it.

use std::path::Path;

use serde_json::Value;

use super::{Declared, Error, Origin, Side, documents::Document};
use crate::object::{MAX_DEPTH, Manifest};

/// The tools whose configuration has an `apiVersion` and a `kind`, but is no object.
const TOOLS: [&str; 2] = ["kustomize.config.k8s.io/", "skaffold/"];

/// Searches the value of an expression all the way down.
pub fn in_value(value: Value, path: &str, found: &mut Vec<Declared>) -> Result<(), Error> {
    match value {
        Value::Null => Ok(()),
        value if is_object(&value) => add(value, &Origin::cue_path(path), Side::Cue, found),
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .try_for_each(|(index, item)| in_value(item, &format!("{path}[{index}]"), found)),
        Value::Object(fields) => fields
            .into_iter()
            .try_for_each(|(label, field)| in_value(field, &select(path, &label), found)),
        _ => Err(Error::Invalid(format!(
            "{path} is a scalar where an object, or a list or struct of objects, is expected; is an apiVersion or kind missing beside it?"
        ))),
    }
}

/// A package may also hold `values` and scalar settings.
pub fn in_package(mut value: Value, place: &str, found: &mut Vec<Declared>) -> Result<(), Error> {
    let is_single = is_object(&value);
    if let Some(fields) = value.as_object_mut().filter(|_| !is_single) {
        fields.retain(|label, field| label != "values" && (field.is_object() || field.is_array()));
    }
    in_value(value, &format!("{place}."), found)
}

pub fn in_document(
    document: Document,
    file: &Path,
    found: &mut Vec<Declared>,
) -> Result<(), Error> {
    let origin = Origin::file(file, document.line);
    let items = match document.value {
        Value::Array(items) => items,
        single => vec![single],
    };
    for item in items {
        let marks_an_object = |key: &String| {
            ["apiVersion", "kind", "metadata"]
                .iter()
                .any(|field| key.trim().eq_ignore_ascii_case(field))
        };
        let is_data = !item.as_object().is_some_and(|fields| fields.keys().any(marks_an_object));
        let is_for_a_tool = match item["apiVersion"].as_str() {
            Some(version) => TOOLS.iter().any(|tool| version.starts_with(tool)),
            None => item["kind"] == "Kustomization" && item.get("spec").is_none(),
        };
        if !is_data && !is_for_a_tool {
            add(item, &origin, Side::File, found)?;
        }
    }
    Ok(())
}

/// A command's output holds objects alone: a stray line may be all that is left of one.
pub fn in_output(document: Document, name: &str, found: &mut Vec<Declared>) -> Result<(), Error> {
    let origin = Origin::command(name, document.line);
    let items = if let Value::Array(items) = document.value { items } else { vec![document.value] };
    items.into_iter().try_for_each(|item| {
        if item.is_object() {
            add(item, &origin, Side::Cue, found)
        } else {
            Err(Error::Invalid(format!("{origin}: this is not a Kubernetes object")))
        }
    })
}

fn is_object(value: &Value) -> bool {
    value["apiVersion"].is_string() || value["kind"].is_string()
}

fn add(
    mut value: Value,
    origin: &Origin,
    side: Side,
    found: &mut Vec<Declared>,
) -> Result<(), Error> {
    let item_kind =
        value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    // A custom resource may be called AllowList and have items, but it also has a name.
    let is_list = value.get("items").is_some_and(|items| items.is_array() || items.is_null())
        && item_kind
            .as_ref()
            .is_some_and(|kind| kind.is_empty() || value["metadata"]["name"].is_null());
    if is_list {
        let items =
            if let Value::Array(items) = value["items"].take() { items } else { Vec::new() };
        for (index, mut item) in items.into_iter().enumerate() {
            if item.is_object() && !is_object(&item) && item_kind.as_deref() != Some("") {
                item["apiVersion"] = value["apiVersion"].clone();
                item["kind"] = item_kind.clone().into();
            }
            add(item, &origin.item(index), side, found)?;
        }
        return Ok(());
    }
    if depth(&value) > MAX_DEPTH {
        return Err(Error::Invalid(format!("{origin}: nested more than {MAX_DEPTH} levels deep")));
    }
    let manifest =
        Manifest::new(value).map_err(|problem| Error::Invalid(format!("{origin}: {problem}")))?;
    found.push(Declared { manifest, origin: origin.clone(), side });
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn select(path: &str, label: &str) -> String {
    let path = path.strip_suffix('.').unwrap_or(path);
    let is_plain = label.starts_with(|c: char| c.is_ascii_alphabetic())
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { format!("{path}.{label}") } else { format!("{path}.{label:?}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn map(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
    }

    fn origins(value: Value) -> Result<Vec<String>, String> {
        let mut found = Vec::new();
        in_value(value, "out", &mut found).map_err(|error| error.to_string())?;
        Ok(found.into_iter().map(|object| object.origin.to_string()).collect())
    }

    #[test]
    fn lists_and_structs_are_searched_all_the_way_down() {
        let value = json!({
            "a-b": [[map("a")], null],
            "kind": {"x": map("b")},
            "l": {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "c"}}]},
            "m": {"apiVersion": "a.b/v1", "kind": "AllowList", "metadata": {"name": "d"}, "items": [1]},
        });
        assert_eq!(
            origins(value).unwrap(),
            ["out.\"a-b\"[0][0]", "out.kind.x", "out.l.items[0]", "out.m"]
        );
    }

    #[test]
    fn a_damaged_object_is_named_by_its_path() {
        let error = |value| origins(value).unwrap_err();
        assert!(
            error(json!([map("a"), {"apiVersion": "v1", "knd": "A"}]))
                .starts_with("out[1]: kind is missing")
        );
        assert!(
            error(json!({"b": {"apiVersoin": "v1", "knd": "A"}}))
                .starts_with("out.b.apiVersoin is a scalar")
        );
        assert!(
            error(json!({"apiVersion": "v1", "kind": "List", "itmes": []}))
                .contains("metadata.name is missing")
        );
    }
}
