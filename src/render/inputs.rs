//! What a build takes besides its tree and its spec: tags, variables, values and credentials.
//!
//! Whatever comes from a Secret is given to the redactor before a message can quote it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::*};
use serde_json::{Map, Value};

use super::{
    documents,
    lexer::{TokenKind, tokens, unquote},
    substitute::{Variable, Variables},
};
use crate::{
    api::{DataKind, PostBuild, Spec, Tag, ValuesRef},
    object::{MAX_DEPTH, NamespacedName},
    redact::Redactor,
    render,
};

const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";
const DEFAULT_VALUES_KEY: &str = "values.yaml";

/// The data of a ConfigMap or Secret.
pub type Data = BTreeMap<String, Vec<u8>>;

/// The ConfigMaps and Secrets that a spec refers to, by name. Those that do not exist are left out.
pub type References = BTreeMap<(DataKind, String), Data>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the value of {0:?} is not UTF-8 text")]
    TagNotText(String),
    #[error("{0} is not UTF-8 text")]
    KeyNotText(DataKey),
    #[error("{0} must hold one map, or needs a targetPath")]
    NotOneMap(DataKey),
    #[error("targetPath {0:?} is not a path of fields, such as db.\"admin-password\"")]
    TargetPath(String),
}

/// The part of a spec that refers to a ConfigMap or Secret.
#[derive(Clone, Debug, strum::Display)]
pub enum Referrer {
    #[strum(to_string = "the value of {name:?}")]
    Tag { name: String },
    #[strum(to_string = "spec.valuesFrom")]
    ValuesFrom,
    #[strum(to_string = "spec.postBuild.substituteFrom")]
    SubstituteFrom,
    #[strum(to_string = "spec.registry")]
    Registry,
    #[strum(to_string = "spec.decryption")]
    Decryption,
}

/// One key of a ConfigMap or Secret, as messages name it.
#[derive(Debug)]
pub struct DataKey {
    kind: DataKind,
    name: String,
    key: String,
}

impl DataKey {
    fn new(reference: &ValuesRef, key: &str) -> Self {
        Self { kind: reference.kind, name: reference.name.clone(), key: key.to_owned() }
    }
}

impl std::fmt::Display for DataKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}, key {}", self.kind, self.name, self.key)
    }
}

/// Returns the decoded data of a ConfigMap or Secret. A plain key wins over an encoded one.
pub fn data_of(kind: DataKind, object: &Value) -> Data {
    let (encoded, plain) = match kind {
        DataKind::Secret => ("data", "stringData"),
        DataKind::ConfigMap => ("binaryData", "data"),
    };
    let texts = |field: &str| {
        let entries = object[field].as_object().into_iter().flatten();
        entries.filter_map(|(key, text)| Some((key.clone(), text.as_str()?)))
    };
    let decoded =
        texts(encoded).filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?)));
    decoded.chain(texts(plain).map(|(key, text)| (key, text.into()))).collect()
}

#[derive(Clone, Default)]
pub struct Inputs {
    /// The namespace whose module cache the build may use.
    pub tenant: String,
    pub tags: Vec<Setting>,
    /// The tag variables. If two have the same name, the later one wins.
    pub variables: Vec<Setting>,
    /// What the package's `values` field is unified with.
    pub values: Option<Value>,
    /// The variables of `spec.postBuild`.
    pub substitutes: Variables,
    /// The content of a Docker `config.json`.
    pub registry_credentials: Option<Vec<u8>>,
    /// The data of the Secret with the keys for SOPS. `None` turns decryption off.
    pub keys: Option<Data>,
    /// Without this, `cue` chooses the values of `now` and `rand`.
    pub time_and_chance: Option<TimeAndChance>,
}

/// The values of `cue`'s variables `now` and `rand`, for a build that must be repeatable.
#[derive(Clone)]
pub struct TimeAndChance {
    pub now: String,
    pub rand: u128,
}

/// A tag or a tag variable.
#[derive(Clone)]
pub struct Setting {
    pub name: String,
    /// `None` makes a bare tag, or a variable that leaves its fields at their defaults.
    pub value: Option<String>,
    /// Whether the value comes from a Secret, and so must stay off the command line.
    pub secret: bool,
    /// Whether it is passed over if no field takes it, where that would else be an error.
    pub is_optional: bool,
}

impl Setting {
    fn public(name: &str, value: Option<&str>) -> Self {
        let value = value.map(str::to_owned);
        Self { name: name.to_owned(), value, secret: false, is_optional: false }
    }
}

impl Inputs {
    /// Resolves the spec against `references`, and adds what comes from Secrets to `secrets`.
    pub fn gather(
        spec: &Spec,
        name: &NamespacedName,
        revision: &str,
        origin_revision: Option<&str>,
        references: &References,
        secrets: &mut Redactor,
    ) -> Result<Self, render::Error> {
        let mut reader = ReferenceReader { references, secrets };
        let mut inputs = Self { tenant: name.namespace.clone(), ..Self::default() };

        for tag in &spec.tags {
            // As in the original controller, an empty value makes a bare tag, if a file has a use for one.
            if tag.value_from.is_none() && tag.value.is_empty() {
                inputs.tags.push(Setting::public(&tag.name, None));
            } else {
                inputs.tags.extend(reader.setting(tag)?);
            }
        }

        inputs.variables = vec![
            Setting::public("revision", Some(revision)),
            Setting::public("originRevision", Some(origin_revision.unwrap_or_default())),
            Setting::public("instanceName", Some(&name.name)),
            Setting::public("instanceNamespace", Some(&name.namespace)),
        ];
        for variable in &spec.tag_vars {
            let setting = reader.setting(variable)?;
            inputs.variables.push(setting.unwrap_or_else(|| Setting::public(&variable.name, None)));
        }

        for reference in &spec.values_from {
            match reader.values(reference) {
                Err(render::Error::MissingReference { .. }) if reference.optional => {}
                values => inputs.merge(values?),
            }
        }
        if let Some(text) = &spec.values {
            for values in documents::values("spec.values", text.get().as_bytes())? {
                inputs.merge(values);
            }
        }

        if let Some(post_build) = &spec.post_build {
            inputs.substitutes = reader.substitutes(post_build)?;
        }
        inputs.registry_credentials = reader.registry_credentials(spec)?;
        inputs.keys = reader.decryption_keys(spec)?;
        Ok(inputs)
    }

    pub fn has_bare_tag(&self, name: &str) -> bool {
        self.tags.iter().any(|tag| tag.name == name && tag.value.is_none())
    }

    /// Lays `values` over the earlier ones. Maps are merged, and anything else is replaced.
    pub fn merge(&mut self, values: Value) {
        merge(self.values.get_or_insert(Value::Null), values);
    }
}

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

/// Reads the parts of a spec that refer to ConfigMaps and Secrets.
struct ReferenceReader<'a> {
    references: &'a References,
    secrets: &'a mut Redactor,
}

impl<'a> ReferenceReader<'a> {
    /// Returns `None` if the value is optional and missing.
    fn setting(&mut self, tag: &Tag) -> Result<Option<Setting>, render::Error> {
        let name = &tag.name;
        let Some((kind, key)) = tag.value_from.as_ref().and_then(|from| from.key()) else {
            return Ok(Some(Setting::public(name, Some(&tag.value))));
        };
        let referrer = Referrer::Tag { name: name.clone() };
        let bytes = match self.key(referrer, kind, &key.name, &key.key) {
            Err(_) if key.optional => return Ok(None),
            bytes => bytes?,
        };
        let secret = kind == DataKind::Secret;
        if secret {
            self.secrets.add(bytes);
        }
        let value = str::from_utf8(bytes).map_err(|_| Error::TagNotText(name.clone()))?;
        Ok(Some(Setting { secret, ..Setting::public(name, Some(value)) }))
    }

    /// Returns the values of one entry of `spec.valuesFrom`, under its `targetPath`.
    fn values(&mut self, reference: &ValuesRef) -> Result<Value, render::Error> {
        let ValuesRef { kind, name, target_path, .. } = reference;
        let text = |key: &str, bytes: &[u8]| match str::from_utf8(bytes) {
            Ok(text) => Ok(Value::from(text)),
            Err(_) => Err(Error::KeyNotText(DataKey::new(reference, key))),
        };
        let value = if reference.all_keys {
            let data = self.object(Referrer::ValuesFrom, *kind, name)?;
            let fields = data.iter().map(|(key, bytes)| Ok((key.clone(), text(key, bytes)?)));
            Value::Object(fields.collect::<Result<_, Error>>()?)
        } else {
            let key = reference.values_key.as_deref().unwrap_or(DEFAULT_VALUES_KEY);
            let bytes = self.key(Referrer::ValuesFrom, *kind, name, key)?;
            match target_path {
                Some(_) => text(key, bytes)?,
                None => one_map(DataKey::new(reference, key), bytes)?,
            }
        };
        if *kind == DataKind::Secret {
            self.secrets.add_document(&value);
        }
        match target_path {
            Some(path) => Ok(nest(value, path)?),
            None => Ok(value),
        }
    }

    fn substitutes(&mut self, post_build: &PostBuild) -> Result<Variables, render::Error> {
        let mut variables = Variables::new();
        for reference in &post_build.substitute_from {
            let data = match self.object(Referrer::SubstituteFrom, reference.kind, &reference.name)
            {
                Err(_) if reference.optional => continue,
                data => data?,
            };
            let is_secret = reference.kind == DataKind::Secret;
            for (name, bytes) in data {
                if is_secret {
                    self.secrets.add(bytes);
                }
                // Flux reads no `binaryData`, and a value that is not text fits in no manifest.
                if let Ok(value) = str::from_utf8(bytes) {
                    variables.insert(name.clone(), Variable::new(value, is_secret));
                }
            }
        }
        for (name, value) in &post_build.substitute {
            variables.insert(name.clone(), Variable::new(value, false));
        }
        Ok(variables)
    }

    fn registry_credentials(&mut self, spec: &Spec) -> Result<Option<Vec<u8>>, render::Error> {
        let secret = spec.registry.as_ref().and_then(|registry| registry.secret_ref.as_ref());
        let Some(secret) = secret else { return Ok(None) };
        let file =
            self.key(Referrer::Registry, DataKind::Secret, &secret.name, DOCKER_CONFIG_KEY)?;
        self.secrets.add_document(&serde_json::from_slice(file).unwrap_or_default());
        Ok(Some(file.to_vec()))
    }

    fn decryption_keys(&mut self, spec: &Spec) -> Result<Option<Data>, render::Error> {
        let Some(decryption) = &spec.decryption else { return Ok(None) };
        let Some(secret) = &decryption.secret_ref else { return Ok(Some(Data::new())) };
        let keys = self.object(Referrer::Decryption, DataKind::Secret, &secret.name)?;
        for key in keys.values() {
            self.secrets.add(key);
        }
        Ok(Some(keys.clone()))
    }

    fn object(
        &self,
        referrer: Referrer,
        kind: DataKind,
        name: &str,
    ) -> Result<&'a Data, render::Error> {
        let data = self.references.get(&(kind, name.to_owned()));
        data.ok_or_else(|| render::Error::MissingReference {
            referrer,
            kind,
            name: name.to_owned(),
            key: None,
        })
    }

    fn key(
        &self,
        referrer: Referrer,
        kind: DataKind,
        name: &str,
        key: &str,
    ) -> Result<&'a [u8], render::Error> {
        let bytes = self.object(referrer.clone(), kind, name)?.get(key).map(Vec::as_slice);
        bytes.ok_or_else(|| render::Error::MissingReference {
            referrer,
            kind,
            name: name.to_owned(),
            key: Some(key.to_owned()),
        })
    }
}

/// Parses a YAML or JSON file that holds one map. An empty file counts as an empty map.
fn one_map(key: DataKey, bytes: &[u8]) -> Result<Value, render::Error> {
    match &mut documents::values(&key.to_string(), bytes)?[..] {
        [] => Ok(Value::Object(Map::new())),
        [map @ Value::Object(_)] => Ok(map.take()),
        _ => Err(Error::NotOneMap(key).into()),
    }
}

/// Wraps a value in maps, so that it is found at `path`.
fn nest(value: Value, path: &str) -> Result<Value, Error> {
    let labels = labels(path).filter(|labels| labels.len() < MAX_DEPTH);
    let labels = labels.ok_or_else(|| Error::TargetPath(path.to_owned()))?;
    Ok(labels.into_iter().rfold(value, |inner, label| Map::from_iter([(label, inner)]).into()))
}

/// Splits a path such as `a."b-c".d` into its labels.
fn labels(path: &str) -> Option<Vec<String>> {
    let tokens: Vec<_> = tokens(path).collect();
    let labels = tokens.split(|token| token.text == ".").map(|part| match part {
        [label] if label.kind == TokenKind::String => unquote(label.text),
        [label] if label.kind == TokenKind::Word => Some(label.text.to_owned()),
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
        let references = References::from([((DataKind::Secret, "s".into()), data)]);
        let mut reader =
            ReferenceReader { references: &references, secrets: &mut Redactor::default() };
        let mut inputs = Inputs::default();
        for reference in [
            json!({"kind": "Secret", "name": "s"}),
            json!({"kind": "Secret", "name": "s", "valuesKey": "k", "targetPath": "a.\"x-y\""}),
        ] {
            inputs.merge(reader.values(&serde_json::from_value(reference).unwrap()).unwrap());
        }
        inputs.merge(json!({"a": {"b": [3]}}));
        assert_eq!(inputs.values, Some(json!({"a": {"b": [3], "c": true, "x-y": "007"}})));
    }

    #[test]
    fn a_target_path_holds_only_labels() {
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
