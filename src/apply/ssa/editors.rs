//! Tells from `managedFields` who has made an object drift.

use serde_json::Value;

use crate::{
    api::Editor,
    object::{Adopted, CONTROLLER, FieldManagers, managers::entries},
};

/// Returns the managers that lose a field to our apply, whose dry run has given `applied`.
pub fn editors(live: &Value, applied: &Value, managers: &FieldManagers) -> Vec<Editor> {
    let others = || entries(&live["metadata"]).filter(|entry| entry["manager"] != CONTROLLER);
    let keeps_all = |entry: &Value| {
        let is_same = |after: &Value| {
            ["manager", "operation", "subresource", "fieldsV1"]
                .iter()
                .all(|key| after[key] == entry[key])
        };
        entries(&applied["metadata"]).any(is_same)
    };
    let mut found: Vec<_> = others()
        .filter(|entry| managers.adopted(entry) == Adopted::Everything || !keeps_all(entry))
        .collect();
    // Applying a Secret's `stringData` changes its `data`, and yet owns none of that.
    if found.is_empty() {
        found.extend(others().filter(|entry| entry["fieldsV1"].get("f:stringData").is_some()));
    }
    found.into_iter().map(editor).collect()
}

/// Returns the other managers that have written more than the object's metadata and subresources.
pub fn content_editors(live: &Value) -> Vec<Editor> {
    let edits = |entry: &&Value| {
        let mut fields = entry["fieldsV1"].as_object().into_iter().flat_map(|set| set.keys());
        entry["manager"] != CONTROLLER
            && entry["subresource"].is_null()
            && fields.any(|field| !["f:metadata", "f:status"].contains(&field.as_str()))
    };
    entries(&live["metadata"]).filter(edits).map(editor).collect()
}

fn editor(entry: &Value) -> Editor {
    Editor {
        manager: entry["manager"].as_str().unwrap_or_default().to_owned(),
        time: entry["time"].as_str().map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_manager_that_loses_a_field_is_named() {
        let object = |entries: &[(&str, &str)]| {
            let entries = entries.iter().map(|(manager, field)| {
                json!({"manager": manager, "operation": "Update", "fieldsV1": {*field: {}}})
            });
            json!({"metadata": {"managedFields": entries.collect::<Vec<_>>()}})
        };
        let bystander = ("operator", "f:status");
        let kubectl = ("kubectl-edit", "f:extra");
        let string_data = ("vault", "f:stringData");
        for (live, applied, expected) in [
            (&[bystander][..], &[bystander][..], &[][..]),
            (&[bystander, ("script", "f:spec")], &[bystander], &["script"]),
            (&[("script", "f:spec")], &[("script", "f:other")], &["script"]),
            (&[kubectl], &[kubectl], &["kubectl-edit"]),
            (&[string_data], &[string_data], &["vault"]),
            (&[string_data, kubectl], &[string_data, kubectl], &["kubectl-edit"]),
            (&[(CONTROLLER, "f:spec")], &[], &[]),
        ] {
            let found = editors(&object(live), &object(applied), &FieldManagers::default());
            let found: Vec<_> = found.iter().map(|editor| editor.manager.as_str()).collect();
            assert_eq!(found, expected, "{live:?}");
        }
    }
}
