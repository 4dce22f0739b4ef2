//! A whole Kubernetes object, as a build declares it.

use serde_json::{Map, Value};

use super::{GROUP, ObjectId, WAVE};
use crate::text::list;

/// How deep a declared value may nest. The server's answers nest a little deeper, and must stay
/// within the 128 levels that we read.
pub const MAX_DEPTH: usize = 100;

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
    /// The error says what is wrong with the object, and quotes none of its data.
    pub fn new(mut value: Value) -> Result<Self, String> {
        let api_version = text(&value, "/apiVersion")?;
        let (group, version) = split_api_version(api_version);
        if version.is_empty() || !is_dns(version, false) || !is_dns(group, true) {
            return Err(format!("apiVersion {api_version:?} is neither VERSION nor GROUP/VERSION"));
        }
        let kind = text(&value, "/kind")?;
        if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("kind {kind:?} is not the name of a kind"));
        }
        let name = text(&value, "/metadata/name")?;
        if name == "." || name == ".." || name.contains(['/', '%']) {
            return Err(format!("metadata.name {name:?} may not be . or .., nor hold / or %"));
        }
        let namespace = match &value["metadata"]["namespace"] {
            Value::Null => "",
            Value::String(namespace) if is_dns(namespace, false) => namespace,
            other => return Err(format!("metadata.namespace {other} is not a namespace's name")),
        };
        let (id, version) = (ObjectId::new(group, kind, namespace, name), version.to_owned());
        for map in ["labels", "annotations"] {
            check_strings(&value["metadata"][map], map)?;
        }
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata.retain(|_, field| !field.is_null());
        }
        check_guards(&value)?;
        Ok(Self { id, version, wave: wave(&value)?, value })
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

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn into_value(self) -> Value {
        self.value
    }

    /// An empty namespace makes the object cluster-scoped.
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

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str, String> {
    let field = || pointer[1..].replace('/', ".");
    match object.pointer(pointer) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        None | Some(Value::Null | Value::String(_)) => {
            let keys = object.as_object().into_iter().flat_map(Map::keys);
            Err(format!("{} is missing (the object has: {})", field(), list(keys)))
        }
        Some(_) => Err(format!("{} is not a string; put it in quotes", field())),
    }
}

/// Whether the text can be the name of a source, a Secret or the like.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && is_dns(text, true)
}

fn is_dns(text: &str, dots: bool) -> bool {
    let allowed = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-') || (dots && b == b'.');
    text.bytes().all(allowed) && !text.starts_with('.')
}

fn check_strings(map: &Value, field: &str) -> Result<(), String> {
    match map {
        Value::Null => Ok(()),
        Value::Object(map) => match map.iter().find(|(_, v)| !v.is_string() && !v.is_null()) {
            Some((key, _)) => {
                Err(format!("metadata.{field}[{key:?}] is not a string; put it in quotes"))
            }
            None => Ok(()),
        },
        _ => Err(format!("metadata.{field} is not a map")),
    }
}

fn wave(object: &Value) -> Result<i32, String> {
    let given =
        ["annotations", "labels"].iter().find_map(|map| object["metadata"][map][WAVE].as_str());
    given.map_or(Ok(0), |text| {
        text.trim().parse().map_err(|_| format!("{WAVE} is {text:?}, not an integer"))
    })
}

/// A guard that is misspelt guards nothing, and would be noticed only when the object is gone.
fn check_guards(object: &Value) -> Result<(), String> {
    for (map, key) in ["labels", "annotations"]
        .into_iter()
        .flat_map(|map| ["prune", "reconcile"].map(|key| (map, format!("{GROUP}/{key}"))))
    {
        let is_unknown = |text: &&str| {
            !["enabled", "disabled"].iter().any(|known| text.eq_ignore_ascii_case(known))
        };
        if let Some(text) = object["metadata"][map][&key].as_str().filter(is_unknown) {
            return Err(format!("{key} is {text:?}; write disabled or enabled"));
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
            let error = Manifest::new(object).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
