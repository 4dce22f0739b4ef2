//! Reads and edits `managedFields`, to take over what kubectl has set.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::object::{CONTROLLER, GROUP, REQUESTED_AT};

/// Marks of earlier appliers, which go when we take an object over.
const LEFTOVERS: [(&str, &str); 4] = [
    ("annotations", "kubectl.kubernetes.io/last-applied-configuration"),
    ("annotations", "kustomize.toolkit.fluxcd.io/checksum"),
    ("annotations", "fluxcd.io/sync-checksum"),
    ("labels", "fluxcd.io/sync-gc-mark"),
];

/// Watches compute fingerprints while they parse, where no argument reaches.
static OVERRIDDEN: OnceLock<Vec<String>> = OnceLock::new();

/// Names further managers to take over like kubectl, for the life of the process.
pub fn override_managers(names: Vec<String>) {
    OVERRIDDEN.get_or_init(|| names);
}

fn entries(metadata: &Value) -> impl Iterator<Item = &Value> {
    metadata["managedFields"].as_array().into_iter().flatten().filter(|entry| entry.is_object())
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == CONTROLLER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}

fn is_taken_over(entry: &Value) -> bool {
    let manager = entry["manager"].as_str().unwrap_or_default();
    let mut prefixes = OVERRIDDEN
        .get()
        .into_iter()
        .flatten()
        .map(String::as_str)
        .chain(["kubectl", "before-first-apply"]);
    entry["subresource"].is_null()
        && !is_ours(entry)
        && (manager == CONTROLLER || prefixes.any(|prefix| manager.starts_with(prefix)))
}

/// The field sets whose change may be drift.
pub fn watched(metadata: &Value) -> impl Iterator<Item = &Value> {
    entries(metadata)
        .filter(|entry| is_ours(entry) || is_taken_over(entry))
        .map(|entry| &entry["fieldsV1"])
}

pub fn our_fields(object: &Value) -> &Value {
    entries(&object["metadata"])
        .find(|entry| is_ours(entry))
        .map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// The fields that taking over would give us.
fn their_fields(object: &Value) -> Value {
    let mut fields = json!({});
    entries(&object["metadata"])
        .filter(|entry| is_taken_over(entry))
        .for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
    // Someone who sets a guard by hand must not see it removed a moment later.
    let is_kept = |key: &str| {
        key.starts_with(GROUP)
            || key == REQUESTED_AT
            || LEFTOVERS.iter().any(|(_, leftover)| *leftover == key)
    };
    if let Some(metadata) = fields.get_mut("f:metadata").and_then(Value::as_object_mut) {
        for map in ["f:labels", "f:annotations"] {
            if let Some(keys) = metadata.get_mut(map).and_then(Value::as_object_mut) {
                keys.retain(|key, _| key.strip_prefix("f:").is_some_and(|key| !is_kept(key)));
            }
            if metadata.get(map).is_some_and(is_leaf) {
                metadata.remove(map);
            }
        }
    }
    if fields.get("f:metadata").is_some_and(is_leaf) {
        fields.as_object_mut().map(|top| top.remove("f:metadata"));
    }
    fields
}

/// The JSON patch that makes their fields ours, so that the next apply removes the undeclared ones.
pub fn take_over(live: &Value) -> Option<Value> {
    let metadata = &live["metadata"];
    let leftovers = LEFTOVERS.iter().filter(|(map, key)| metadata[map].get(key).is_some());
    let mut patch: Vec<_> = leftovers.map(|(map, key)| json!({"op": "remove", "path": format!("/metadata/{map}/{}", key.replace('/', "~1"))})).collect();
    if let Some(theirs) = entries(metadata).find(|entry| is_taken_over(entry)) {
        let mut ours = entries(metadata).find(|entry| is_ours(entry)).unwrap_or(theirs).clone();
        let mut fields = their_fields(live);
        unite(&mut fields, our_fields(live));
        (ours["manager"], ours["operation"], ours["fieldsV1"]) =
            (CONTROLLER.into(), "Apply".into(), fields);
        let others = entries(metadata).filter(|entry| !is_ours(entry) && !is_taken_over(entry));
        patch.push(json!({"op": "replace", "path": "/metadata/managedFields", "value": others.chain([&ours]).collect::<Vec<_>>()}));
    }
    guarded(live, patch)
}

/// The JSON patch that moves every entry to the object's API version. Entries of an older version
/// can make each apply fail on a field that the older version lacks.
pub fn migrate(live: &Value) -> Option<Value> {
    let outdated = entries(&live["metadata"])
        .enumerate()
        .filter(|(_, entry)| entry["apiVersion"] != live["apiVersion"]);
    let path = |index| format!("/metadata/managedFields/{index}/apiVersion");
    guarded(live, outdated.map(|(index, _)| json!({"op": "replace", "path": path(index), "value": live["apiVersion"]})).collect())
}

fn guarded(live: &Value, mut patch: Vec<Value>) -> Option<Value> {
    patch.first()?;
    patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}));
    Some(patch.into())
}

/// The fields that taking over would remove, given the result of a dry run.
pub fn undeclared(applied: &Value) -> Vec<String> {
    fn walk(theirs: &Value, ours: &Value, path: &str, found: &mut Vec<String>) {
        for (key, below) in theirs.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
        {
            let path = key.strip_prefix("f:").map_or_else(
                || format!("{path}[{}]", key.get(2..).unwrap_or(key)),
                |name| format!("{path}.{name}"),
            );
            if is_leaf(below) && ours[key].is_null() {
                found.push(path.trim_start_matches('.').to_owned());
            } else {
                walk(below, &ours[key], &path, found);
            }
        }
    }
    let mut found = Vec::new();
    walk(&their_fields(applied), our_fields(applied), "", &mut found);
    found
}

fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(serde_json::Map::is_empty)
}

fn unite(into: &mut Value, from: &Value) {
    let (Some(into), Some(from)) = (into.as_object_mut(), from.as_object()) else { return };
    for (key, below) in from {
        let existing = into.entry(key).or_insert_with(|| below.clone());
        // A member that also has children is marked by a dot.
        if is_leaf(existing) != is_leaf(below) {
            unite(existing, &json!({".": {}}));
        }
        unite(existing, below);
    }
}
