//! Edits `managedFields`, so that fields which kubectl has set become ours. The next apply then
//! removes those that we do not declare.

use json_patch::{Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::object::{
    CONTROLLER, FieldManagers,
    managers::{entries, is_ours, take_left_fields},
};

/// Earlier appliers leave these marks, and they go when we adopt an object.
const LEFTOVERS: [(&str, &str); 4] = [
    ("annotations", "kubectl.kubernetes.io/last-applied-configuration"),
    ("annotations", "kustomize.toolkit.fluxcd.io/checksum"),
    ("annotations", "fluxcd.io/sync-checksum"),
    ("labels", "fluxcd.io/sync-gc-mark"),
];

/// Returns the set of fields that our applies own, or null if we have never applied the object.
pub fn our_fields(object: &Value) -> &Value {
    let ours = entries(&object["metadata"]).find(|entry| is_ours(entry));
    ours.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// Returns the patch that makes their fields ours, if there is anything to adopt.
pub fn adopt_fields(live: &Value, declared: &Value, managers: &FieldManagers) -> Option<Patch> {
    let metadata = &live["metadata"];
    let leftovers = LEFTOVERS
        .iter()
        .filter(|(map, key)| managers.adopts_others() && metadata[map].get(key).is_some());
    let mut operations: Vec<_> =
        leftovers.map(|(map, key)| remove(&["metadata", map, key])).collect();
    if let Some(theirs) = entries(metadata).find(|entry| managers.is_adopted(entry)) {
        let (fields, mut all) = after_adoption(live, declared, managers);
        let mut ours = entries(metadata).find(|entry| is_ours(entry)).unwrap_or(theirs).clone();
        ours["manager"] = CONTROLLER.into();
        ours["operation"] = "Apply".into();
        ours["fieldsV1"] = fields;
        all.push(ours);
        operations.push(replace(&["metadata", "managedFields"], all.into()));
    }
    guarded(live, operations)
}

/// Returns our set of fields and the entries of all others, as adopting their fields leaves them.
pub fn after_adoption(
    live: &Value,
    declared: &Value,
    managers: &FieldManagers,
) -> (Value, Vec<Value>) {
    let mut fields = their_fields(live, declared, managers);
    unite(&mut fields, our_fields(live));
    let others = entries(&live["metadata"]).filter(|entry| !is_ours(entry)).filter_map(|entry| {
        let mut entry = entry.clone();
        // A field without a manager would go when we stop declaring the map that holds it.
        if managers.is_adopted(&entry) {
            entry["fieldsV1"] = take_left_fields(&mut entry["fieldsV1"], declared)?;
        }
        Some(entry)
    });
    (fields, others.collect())
}

/// Returns the patch that moves every entry to the object's API version. Entries of an older
/// version can make each apply fail on a field that the older version lacks.
pub fn migrate(live: &Value) -> Option<Patch> {
    let version = &live["apiVersion"];
    let outdated =
        entries(&live["metadata"]).enumerate().filter(|(_, entry)| entry["apiVersion"] != *version);
    let operations = outdated.map(|(index, _)| {
        replace(&["metadata", "managedFields", &index.to_string(), "apiVersion"], version.clone())
    });
    guarded(live, operations.collect())
}

/// Names the fields that adopting them would remove, given the result of a dry run.
pub fn undeclared(applied: &Value, managers: &FieldManagers) -> Vec<String> {
    fn walk(theirs: &Value, ours: &Value, path: &str, found: &mut Vec<String>) {
        let children = theirs.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
        for (key, below) in children {
            let path = match key.strip_prefix("f:") {
                Some(field) => format!("{path}.{field}"),
                None => format!("{path}[{}]", key.get(2..).unwrap_or(key)),
            };
            if is_leaf(below) && ours[key].is_null() {
                found.push(path.trim_start_matches('.').to_owned());
            } else {
                walk(below, &ours[key], &path, found);
            }
        }
    }
    let mut found = Vec::new();
    walk(&their_fields(applied, &Value::Null, managers), our_fields(applied), "", &mut found);
    found
}

/// Returns the set of fields that adopting them would give us.
fn their_fields(object: &Value, declared: &Value, managers: &FieldManagers) -> Value {
    let mut fields = json!({});
    for entry in entries(&object["metadata"]).filter(|entry| managers.is_adopted(entry)) {
        unite(&mut fields, &entry["fieldsV1"]);
    }
    take_left_fields(&mut fields, declared);
    let is_leftover = |key: &str| LEFTOVERS.iter().any(|(_, leftover)| *leftover == key);
    if let Some(metadata) = fields.get_mut("f:metadata") {
        for map in ["f:labels", "f:annotations"] {
            if let Some(keys) = metadata.get_mut(map).and_then(Value::as_object_mut) {
                keys.retain(|key, _| key.strip_prefix("f:").is_some_and(|key| !is_leftover(key)));
            }
            remove_if_empty(metadata, map);
        }
    }
    remove_if_empty(&mut fields, "f:metadata");
    fields
}

/// The server refuses the patch if the object has changed since it was read.
pub fn guarded(live: &Value, mut operations: Vec<PatchOperation>) -> Option<Patch> {
    if operations.is_empty() {
        return None;
    }
    let version = live["metadata"]["resourceVersion"].clone();
    operations.push(replace(&["metadata", "resourceVersion"], version));
    Some(Patch(operations))
}

fn remove(path: &[&str]) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path: PointerBuf::from_tokens(path.iter().copied()) })
}

fn replace(path: &[&str], value: Value) -> PatchOperation {
    let path = PointerBuf::from_tokens(path.iter().copied());
    PatchOperation::Replace(ReplaceOperation { path, value })
}

pub(super) fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(serde_json::Map::is_empty)
}

fn remove_if_empty(set: &mut Value, key: &str) {
    if let Some(set) = set.as_object_mut()
        && set.get(key).is_some_and(is_leaf)
    {
        set.remove(key);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    fn data(keys: &[&str]) -> Value {
        json!({"f:data": keys.iter().map(|key| (format!("f:{key}"), json!({}))).collect::<Value>()})
    }

    fn object(entries: &[Value]) -> Value {
        json!({"apiVersion": "v1", "metadata": {"resourceVersion": "7", "managedFields": entries}})
    }

    #[test]
    fn taking_over_folds_kubectls_fields_into_ours_and_leaves_other_managers() {
        let operator = entry("operator", "Update", &data(&["c"]));
        let mut live = object(&[
            entry(CONTROLLER, "Apply", &data(&["a"])),
            entry("kubectl-edit", "Update", &data(&["b"])),
            operator.clone(),
        ]);
        live["metadata"]["labels"] = json!({"fluxcd.io/sync-gc-mark": "x", "team": "a"});
        let patch = adopt_fields(&live, &Value::Null, &FieldManagers::default()).unwrap();
        let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": "7"});
        assert_eq!(json!(patch.last()), guard);
        json_patch::patch(&mut live, &patch).unwrap();
        let ours = entry(CONTROLLER, "Apply", &data(&["a", "b"]));
        assert_eq!(live["metadata"]["managedFields"], json!([operator, ours]));
        assert_eq!(live["metadata"]["labels"], json!({"team": "a"}));
        assert!(adopt_fields(&live, &Value::Null, &FieldManagers::default()).is_none());
    }

    #[test]
    fn an_action_or_a_guard_stays_with_its_manager_unless_it_is_declared() {
        let restart = json!({".": {}, "f:kubectl.kubernetes.io/restartedAt": {}});
        let restart = json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": restart}}}});
        let guard = json!({"f:metadata": {"f:labels": {"f:cue.contrib.flux.io/prune": {}}}});
        let cordon = json!({"f:spec": {"f:unschedulable": {}}});
        let managers = FieldManagers::default();
        let adopted = |fields: &Value, declared: &Value| {
            let mut fields = fields.clone();
            unite(&mut fields, &data(&["b"]));
            let mut live = object(&[entry("kubectl-edit", "Update", &fields)]);
            let patch = adopt_fields(&live, declared, &managers).unwrap();
            json_patch::patch(&mut live, &patch).unwrap();
            live
        };
        for left in [&restart, &guard, &cordon] {
            let live = adopted(left, &Value::Null);
            let expected =
                [entry("kubectl-edit", "Update", left), entry(CONTROLLER, "Apply", &data(&["b"]))];
            assert_eq!(live, object(&expected));
            assert!(adopt_fields(&live, &Value::Null, &managers).is_none());
        }
        let declared = json!({"metadata": {"labels": {"cue.contrib.flux.io/prune": "disabled"}}});
        assert_eq!(our_fields(&adopted(&guard, &declared))["f:metadata"], guard["f:metadata"]);
    }

    #[test]
    fn only_what_a_taken_over_manager_added_is_undeclared() {
        let guard =
            json!({"f:metadata": {"f:labels": {".": {}, "f:cue.contrib.flux.io/prune": {}}}});
        let item = json!({"f:ports": {r#"k:{"port":80}"#: {}}});
        for (manager, fields, expected) in [
            ("kubectl-patch", data(&["a", "b"]), &["data.b"][..]),
            ("kubectl-patch", item, &[r#"ports[{"port":80}]"#]),
            ("kubectl-label", guard, &[]),
            ("operator", data(&["b"]), &[]),
            ("helm", data(&["b"]), &["data.b"]),
        ] {
            let ours = entry(CONTROLLER, "Apply", &data(&["a"]));
            let applied = object(&[ours, entry(manager, "Update", &fields)]);
            let managers = FieldManagers::new(&["helm".to_owned()]);
            assert_eq!(undeclared(&applied, &managers), expected, "{manager} {fields}");
        }
    }
}
