//! Objects to look up, and instances that look them up or wait for each other.

use kit::World;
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

/// Creates an instance with the label `stage`, or replaces its spec.
pub fn staged(w: &World, name: &str, stage: &str, fields: &Value) {
    let mut manifest = w.manifest(name, fields);
    manifest["metadata"]["labels"]["stage"] = stage.into();
    w.api.try_apply(&manifest).unwrap();
}

/// Returns the fields of an instance that builds a folder, and waits for the canaries.
pub fn after_canaries(path: &str, soak: Option<&str>) -> Value {
    let mut dependency = json!({"selector": {"matchLabels": {"stage": "canary"}}});
    kit::merge(&mut dependency, &json!({"soak": soak}));
    json!({"path": path, "dependsOn": [dependency]})
}
