//! Parses a spec from a file as strictly as the API server would.
//!
//! Our API types skip unknown fields and take any spelling of some enums, so that old stored objects
//! still open. In a user's file such a slip would silently change the build, so here it is an error.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::cli::Result;

/// Parses `object.spec`, and checks that nothing in it was skipped or read as something else.
pub fn parse_spec<T: DeserializeOwned + Serialize>(object: &Value) -> Result<T> {
    let kind = object["kind"].as_str().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let spec: T = serde_json::from_value(object["spec"].clone())
        .map_err(|error| format!("{kind} {name}: spec: {error}"))?;
    match compare(&object["spec"], &json!(spec), "spec") {
        Ok(()) => Ok(spec),
        Err(mismatch) => Err(format!("{kind} {name}: {mismatch}").into()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("{path} is not a field")]
    UnknownField { path: String },
    #[error("{path} cannot be {given:?}")]
    UnknownValue { path: String, given: String },
}

/// Compares what the user gave with the parsed spec written out again. A field that is gone was
/// unknown, and a string that has changed was a misspelt enum.
fn compare(given: &Value, parsed: &Value, path: &str) -> std::result::Result<(), Mismatch> {
    match (given, parsed) {
        (Value::Object(given), Value::Object(parsed)) => {
            given.iter().try_for_each(|(key, given)| {
                let path = format!("{path}.{key}");
                match parsed.get(key) {
                    Some(parsed) => compare(given, parsed, &path),
                    None => Err(Mismatch::UnknownField { path }),
                }
            })
        }
        (Value::Array(given), Value::Array(parsed)) => {
            let path = format!("{path}[]");
            given.iter().zip(parsed).try_for_each(|(given, parsed)| compare(given, parsed, &path))
        }
        (Value::String(given), Value::String(parsed)) if given != parsed => {
            Err(Mismatch::UnknownValue { path: path.to_owned(), given: given.clone() })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Validate;

    #[test]
    fn an_unknown_field_and_a_misspelt_enum_are_named_by_their_path() {
        for (spec, expected) in [
            (json!([{"schema": "#A", "mode": "Fail"}]), None),
            (json!([{"schema": "#A", "mdoe": "Fail"}]), Some("spec[].mdoe is not a field")),
            (json!([{"schema": "#A", "mode": "fial"}]), Some(r#"spec[].mode cannot be "fial""#)),
        ] {
            let parsed: Vec<Validate> = serde_json::from_value(spec.clone()).unwrap();
            let mismatch = compare(&spec, &json!(parsed), "spec").err().map(|it| it.to_string());
            assert_eq!(mismatch.as_deref(), expected);
        }
    }
}
