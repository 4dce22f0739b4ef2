//! Words what is wrong with a field.

use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::Value;

use super::convert::{BASE64, QUANTITY};
use crate::text::short_list;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The keys and indexes that lead to the field.
    pub path: Vec<String>,
    /// This follows the field's name.
    pub message: String,
    /// Whether the field's name is at fault, and not its value.
    pub is_about_key: bool,
}

impl Problem {
    pub fn at(path: &[impl ToString], message: impl Into<String>) -> Self {
        let path = path.iter().map(ToString::to_string).collect();
        Self { path, message: message.into(), is_about_key: false }
    }

    pub(super) fn of_key(path: &[impl ToString], key: &str, message: impl Into<String>) -> Self {
        let mut problem = Self { is_about_key: true, ..Self::at(path, message) };
        problem.path.push(key.to_owned());
        problem
    }
}

pub fn is_missing_field(error: &ValidationError) -> bool {
    matches!(error.kind(), Kind::Required { .. })
}

/// In Go, classes such as `\d` and `\S` go by ASCII, and here by Unicode.
pub fn is_in_doubt(error: &ValidationError) -> bool {
    matches!(error.kind(), Kind::Pattern { pattern } if pattern.contains('\\') && pattern != BASE64)
        && error.instance().as_str().is_some_and(|text| !text.is_ascii())
}

/// `schema` is the one that has found the error.
pub fn explain(error: &ValidationError, schema: &Value) -> Vec<Problem> {
    let pointer = jsonptr::Pointer::parse(error.instance_path().as_str());
    let tokens = pointer.iter().flat_map(|pointer| pointer.tokens());
    let path: Vec<_> = tokens.map(|token| token.decoded().into_owned()).collect();
    let message = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let around = error.schema_path().as_str().trim_end_matches("additionalProperties");
            let fields = schema.pointer(&format!("{around}properties")).and_then(Value::as_object);
            let unknown = |key: &String| {
                let known = fields.into_iter().flat_map(|fields| fields.keys());
                Problem::of_key(&path, key, format!("is not a field{}", suggestion(key, known)))
            };
            return unexpected.iter().map(unknown).collect();
        }
        Kind::Required { property } => {
            let path = [path, vec![property.as_str().unwrap_or_default().to_owned()]].concat();
            return vec![Problem::at(&path, "is required")];
        }
        Kind::Type { kind: TypeKind::Single(wanted) } => wrong_type(&[*wanted], error.instance()),
        Kind::Type { kind: TypeKind::Multiple(wanted) } => {
            wrong_type(&wanted.iter().collect::<Vec<_>>(), error.instance())
        }
        Kind::Enum { options } => {
            let options = options.as_array().into_iter().flatten();
            let options = options.filter(|option| !option.is_null() && *option != "");
            format!("must be one of {}", short_list(options))
        }
        Kind::Pattern { pattern } if pattern == QUANTITY => {
            "is not a quantity; write it like 2, 500m or 128Mi".to_owned()
        }
        Kind::Pattern { pattern } if pattern == BASE64 => "is not base64".to_owned(),
        Kind::Pattern { pattern } if pattern.contains("ms|s|m|h") => {
            "is not a duration; write it like 30s, 5m or 1h30m".to_owned()
        }
        Kind::Pattern { pattern } => format!("must match {pattern}"),
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::MaxLength { limit } => format!("may have {limit} characters at most"),
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } => "may not be empty".to_owned(),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => {
            "has none of the forms that its schema allows".to_owned()
        }
        Kind::OneOfMultipleValid { .. } => "has fields that exclude each other".to_owned(),
        _ => error.masked_with("").to_string().trim().to_owned(),
    };
    vec![Problem::at(&path, message)]
}

/// Returns an ending for a message that names the known word which this one may be a slip for.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let distance = |other: &str| strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().map(|other| (distance(other), other)).min();
    let nearest = nearest.filter(|(distance, _)| *distance <= 2 && *distance * 3 <= word.len());
    nearest.map(|(_, other)| format!("; did you mean {other}?")).unwrap_or_default()
}

fn wrong_type(wanted: &[JsonType], given: &Value) -> String {
    let name = |kind: JsonType| match kind {
        JsonType::Array => "a list",
        JsonType::Boolean => "a boolean",
        JsonType::Integer => "an integer",
        JsonType::Null => "null",
        JsonType::Number => "a number",
        JsonType::Object => "a map",
        JsonType::String => "a string",
    };
    let unquoted = given.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let is_wanted = |value: Value| {
        (value.is_i64() && wanted.contains(&JsonType::Integer))
            || (value.is_number() && wanted.contains(&JsonType::Number))
            || (value.is_boolean() && wanted.contains(&JsonType::Boolean))
    };
    let cure = if unquoted.is_some_and(is_wanted) {
        "; remove the quotes"
    } else if wanted == [JsonType::String] && (given.is_number() || given.is_boolean()) {
        "; put it in quotes"
    } else {
        ""
    };
    let wanted: Vec<_> = wanted.iter().copied().map(name).collect();
    format!("must be {}, not {}{cure}", wanted.join(" or "), name(given.into()))
}
