//! `spec.ignore`: which fields of which objects are left to others.

use regex::Regex;
use serde_json::Value;

use crate::{api::IgnoreRule, object::Manifest, text::Selector};

pub struct Rules<'a>(Vec<Rule<'a>>);

struct Rule<'a> {
    paths: &'a [String],
    /// For the group, version, kind, name and namespace.
    patterns: Vec<Option<Regex>>,
    labels: Selector,
    annotations: Selector,
}

impl<'a> Rules<'a> {
    pub fn new(rules: &'a [IgnoreRule]) -> Result<Self, String> {
        let compile = |rule: &'a IgnoreRule| {
            let target = rule.target.clone().unwrap_or_default();
            let patterns =
                [target.group, target.version, target.kind, target.name, target.namespace]
                    .into_iter()
                    .map(|text| {
                        let whole =
                            || Regex::new(&text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
                        (!text.is_empty())
                            .then(whole)
                            .transpose()
                            .map_err(|_| format!("{text:?} is not a regular expression"))
                    });
            let patterns = patterns.collect::<Result<_, _>>()?;
            Ok(Rule {
                paths: &rule.paths,
                patterns,
                labels: target
                    .label_selector
                    .parse::<Selector>()
                    .map_err(|error| error.to_string())?,
                annotations: target
                    .annotation_selector
                    .parse::<Selector>()
                    .map_err(|error| error.to_string())?,
            })
        };
        rules
            .iter()
            .map(compile)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|problem: String| format!("spec.ignore: {problem}"))
    }

    pub fn paths(&self, manifest: &Manifest) -> Vec<String> {
        let (id, metadata) = (manifest.id(), &manifest.value()["metadata"]);
        let texts = [&id.kind.group, manifest.version(), &id.kind.kind, &id.name, &id.namespace];
        let selects = |rule: &&Rule| {
            rule.patterns.iter().zip(texts).all(|(pattern, text)| {
                pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
            }) && rule.labels.matches(|key| metadata["labels"][key].as_str())
                && rule.annotations.matches(|key| metadata["annotations"][key].as_str())
        };
        self.0.iter().filter(selects).flat_map(|rule| rule.paths).cloned().collect()
    }
}

/// What `live` holds in the place of a declared field. An item of a list is matched by its name if
/// it has one, since it may have moved. The outer `None` is for a field of a new item, which is sent
/// whole like a new object, so that nothing which policy has seen is left out of it.
#[expect(clippy::option_option, reason = "an absent field and a new item are handled differently")]
pub fn counterpart<'a>(
    declared: &Value,
    live: &'a Value,
    pointer: &str,
) -> Option<Option<&'a Value>> {
    let (mut declared, mut live) = (Some(declared), Some(live));
    for step in pointer.split('/').skip(1).map(|step| format!("/{step}")) {
        let is_item = declared.is_some_and(Value::is_array);
        declared = declared.and_then(|parent| parent.pointer(&step));
        live = match declared.and_then(|item| item.get("name")).filter(|_| is_item) {
            Some(name) => Some(live?.as_array()?.iter().find(|item| item["name"] == *name)?),
            None if is_item => Some(live?.pointer(&step)?),
            None => live.and_then(|parent| parent.pointer(&step)),
        };
    }
    Some(live)
}

/// Undoes the escapes of a JSON pointer.
pub fn unescape(text: &str) -> String {
    text.replace("~1", "/").replace("~0", "~")
}

/// Sets or removes the field at a JSON pointer, if its parent exists. A list keeps its length,
/// since the pointers to its other items would otherwise shift.
pub fn put(object: &mut Value, pointer: &str, value: Option<&Value>) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    let key = unescape(last);
    match (object.pointer_mut(parent), value) {
        (Some(Value::Object(fields)), Some(value)) => drop(fields.insert(key, value.clone())),
        (Some(Value::Object(fields)), None) => drop(fields.remove(&key)),
        (Some(Value::Array(items)), Some(value)) => {
            if let Some(item) = key.parse().ok().and_then(|index: usize| items.get_mut(index)) {
                *item = value.clone();
            }
        }
        _ => {}
    }
}
