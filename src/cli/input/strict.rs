//! Parses a spec from a file as strictly as the API server would.
//!
//! Our API types skip unknown fields and take any spelling of some enums, so that old stored objects
//! still open. In a user's file such a slip would silently change the build, so here it is an error.

use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::files;
use crate::{cli::Result, render};

/// Parses `object.spec`, and checks that nothing in it was skipped or read as something else. An error
/// names the field, and its line in `file`.
pub fn parse_spec<T: DeserializeOwned + Serialize>(object: &Value, file: &Path) -> Result<T> {
    spec_of(object).map_err(|Mismatch { path, problem }| {
        let line = files::read(file).ok().and_then(|bytes| render::line_of(&bytes, object, &path));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let kind = object["kind"].as_str().unwrap_or_default();
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        format!("{}{line}: {kind} {name}: {}{problem}", file.display(), field(&path)).into()
    })
}

/// Does the same for an object that need not come from a file.
pub fn spec_of<T: DeserializeOwned + Serialize>(
    object: &Value,
) -> std::result::Result<T, Mismatch> {
    parse(&object["spec"])
        .map_err(|it| Mismatch { path: [vec!["spec".into()], it.path].concat(), ..it })
}

#[derive(Debug)]
pub struct Mismatch {
    /// The keys and indexes that lead to the field.
    pub path: Vec<String>,
    /// This follows the field's name in a message.
    pub problem: String,
}

fn parse<T: DeserializeOwned + Serialize>(given: &Value) -> std::result::Result<T, Mismatch> {
    let parsed: T = serde_path_to_error::deserialize(given.clone()).map_err(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        let cause = error.inner().to_string();
        let is_scalar =
            ["boolean `", "integer `", "floating point `"].iter().any(|it| cause.contains(it));
        let cure = if is_scalar && cause.ends_with("a string") { "; put it in quotes" } else { "" };
        Mismatch {
            path: error.path().iter().map(step).collect(),
            problem: format!(": {cause}{cure}"),
        }
    })?;
    compare(given, &json!(parsed))?;
    Ok(parsed)
}

/// Compares what the user gave with the parsed spec written out again. A field that is gone was
/// unknown, and a string that has changed was a misspelt enum.
fn compare(given: &Value, parsed: &Value) -> std::result::Result<(), Mismatch> {
    let here = |problem| Err(Mismatch { path: Vec::new(), problem });
    let below = |step: String, given, parsed: Option<&Value>| {
        let compared =
            parsed.map_or_else(|| here(" is not a field".into()), |it| compare(given, it));
        compared.map_err(|it| Mismatch { path: [vec![step], it.path].concat(), ..it })
    };
    match (given, parsed) {
        (Value::Object(given), Value::Object(parsed)) => {
            given.iter().try_for_each(|(key, given)| below(key.clone(), given, parsed.get(key)))
        }
        (Value::Array(given), Value::Array(parsed)) => (given.iter().enumerate())
            .try_for_each(|(index, given)| below(index.to_string(), given, parsed.get(index))),
        (Value::String(given), Value::String(parsed)) if given != parsed => {
            here(format!(" cannot be {given:?}"))
        }
        _ => Ok(()),
    }
}

/// Writes a path such as `spec.tags[0].value`.
pub fn field(path: &[String]) -> String {
    let step = |step: &String| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{step}"),
    };
    path.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Validate;

    #[test]
    fn each_mistake_is_named_by_its_path() {
        for (spec, expected) in [
            (json!([{"schema": "#A", "mode": "Fail"}]), None),
            (json!([{"schema": "#A", "mdoe": "Fail"}]), Some("[0].mdoe is not a field")),
            (json!([{"schema": "#A", "mode": "fial"}]), Some(r#"[0].mode cannot be "fial""#)),
            (json!([{"schema": "#A"}, {}]), Some("[1]: missing field `schema`")),
            (
                json!([{"schema": 3}]),
                Some("[0].schema: invalid type: integer `3`, expected a string; put it in quotes"),
            ),
        ] {
            let mismatch = parse::<Vec<Validate>>(&spec).err();
            assert_eq!(mismatch.map(|it| field(&it.path) + &it.problem).as_deref(), expected);
        }
    }
}
