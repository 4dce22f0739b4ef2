//! Works out the object that an apply has merged, which the server does not show when it refuses it.
//!
//! `managedFields` stands in for the schema: it tells by which key a list merges, and which maps
//! are replaced whole.

use std::collections::BTreeSet;

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use jsonptr::{Pointer, PointerBuf};
use serde_json::{Map, Value, json};

use super::{
    diff::COMPARED_METADATA,
    ignore::{self, Counterpart},
    managers,
    sets::is_leaf,
};
use crate::object::FieldManagers;

/// A part of the merged object that the manifest does not declare so.
#[derive(Debug, PartialEq)]
pub struct Undeclared {
    pub pointer: PointerBuf,
    /// The other managers that own it, or any of it. A default has none.
    pub managers: Vec<String>,
    /// Whether `spec.ignore` keeps it, or any of it, as it is.
    pub is_ignored: bool,
    /// An ignored field may be declared with this other value.
    pub declared: Option<Value>,
}

pub struct Merged {
    pub object: Value,
    pub undeclared: Vec<Undeclared>,
}

impl Merged {
    /// Merges as an apply does once the fields of the `adopted` managers are ours.
    pub fn new(
        live: &Value,
        declared: &Value,
        ignored: &[PointerBuf],
        adopted: &FieldManagers,
    ) -> Self {
        let (ours, others) = managers::after_adoption(live, declared, adopted);
        let name = |entry| Value::as_str(entry).unwrap_or_default();
        let theirs = others.iter().map(|entry| (name(&entry["manager"]), &entry["fieldsV1"]));
        let owners = Owners { ours: Some(&ours), theirs: theirs.collect() };
        let mut undeclared = Vec::new();
        let object = merge(live, declared, &owners, Pointer::root(), &mut undeclared);

        // An entry of another API version may know a field by another name.
        let is_unclear = |entry: &&Value| {
            entry["apiVersion"] != live["apiVersion"] && entry["subresource"] != "status"
        };
        for part in undeclared.iter_mut().filter(|part| part.managers.is_empty()) {
            let unclear = others.iter().filter(is_unclear);
            part.managers.extend(unclear.map(|entry| name(&entry["manager"]).to_owned()));
        }
        let mut merged = Self { object, undeclared };
        for pointer in ignored {
            merged.keep_ignored(live, declared, pointer);
        }
        merged
    }

    /// Returns the object without these of its undeclared parts.
    pub fn without(&self, is_removed: impl Fn(usize) -> bool) -> Value {
        let mut object = self.object.clone();
        // From the back, so that no removal moves an item that is yet to be removed.
        for (_, part) in self.undeclared.iter().enumerate().rev().filter(|(at, _)| is_removed(*at))
        {
            match &part.declared {
                Some(value) => ignore::put(&mut object, &part.pointer, Some(value)),
                None => drop(part.pointer.delete(&mut object)),
            }
        }
        object
    }

    fn keep_ignored(&mut self, live: &Value, declared: &Value, pointer: &Pointer) {
        let now = ignore::counterpart(declared, live, pointer);
        if now == Counterpart::InNewItem || pointer.is_root() {
            return;
        }
        let pointer = ignore::moved(declared, &self.object, pointer);
        let merged = pointer.resolve(&self.object).ok().cloned();
        let is_changed = now.value() != merged.as_ref();
        // What was below the field is replaced with it, and its pointers would lead astray.
        self.undeclared.retain(|part| !(is_changed && part.pointer.starts_with(&pointer)));
        for part in &mut self.undeclared {
            part.is_ignored |=
                part.pointer.starts_with(&pointer) || pointer.starts_with(&part.pointer);
        }
        if is_changed {
            ignore::put(&mut self.object, &pointer, now.value());
            let managers = Vec::new();
            self.undeclared.push(Undeclared {
                pointer,
                managers,
                is_ignored: true,
                declared: merged,
            });
        }
    }
}

/// Returns the patch that turns the live object into the target. It sets whole fields, so a write
/// must be [`managers::guarded`].
pub fn patch(live: &Value, target: &Value) -> Patch {
    let fields = [live, target].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let fields = fields.filter(|key| *key != "metadata").map(|key| PointerBuf::from_tokens([key]));
    let metadata = COMPARED_METADATA.map(|key| PointerBuf::from_tokens(["metadata", key]));
    let paths: BTreeSet<_> = fields.chain(metadata).collect();
    let operations = paths.into_iter().filter_map(|path| {
        match (path.resolve(live).ok(), path.resolve(target).ok()) {
            (old, new) if old == new => None,
            (_, Some(new)) => Some(PatchOperation::Add(AddOperation { value: new.clone(), path })),
            (_, None) => Some(PatchOperation::Remove(RemoveOperation { path })),
        }
    });
    Patch(operations.collect())
}

/// What each manager owns at and below one place in the object.
struct Owners<'a> {
    ours: Option<&'a Value>,
    theirs: Vec<(&'a str, &'a Value)>,
}

impl<'a> Owners<'a> {
    fn below(&self, find: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let theirs = self.theirs.iter().filter_map(|(name, set)| Some((*name, find(set)?)));
        Self { theirs: theirs.collect(), ours: self.ours.and_then(&find) }
    }

    fn sets(&self) -> impl Iterator<Item = &'a Value> {
        self.theirs.iter().map(|(_, set)| *set).chain(self.ours)
    }

    /// Whether the value is owned, and only as a whole.
    fn is_atomic(&self) -> bool {
        self.sets().next().is_some() && self.sets().all(is_leaf)
    }

    /// Returns what tells the items of the list apart, unless the list is replaced whole.
    fn list_key(&self, live: &[Value]) -> Option<ListKey> {
        if self.sets().next().is_none() {
            let has_names = live.iter().all(|item| item["name"].is_string());
            return has_names.then(|| ListKey::Fields(vec!["name".to_owned()]));
        }
        let members = || self.sets().filter_map(Value::as_object).flat_map(Map::keys);
        if members().any(|member| member.starts_with("v:")) {
            return Some(ListKey::Value);
        }
        let keys = members().filter_map(|member| {
            serde_json::from_str::<Map<String, Value>>(member.strip_prefix("k:")?).ok()
        });
        let mut fields: Vec<_> = keys.flatten().map(|(field, _)| field).collect();
        fields.sort();
        fields.dedup();
        (!fields.is_empty()).then_some(ListKey::Fields(fields))
    }

    fn of_item(&self, key: &Value) -> Self {
        let is_item = |member: &str| {
            let text = member.strip_prefix("k:").or_else(|| member.strip_prefix("v:"));
            text.and_then(|text| serde_json::from_str::<Value>(text).ok()).as_ref() == Some(key)
        };
        self.below(|set| Some(set.as_object()?.iter().find(|(member, _)| is_item(member))?.1))
    }
}

enum ListKey {
    Fields(Vec<String>),
    /// The list is a set.
    Value,
}

impl ListKey {
    fn of(&self, item: &Value) -> Value {
        let Self::Fields(fields) = self else { return item.clone() };
        fields.iter().filter_map(|field| Some((field.clone(), item.get(field)?.clone()))).collect()
    }
}

fn merge(
    live: &Value,
    declared: &Value,
    owners: &Owners,
    at: &Pointer,
    found: &mut Vec<Undeclared>,
) -> Value {
    // A map that was made empty looks like an atomic one, and these are known not to be.
    let is_granular = at
        .last()
        .is_none_or(|last| ["metadata", "labels", "annotations"].contains(&last.encoded()));
    match (live, declared) {
        (Value::Object(live), Value::Object(declared)) if is_granular || !owners.is_atomic() => {
            merge_map(live, declared, owners, at, found).into()
        }
        (Value::Array(live), Value::Array(declared)) if let Some(key) = owners.list_key(live) => {
            merge_list(live, declared, &key, owners, at, found).into()
        }
        _ => declared.clone(),
    }
}

fn merge_map(
    live: &Map<String, Value>,
    declared: &Map<String, Value>,
    owners: &Owners,
    at: &Pointer,
    found: &mut Vec<Undeclared>,
) -> Map<String, Value> {
    let mut merged = declared.clone();
    for (key, value) in live {
        let owners = owners.below(|set| set.get(format!("f:{key}")));
        let below = at.with_trailing_token(key);
        // A null says nothing against what another manager has set.
        let value = match declared.get(key).filter(|it| !it.is_null() || owners.theirs.is_empty()) {
            Some(declared) => merge(value, declared, &owners, &below, found),
            None if at == "/metadata" && !COMPARED_METADATA.contains(&&**key) => value.clone(),
            None if owners.ours.is_some() && owners.theirs.is_empty() => continue,
            None => {
                let nothing = if value.is_array() { json!([]) } else { json!({}) };
                keep(value, &nothing, &owners, below, found)
            }
        };
        merged.insert(key.clone(), value);
    }
    merged
}

fn merge_list(
    live: &[Value],
    declared: &[Value],
    key: &ListKey,
    owners: &Owners,
    at: &Pointer,
    found: &mut Vec<Undeclared>,
) -> Vec<Value> {
    let is_member = |set: &Value| is_leaf(set) || set.get(".").is_some();
    let live_keys: Vec<_> = live.iter().map(|item| key.of(item)).collect();
    let declared_keys: Vec<_> = declared.iter().map(|item| key.of(item)).collect();
    // A declared item may leave a part of its key to a default, such as a port's protocol.
    let completes = |short: &Value, whole: &Value| {
        short.as_object().is_some_and(|it| it.iter().all(|(field, value)| whole[field] == *value))
            && !declared_keys.contains(whole)
    };
    let counterpart = |wanted: &Value| {
        let exact = live_keys.iter().position(|key| key == wanted);
        exact.or_else(|| live_keys.iter().position(|key| completes(wanted, key)))
    };
    let mut items: Vec<_> =
        declared_keys.iter().map(counterpart).zip(declared.iter().map(Some)).collect();

    // An undeclared item stays behind the one that it follows now.
    let mut next = 0;
    for (index, live_key) in live_keys.iter().enumerate() {
        let is_it = |(live, declared): &(Option<usize>, Option<_>)| {
            declared.is_some() && live.is_some_and(|live| live_keys[live] == *live_key)
        };
        let owners = owners.of_item(live_key);
        if let Some(position) = items.iter().position(is_it) {
            next = position + 1;
        } else if !owners.ours.is_some_and(is_member)
            || owners.theirs.iter().any(|(_, set)| is_member(set))
        {
            items.insert(next, (Some(index), None));
            next += 1;
        }
    }
    let items = items.into_iter().enumerate().filter_map(|(position, (index, declared))| {
        let Some(index) = index else { return declared.cloned() };
        let owners = owners.of_item(&live_keys[index]);
        let below = at.with_trailing_token(position);
        Some(match declared {
            Some(declared) => merge(&live[index], declared, &owners, &below, found),
            None => keep(&live[index], &live_keys[index], &owners, below, found),
        })
    });
    items.collect()
}

/// Notes an undeclared value, and returns it without what only we own in it. `least` must stay.
fn keep(
    live: &Value,
    least: &Value,
    owners: &Owners,
    pointer: PointerBuf,
    found: &mut Vec<Undeclared>,
) -> Value {
    let kept = match owners.ours {
        Some(ours) if !is_leaf(ours) => merge(live, least, owners, &pointer, &mut Vec::new()),
        _ => live.clone(),
    };
    let managers = owners.theirs.iter().map(|(name, _)| (*name).to_owned()).collect();
    found.push(Undeclared { pointer, managers, is_ignored: false, declared: None });
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::CONTROLLER;

    /// Merges two specs, and returns the result with its undeclared parts and their managers.
    fn merged(
        live: &Value,
        owners: &[(&str, Value)],
        declared: &Value,
        ignored: &[&str],
    ) -> (Merged, Vec<String>) {
        let entries = owners.iter().map(|(manager, fields)| {
            let operation = if *manager == CONTROLLER { "Apply" } else { "Update" };
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}})
        });
        let live = json!({"metadata": {"managedFields": entries.collect::<Value>()}, "spec": live});
        let declared = json!({"metadata": {}, "spec": declared});
        let ignored: Vec<_> = ignored.iter().map(|path| ignore::pointer(path)).collect();
        let merged = Merged::new(&live, &declared, &ignored, &FieldManagers::default());
        let show = |part: &Undeclared| {
            let ignored = if part.is_ignored { "ignored" } else { "" };
            format!("{} {}{ignored}", part.pointer, part.managers.join(" ")).trim_end().to_owned()
        };
        let parts = merged.undeclared.iter().map(show).collect();
        (merged, parts)
    }

    #[test]
    fn a_map_loses_what_only_we_or_kubectl_own_and_an_atomic_one_is_replaced() {
        let live = json!({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "whole": {"x": 1}});
        let owners = [
            (CONTROLLER, json!({"f:a": {}, "f:b": {}, "f:d": {}, "f:whole": {}})),
            ("kubectl-edit", json!({"f:c": {}})),
            ("helm", json!({"f:d": {}})),
        ];
        let (merged, parts) = merged(&live, &owners, &json!({"a": 2, "whole": {"y": 1}}), &[]);
        assert_eq!(merged.object["spec"], json!({"a": 2, "d": 1, "e": 1, "whole": {"y": 1}}));
        assert_eq!(parts, ["/spec/d helm", "/spec/e"]);
    }

    #[test]
    fn a_list_merges_by_its_key_and_the_items_of_others_keep_their_place() {
        let port = |number| json!({"port": number, "protocol": "TCP"});
        let owns = |numbers: &[u32]| {
            let member = |number: &u32| (format!("k:{}", port(*number)), json!({".": {}}));
            json!({"f:ports": numbers.iter().map(member).collect::<Value>()})
        };
        let live = json!({"ports": [port(1), port(2), port(3), port(4), port(2)], "args": [1, 2]});
        let mut ours = owns(&[2, 4]);
        ours["f:args"] = json!({});
        let declared = json!({"ports": [{"port": 2}, port(5)], "args": [3]});
        let (merged, parts) =
            merged(&live, &[(CONTROLLER, ours), ("mesh", owns(&[1, 3]))], &declared, &[]);
        let expected = json!({"ports": [port(1), port(2), port(3), port(5)], "args": [3]});
        assert_eq!(merged.object["spec"], expected);
        assert_eq!(parts, ["/spec/ports/0 mesh", "/spec/ports/1/protocol", "/spec/ports/2 mesh"]);
        assert_eq!(merged.without(|_| true)["spec"], declared);
    }

    #[test]
    fn an_ignored_field_keeps_its_live_value_wherever_its_item_is() {
        let live = json!({"a": 9, "list": [{"name": "x"}, {"name": "y", "v": 9}], "more": 9});
        let declared = json!({"a": 1, "list": [{"name": "y", "v": 1}], "new": 1});
        let ignored = ["/spec/a", "/spec/list/0/v", "/spec/more", "/spec/new"];
        let (merged, parts) = merged(&live, &[], &declared, &ignored);
        assert_eq!(merged.object["spec"], live);
        let expected = [
            "/spec/list/0",
            "/spec/more ignored",
            "/spec/a ignored",
            "/spec/list/1/v ignored",
            "/spec/new ignored",
        ];
        assert_eq!(parts, expected);
        assert_eq!(merged.without(|_| true)["spec"], declared);
    }

    #[test]
    fn a_patch_reaches_the_target() {
        let metadata = json!({"resourceVersion": "7", "finalizers": ["a"]});
        let mut live = json!({"metadata": metadata, "spec": {"a": 1}, "data": {}});
        let target = json!({"metadata": {"resourceVersion": "7", "labels": {}}, "spec": {}});
        let operations = patch(&live, &target);
        json_patch::patch(&mut live, &operations).unwrap();
        assert_eq!(live, target);
        assert!(patch(&live, &target).is_empty());
    }
}
