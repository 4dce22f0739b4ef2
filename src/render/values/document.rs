//! Reads one document of values. One that is encrypted is kept as it is, for the build to decrypt.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Error, ValuesPath};
use crate::{
    api::Spec,
    render::{self, documents, sops},
};

/// Values to lay over the earlier ones.
#[derive(Clone)]
pub enum Values {
    Plain(Value),
    Encrypted { name: String, content: Arc<[u8]>, at: ValuesPath },
}

impl Values {
    /// Reads YAML or JSON that holds maps. Messages call it `name`.
    pub fn of_document(name: &str, content: &[u8], spec: &Spec) -> Result<Self, render::Error> {
        match encrypted(name, content, &ValuesPath::default()) {
            Some(encrypted) => Ok(encrypted),
            None => Ok(Self::Plain(maps(name, content, spec)?)),
        }
    }

    /// Takes what a CUE file has evaluated to. It may have them under `values`, as a package does.
    pub fn of_cue(name: &str, value: Value, spec: &Spec) -> Result<Value, render::Error> {
        let is_alone = value.as_object().is_some_and(|fields| fields.len() == 1);
        Ok(map(name, value, is_alone || spec.timoni.is_some())?)
    }

    /// Reads a text as JSON if it is JSON, and puts it at a path.
    pub(in crate::render) fn parsed(name: &str, text: &str, at: &ValuesPath) -> Self {
        encrypted(name, text.as_bytes(), at)
            .unwrap_or_else(|| Self::Plain(at.nest(json_or_text(text))))
    }
}

fn encrypted(name: &str, content: &[u8], at: &ValuesPath) -> Option<Values> {
    let values =
        || Values::Encrypted { name: name.into(), content: content.into(), at: at.clone() };
    sops::is_encrypted(content).then(values)
}

/// Returns the values in a document that has been decrypted.
pub fn decrypted(
    name: &str,
    plain: &[u8],
    at: &ValuesPath,
    spec: &Spec,
) -> Result<Value, render::Error> {
    if at.is_empty() {
        return maps(name, plain, spec);
    }
    Ok(at.nest(match documents::values(name, plain).as_deref() {
        Ok([map @ Value::Object(_)]) => map.clone(),
        _ => json_or_text(str::from_utf8(plain).map_err(|_| Error::NotText(name.to_owned()))?),
    }))
}

/// Merges the maps in a YAML or JSON file. An empty file counts as an empty map.
pub fn maps(name: &str, content: &[u8], spec: &Spec) -> Result<Value, render::Error> {
    let mut merged = Value::Object(Map::new());
    for document in documents::values(name, content)? {
        merge(&mut merged, map(name, document, spec.timoni.is_some())?);
    }
    Ok(merged)
}

/// `may_be_wrapped` allows Timoni's form, which has them under a field `values`.
fn map(name: &str, mut document: Value, may_be_wrapped: bool) -> Result<Value, Error> {
    if may_be_wrapped && document["values"].is_object() {
        return Ok(document["values"].take());
    }
    if document.is_object() { Ok(document) } else { Err(Error::NotAMap(name.to_owned())) }
}

fn json_or_text(text: &str) -> Value {
    let mut value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    documents::normalize_numbers(&mut value);
    value
}

/// Lays `from` over `into`. Maps are merged, and anything else is replaced.
pub fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (key, value) in from {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, from) => *into = from,
    }
}
