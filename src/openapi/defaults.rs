//! Does to a custom resource what the server does before it validates one.

use serde_json::Value;

/// Drops each null field that is not nullable, and fills in the defaults of a structural schema.
pub fn apply(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let of = |name: &str| {
                schema["properties"].get(name).unwrap_or(&schema["additionalProperties"])
            };
            fields.retain(|name, field| {
                // A field that has no schema keeps its null.
                if field.is_null() && of(name).is_object() && of(name)["nullable"] != true {
                    field.clone_from(&of(name)["default"]);
                    return !field.is_null();
                }
                true
            });
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if !field["default"].is_null() {
                    fields.entry(name).or_insert_with(|| field["default"].clone());
                }
            }
            fields.iter_mut().for_each(|(name, field)| apply(of(name), field));
        }
        Value::Array(items) => {
            let schema = &schema["items"];
            for item in items {
                if item.is_null() && schema["nullable"] != true {
                    item.clone_from(&schema["default"]);
                }
                apply(schema, item);
            }
        }
        _ => {}
    }
}
