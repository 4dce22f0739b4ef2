//! A whole Kubernetes object, as a build declares it.
//!
//! An object is checked once, here. Later code can put its identity into a URL and read its labels
//! and annotations without checking again.

use serde_json::{Map, Value};

use super::{GROUP, ObjectId, RELEASE_TYPE, WAVE, is_release};
use crate::text::short_list;

/// How deep a declared value may nest. The API server's responses nest a little deeper, and must
/// stay within the 128 levels that `serde_json` reads.
pub const MAX_DEPTH: usize = 100;

/// What is wrong with an object. A message may quote its identity and keys, but never its data.
#[derive(Debug, thiserror::Error)]
pub enum InvalidManifest {
    #[error("{field} is missing (the object has: {})", short_list(.present))]
    Missing { field: &'static str, present: Vec<String> },
    #[error("{0} is not a string; put it in quotes")]
    NotAString(String),
    #[error("metadata.{0} is not a map")]
    NotAMap(&'static str),
    #[error("apiVersion {0:?} is neither VERSION nor GROUP/VERSION")]
    ApiVersion(String),
    #[error("kind {0:?} is not the name of a kind")]
    Kind(String),
    #[error("metadata.name {0:?} may not be . or .., nor hold / or %")]
    Name(String),
    #[error("metadata.namespace {0} is not a namespace's name")]
    Namespace(Value),
    #[error("{WAVE} is {0:?}, not an integer")]
    Wave(String),
    #[error("{key} is {value:?}; write disabled or enabled")]
    Directive { key: String, value: String },
    #[error(
        "a Secret of the type {RELEASE_TYPE} is the controller's own; take it out of the source"
    )]
    Release,
}

/// Splits an `apiVersion` into its group and version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// An object whose identity and metadata are known to be well formed.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    id: ObjectId,
    version: String,
    wave: i32,
    value: Value,
}

impl Manifest {
    pub fn new(mut value: Value) -> Result<Self, InvalidManifest> {
        let api_version = required_string(&value, "apiVersion")?;
        let (group, version) = split_api_version(api_version);
        if version.is_empty() || !has_label_characters(version) || !has_domain_characters(group) {
            return Err(InvalidManifest::ApiVersion(api_version.to_owned()));
        }
        let kind = required_string(&value, "kind")?;
        if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(InvalidManifest::Kind(kind.to_owned()));
        }
        let name = required_string(&value, "metadata.name")?;
        if name == "." || name == ".." || name.contains(['/', '%']) {
            return Err(InvalidManifest::Name(name.to_owned()));
        }
        let namespace = match &value["metadata"]["namespace"] {
            Value::Null => "",
            Value::String(namespace) if has_label_characters(namespace) => namespace,
            other => return Err(InvalidManifest::Namespace(other.clone())),
        };
        let id = ObjectId::new(group, kind, namespace, name);
        let version = version.to_owned();
        for field in ["labels", "annotations"] {
            check_string_map(&value["metadata"][field], field)?;
        }
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata.retain(|_, field| !field.is_null());
        }
        check_directives(&value)?;
        if is_release(&value) {
            return Err(InvalidManifest::Release);
        }
        Ok(Self { id, version, wave: wave(&value)?, value })
    }

    /// Makes a manifest again from the id and the value of one that was checked before.
    pub fn restore(id: ObjectId, value: Value) -> Self {
        let (_, version) = split_api_version(value["apiVersion"].as_str().unwrap_or_default());
        Self { id, version: version.to_owned(), wave: wave(&value).unwrap_or(0), value }
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn wave(&self) -> i32 {
        self.wave
    }

    /// Puts the object into a wave without changing it, unless it names a wave itself.
    #[must_use]
    pub fn in_wave(self, wave: i32) -> Self {
        let names_one = |map| !self.value["metadata"][map][WAVE].is_null();
        if names_one("labels") || names_one("annotations") { self } else { Self { wave, ..self } }
    }

    /// Whether its wave cannot be told from its content.
    pub fn has_implied_wave(&self) -> bool {
        wave(&self.value).ok() != Some(self.wave)
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn into_value(self) -> Value {
        self.value
    }

    /// Moves the object to a namespace. An empty one makes the object cluster-scoped.
    pub fn set_namespace(&mut self, namespace: &str) {
        namespace.clone_into(&mut self.id.namespace);
        if let Some(metadata) = self.value["metadata"].as_object_mut() {
            match namespace {
                "" => metadata.remove("namespace"),
                _ => metadata.insert("namespace".to_owned(), namespace.into()),
            };
        }
    }
}

/// Returns the non-empty string at a dotted path, such as `metadata.name`.
fn required_string<'a>(object: &'a Value, field: &'static str) -> Result<&'a str, InvalidManifest> {
    match field.split('.').fold(object, |parent, key| &parent[key]) {
        Value::String(text) if !text.is_empty() => Ok(text),
        Value::Null | Value::String(_) => {
            let present = object.as_object().into_iter().flat_map(Map::keys).cloned().collect();
            Err(InvalidManifest::Missing { field, present })
        }
        _ => Err(InvalidManifest::NotAString(field.to_owned())),
    }
}

/// Whether the text can be the name of a source, a Secret or the like.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && has_domain_characters(text)
}

/// Whether the text has only the characters of a DNS label. That makes it safe in a URL's path,
/// and the API server checks the rest.
fn has_label_characters(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Like [`has_label_characters`], but allows dots after the first character.
fn has_domain_characters(text: &str) -> bool {
    !text.starts_with('.') && text.split('.').all(has_label_characters)
}

fn check_string_map(map: &Value, field: &'static str) -> Result<(), InvalidManifest> {
    match map {
        Value::Null => Ok(()),
        Value::Object(map) => match map.iter().find(|(_, v)| !v.is_string() && !v.is_null()) {
            Some((key, _)) => {
                Err(InvalidManifest::NotAString(format!("metadata.{field}[{key:?}]")))
            }
            None => Ok(()),
        },
        _ => Err(InvalidManifest::NotAMap(field)),
    }
}

/// Reads the object's wave. The annotation wins over the label, and the default is 0.
fn wave(object: &Value) -> Result<i32, InvalidManifest> {
    let given =
        ["annotations", "labels"].iter().find_map(|map| object["metadata"][map][WAVE].as_str());
    let Some(text) = given else { return Ok(0) };
    text.trim().parse().map_err(|_| InvalidManifest::Wave(text.to_owned()))
}

/// Refuses an unknown value for `prune` or `reconcile`. A misspelt `disabled` would protect
/// nothing, and nobody would notice until the object was gone.
fn check_directives(object: &Value) -> Result<(), InvalidManifest> {
    for map in ["labels", "annotations"] {
        for name in ["prune", "reconcile"] {
            let key = format!("{GROUP}/{name}");
            if let Some(value) = object["metadata"][map][&key].as_str()
                && !value.eq_ignore_ascii_case("enabled")
                && !value.eq_ignore_ascii_case("disabled")
            {
                return Err(InvalidManifest::Directive { key, value: value.to_owned() });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_that_is_not_whole_says_what_it_lacks() {
        let with = |metadata| json!({"apiVersion": "v1", "kind": "A", "metadata": metadata});
        for (object, cause) in [
            (
                json!({"apiVersion": "v1", "knd": "A"}),
                "kind is missing (the object has: apiVersion, knd)",
            ),
            (json!({"apiVersion": "a/b/c"}), "neither VERSION nor GROUP/VERSION"),
            (json!({"apiVersion": "../v1"}), "neither VERSION nor GROUP/VERSION"),
            (json!(["a list"]), "apiVersion is missing"),
            (with(json!("text")), "metadata.name is missing"),
            (with(json!({"name": 7})), "metadata.name is not a string"),
            (with(json!({"name": "a/../b"})), "nor hold /"),
            (with(json!({"name": "a", "namespace": "x?y"})), "not a namespace's name"),
            (with(json!({"name": "a", "labels": {"on": true}})), r#"labels["on"] is not a string"#),
            (with(json!({"name": "a", "annotations": []})), "annotations is not a map"),
            (with(json!({"name": "a", "labels": {WAVE: "x"}})), "not an integer"),
            (
                with(json!({"name": "a", "labels": {"cue.contrib.flux.io/prune": "false"}})),
                "write disabled",
            ),
            (with(json!({"name": "a", "annotations": {WAVE: "first"}})), "not an integer"),
        ] {
            let error = Manifest::new(object).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
