//! Lays an instance's values over those of a module's `values.cue`, as `timoni` does.
//!
//! Modules hash their marshalled configuration, so even the order of fields is Timoni's: ours come
//! first, and what we leave alone keeps its text.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::render::lexer::{json_as_cue, literal};

/// Returns the CUE for `values` over `defaults`, which is JSON.
///
/// Maps merge. A list has our length, and each of its items merges with the default at that index.
pub fn overlay(values: &Value, defaults: &str) -> String {
    let over =
        |value, default: Option<&RawValue>| overlay(value, default.map_or("", RawValue::get));
    match values {
        Value::Object(fields) => {
            let mut defaults: BTreeMap<String, &RawValue> =
                serde_json::from_str(defaults).unwrap_or_default();
            let field = |key: &str, text| format!("{}:{text}", literal(&key.into()));
            let mut all: Vec<_> = fields
                .iter()
                .map(|(key, value)| field(key, over(value, defaults.remove(key))))
                .collect();
            all.extend(defaults.iter().map(|(key, raw)| field(key, json_as_cue(raw.get()))));
            format!("{{{}}}", all.join(","))
        }
        Value::Array(items) => {
            let defaults: Vec<&RawValue> = serde_json::from_str(defaults).unwrap_or_default();
            let mut defaults = defaults.into_iter();
            let all: Vec<_> = items.iter().map(|item| over(item, defaults.next())).collect();
            format!("[{}]", all.join(","))
        }
        scalar => literal(scalar),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_win_and_defaults_fill_what_they_leave_out() {
        for (values, defaults, expected) in [
            (
                json!({"m": {"x": 5}}),
                r#"{"z":1.0,"m":{"y":1,"x":2},"a":{"y":1,"x":2}}"#,
                r#"{"m":{"x":5,"y":1},"a":{"y":1,"x":2},"z":1.0}"#,
            ),
            (json!([{"a": 5}]), r#"[{"a":1,"b":2},{"c":3}]"#, r#"[{"a":5,"b":2}]"#),
            (json!([]), "[1,2]", "[]"),
            (json!({"a": 1}), "1", r#"{"a":1}"#),
            // Timoni refuses these three.
            (json!([7, 8]), "[1]", "[7,8]"),
            (json!(null), r#"{"a":1}"#, "null"),
            (json!("x"), "[1]", r#""x""#),
        ] {
            assert_eq!(overlay(&values, defaults), expected);
        }
    }
}
