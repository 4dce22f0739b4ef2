//! What a build takes besides its tree and its spec.

use std::collections::BTreeMap;

use base64::{Engine, prelude::*};
use serde_json::{Map, Value};

use super::{
    Error, Referrer, documents,
    lexer::{Kind, tokens, unquote},
};
use crate::{
    api::{DataKind, Spec, Tag, ValuesRef},
    object::{MAX_DEPTH, NamespacedName},
    redact::Redactor,
};

/// The data of a ConfigMap or Secret.
pub type Data = BTreeMap<String, Vec<u8>>;

/// The ConfigMaps and Secrets that exist, of those that a spec refers to.
pub type References = BTreeMap<(DataKind, String), Data>;

pub fn data_of(kind: DataKind, object: &Value) -> Data {
    let (encoded, plain) =
        if kind == DataKind::Secret { ("data", "stringData") } else { ("binaryData", "data") };
    let texts = |field: &str| {
        object[field]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(key, text)| Some((key.clone(), text.as_str()?)))
    };
    let decoded =
        texts(encoded).filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?)));
    decoded.chain(texts(plain).map(|(key, text)| (key, text.into()))).collect()
}

#[derive(Default)]
pub struct Inputs {
    /// Whose module cache the build may use.
    pub tenant: String,
    pub tags: Vec<Setting>,
    /// A later one wins.
    pub variables: Vec<Setting>,
    pub values: Option<Value>,
    /// The content of a Docker `config.json`.
    pub registry_credentials: Option<Vec<u8>>,
    /// The Secret with the keys for SOPS. `None` turns decryption off.
    pub keys: Option<Data>,
}

pub struct Setting {
    pub name: String,
    /// `None` is a bare tag, or a variable that leaves its fields at their defaults.
    pub value: Option<String>,
    pub secret: bool,
}

impl Inputs {
    /// `secrets` learns what came from Secrets.
    pub fn gather(
        spec: &Spec,
        name: &NamespacedName,
        revision: &str,
        origin_revision: Option<&str>,
        references: &References,
        secrets: &mut Redactor,
    ) -> Result<Self, Error> {
        let built_in = [
            ("revision", revision),
            ("originRevision", origin_revision.unwrap_or_default()),
            ("instanceName", &name.name),
            ("instanceNamespace", &name.namespace),
        ];
        let variables = built_in.map(|(name, value)| Setting {
            name: name.into(),
            value: Some(value.into()),
            secret: false,
        });
        let mut inputs =
            Self { tenant: name.namespace.clone(), variables: variables.into(), ..Self::default() };
        for tag in &spec.tags {
            // As in the original, an empty value makes a bare tag.
            let found = setting(tag, references, secrets)?
                .filter(|_| tag.value_from.is_some() || !tag.value.is_empty());
            let bare = || {
                tag.value_from.is_none().then(|| Setting {
                    name: tag.name.clone(),
                    value: None,
                    secret: false,
                })
            };
            inputs.tags.extend(found.or_else(bare));
        }
        for variable in &spec.tag_vars {
            let unset = || Setting { name: variable.name.clone(), value: None, secret: false };
            inputs.variables.push(setting(variable, references, secrets)?.unwrap_or_else(unset));
        }
        for reference in &spec.values_from {
            let (kind, name) = (reference.kind, &reference.name);
            let missing = match references.get(&(kind, name.clone())) {
                Some(data) => inputs
                    .merge_from(reference, data, (kind == DataKind::Secret).then_some(secrets))?
                    .map(|key| absent(Referrer::ValuesFrom, kind, name, Some(key))),
                None => Some(absent(Referrer::ValuesFrom, kind, name, None)),
            };
            missing.filter(|_| !reference.optional).map_or(Ok(()), Err)?;
        }
        for document in spec
            .values
            .iter()
            .map(|text| documents::read("spec.values", text.get().as_bytes()))
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
        {
            inputs.merge(document.value);
        }
        inputs.gather_credentials(spec, references, secrets).map(|()| inputs)
    }

    fn gather_credentials(
        &mut self,
        spec: &Spec,
        references: &References,
        secrets: &mut Redactor,
    ) -> Result<(), Error> {
        const DOCKER: &str = ".dockerconfigjson";
        let secret = |name: &String| references.get(&(DataKind::Secret, name.clone()));
        if let Some(name) =
            spec.registry.as_ref().and_then(|registry| Some(&registry.secret_ref.as_ref()?.name))
        {
            let missing =
                || absent(Referrer::Registry, DataKind::Secret, name, secret(name).map(|_| DOCKER));
            let file = secret(name).and_then(|data| data.get(DOCKER)).ok_or_else(missing)?;
            secrets.add_document(&serde_json::from_slice(file).unwrap_or_default());
            self.registry_credentials = Some(file.clone());
        }
        if let Some(decryption) = &spec.decryption {
            let missing = |name| absent(Referrer::Decryption, DataKind::Secret, name, None);
            let keys = decryption
                .secret_ref
                .as_ref()
                .map(|keys| secret(&keys.name).cloned().ok_or_else(|| missing(&keys.name)));
            let keys = self.keys.insert(keys.transpose()?.unwrap_or_default());
            for key in keys.values() {
                secrets.add(key);
            }
        }
        Ok(())
    }

    pub fn has_bare_tag(&self, name: &str) -> bool {
        self.tags.iter().any(|tag| tag.name == name && tag.value.is_none())
    }

    /// Merges one entry of `valuesFrom`. Returns the key that is missing, if one is.
    fn merge_from<'a>(
        &mut self,
        reference: &'a ValuesRef,
        data: &Data,
        secrets: Option<&mut Redactor>,
    ) -> Result<Option<&'a str>, Error> {
        let origin = |key: &str| format!("{:?} {}, key {key}", reference.kind, reference.name);
        let text = |key: &str, bytes: &[u8]| match std::str::from_utf8(bytes) {
            Ok(text) => Ok(Value::from(text)),
            Err(_) => Err(Error::Invalid(format!("{} is not UTF-8 text", origin(key)))),
        };
        let key = reference.values_key.as_deref().unwrap_or("values.yaml");
        let mut value = match data.get(key) {
            _ if reference.all_keys => {
                let fields = data.iter().map(|(key, bytes)| Ok((key.clone(), text(key, bytes)?)));
                Value::Object(fields.collect::<Result<_, Error>>()?)
            }
            None => return Ok(Some(key)),
            Some(bytes) if reference.target_path.is_some() => text(key, bytes)?,
            Some(bytes) => {
                let mut documents = documents::read(&origin(key), bytes)?.into_iter();
                match (documents.next().map(|document| document.value), documents.next()) {
                    (None, _) => Value::Object(Map::new()),
                    (Some(map @ Value::Object(_)), None) => map,
                    _ => {
                        return Err(Error::Invalid(format!(
                            "{} must hold one map, or needs a targetPath",
                            origin(key)
                        )));
                    }
                }
            }
        };
        if let Some(secrets) = secrets {
            secrets.add_document(&value);
        }
        if let Some(path) = &reference.target_path {
            let labels =
                labels(path).filter(|labels| labels.len() < MAX_DEPTH).ok_or_else(|| {
                    Error::Invalid(format!(
                        "targetPath {path:?} is not a path of fields, such as db.\"admin-password\""
                    ))
                })?;
            for label in labels.into_iter().rev() {
                value = Value::Object(Map::from_iter([(label, value)]));
            }
        }
        self.merge(value);
        Ok(None)
    }

    /// Maps merge, and everything else replaces.
    pub fn merge(&mut self, values: Value) {
        fn merge(into: &mut Value, from: Value) {
            match (into, from) {
                (Value::Object(into), Value::Object(from)) => {
                    for (key, value) in from {
                        merge(into.entry(key).or_insert(Value::Null), value);
                    }
                }
                (into, from) => *into = from,
            }
        }
        merge(self.values.get_or_insert(Value::Null), values);
    }
}

/// `None` if it is optional and missing.
fn setting(
    tag: &Tag,
    references: &References,
    secrets: &mut Redactor,
) -> Result<Option<Setting>, Error> {
    let name = tag.name.clone();
    let Some((kind, key)) = tag.value_from.as_ref().and_then(|from| from.key()) else {
        return Ok(Some(Setting { name, value: Some(tag.value.clone()), secret: false }));
    };
    let data = references.get(&(kind, key.name.clone()));
    let Some(bytes) = data.and_then(|data| data.get(&key.key)) else {
        let problem = absent(Referrer::Tag(name), kind, &key.name, data.map(|_| &*key.key));
        return if key.optional { Ok(None) } else { Err(problem) };
    };
    let secret = kind == DataKind::Secret;
    if secret {
        secrets.add(bytes);
    }
    let value = String::from_utf8(bytes.clone())
        .map_err(|_| Error::Invalid(format!("the value of {name:?} is not UTF-8 text")))?;
    Ok(Some(Setting { name, value: Some(value), secret }))
}

fn absent(referrer: Referrer, kind: DataKind, name: &str, key: Option<&str>) -> Error {
    Error::MissingReference { referrer, kind, name: name.to_owned(), key: key.map(str::to_owned) }
}

/// The labels of a path such as `a."b-c".d`.
fn labels(path: &str) -> Option<Vec<String>> {
    let tokens: Vec<_> = tokens(path).collect();
    let labels = tokens.split(|token| token.text == ".").map(|part| match part {
        [label] if label.kind == Kind::Text => unquote(label.text),
        [label] if label.kind == Kind::Word => Some(label.text.to_owned()),
        _ => None,
    });
    labels.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_in_order_and_lists_replace() {
        let data = Data::from([
            ("values.yaml".into(), "a: {b: [1, 2], c: yes}".into()),
            ("k".into(), "007".into()),
        ]);
        let mut inputs = Inputs::default();
        for mut reference in [json!({}), json!({"valuesKey": "k", "targetPath": "a.\"x-y\""})] {
            (reference["kind"], reference["name"]) = ("Secret".into(), "s".into());
            let reference = serde_json::from_value(reference).unwrap();
            assert_eq!(inputs.merge_from(&reference, &data, None).unwrap(), None);
        }
        inputs.merge(json!({"a": {"b": [3]}}));
        assert_eq!(inputs.values, Some(json!({"a": {"b": [3], "c": true, "x-y": "007"}})));
        for bad in ["", "a.", "a-b", "a[0]", "a..b"] {
            assert_eq!(labels(bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoted_labels_read_back(parts in prop::collection::vec(any::<String>(), 1..4)) {
            let path: Vec<_> = parts.iter().map(|part| json!(part).to_string()).collect();
            prop_assert_eq!(labels(&path.join(".")), Some(parts));
        }
    }
}
