//! Objects to look up, and instances that look them up.

use serde_json::{Value, json};

use super::{config_map, merged};

/// Returns a ConfigMap with the label `row`.
pub fn row(name: &str, label: &str, value: &str) -> String {
    merged(&config_map(name, value), &format!("metadata: {{labels: {{row: '{label}'}}}}"))
}

/// Returns the fields of an instance that has the ConfigMaps labelled `row=yes` as `values.rows`.
/// `more` changes the lookup.
pub fn looking_up(more: &Value) -> Value {
    let mut lookup = json!({
        "targetPath": "rows", "apiVersion": "v1", "kind": "ConfigMap",
        "selector": {"matchLabels": {"row": "yes"}}, "fields": ["/metadata/name", "/data/k"],
    });
    kit::merge(&mut lookup, more);
    json!({"expressions": ["out"], "lookups": [lookup]})
}
