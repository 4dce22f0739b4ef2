//! Works on the sets of fields in `managedFields`, whose keys are `f:` for a field, `k:` or `v:` for
//! an item of a list, and a dot for a member that has children too.

use serde_json::{Map, Value, json};

pub fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(Map::is_empty)
}

pub fn unite(into: &mut Value, from: &Value) {
    let (Some(into), Some(from)) = (into.as_object_mut(), from.as_object()) else { return };
    for (key, below) in from {
        let existing = into.entry(key).or_insert_with(|| below.clone());
        if is_leaf(existing) != is_leaf(below) {
            unite(existing, &json!({".": {}}));
        }
        unite(existing, below);
    }
}

/// Takes those fields out of a set that are in `ours` or in one of the manifests, and returns them.
pub fn take_declared(set: &mut Value, ours: &Value, manifests: &[&Value]) -> Value {
    let mut taken = Map::new();
    let Some(members) = set.as_object_mut() else { return taken.into() };
    members.retain(|key, below| {
        let manifests: Vec<_> = manifests.iter().filter_map(|it| member(it, key)).collect();
        if key == "." || (manifests.is_empty() && ours[key].is_null()) {
            return true;
        }
        if is_leaf(below) {
            taken.insert(key.clone(), json!({}));
            return false;
        }
        let mut inner = take_declared(below, &ours[key], &manifests);
        // An item stays in its list for as long as anyone holds the item itself.
        if let Some(rest) = below.as_object_mut()
            && (!key.starts_with("f:") || (rest.len() == 1 && !is_leaf(&inner)))
            && let Some(itself) = rest.remove(".")
        {
            inner["."] = itself;
        }
        if !is_leaf(&inner) {
            taken.insert(key.clone(), inner);
        }
        !is_leaf(below)
    });
    taken.into()
}

/// Returns the part of a manifest that a key of a set stands for.
fn member<'a>(manifest: &'a Value, key: &str) -> Option<&'a Value> {
    if let Some(field) = key.strip_prefix("f:") {
        return manifest.get(field).filter(|value| !value.is_null());
    }
    let wanted: Value = serde_json::from_str(key.get(2..)?).ok()?;
    manifest.as_array()?.iter().find(|item| match wanted.as_object() {
        // The manifest may leave one of the keys to its default, such as a port's protocol.
        Some(keys) if key.starts_with("k:") => {
            keys.keys().any(|name| !item[name].is_null())
                && keys.iter().all(|(name, value)| item[name].is_null() || item[name] == *value)
        }
        _ => **item == wanted,
    })
}

/// Whether both sets hold some value. The keys of an item do not count, since whoever sets a field
/// of the item holds those too.
pub fn overlap(a: &Value, b: &Value) -> bool {
    fn below(a: &Value, b: &Value, item_keys: &Value) -> bool {
        a.as_object().into_iter().flatten().any(|(key, a)| {
            let is_item_key = key.strip_prefix("f:").is_some_and(|it| item_keys.get(it).is_some());
            if key == "." || is_item_key || b[key].is_null() {
                return false;
            }
            let keys = key.strip_prefix("k:").and_then(|keys| serde_json::from_str(keys).ok());
            (is_leaf(a) && is_leaf(&b[key])) || below(a, &b[key], &keys.unwrap_or_default())
        })
    }
    below(a, b, &Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HTTP: &str = r#"k:{"port":80,"protocol":"TCP"}"#;
    const OTHER: &str = r#"k:{"port":81,"protocol":"TCP"}"#;

    #[test]
    fn what_a_manifest_or_our_own_set_has_is_taken_and_the_rest_stays() {
        let item = json!({".": {}, "f:port": {}, "f:nodePort": {}});
        let mut set = json!({
            "f:data": {".": {}, "f:a": {}, "f:b": {}, "f:generated": {}},
            "f:finalizers": {".": {}, r#"v:"x""#: {}},
            "f:ports": {HTTP: item, OTHER: item},
        });
        let manifest = json!({"data": {"a": "1"}, "finalizers": ["x"], "ports": [{"port": 80}]});
        let ours = json!({"f:data": {"f:b": {}}});
        assert_eq!(
            take_declared(&mut set, &ours, &[&manifest]),
            json!({
                "f:data": {"f:a": {}, "f:b": {}},
                "f:finalizers": {".": {}, r#"v:"x""#: {}},
                "f:ports": {HTTP: {".": {}, "f:port": {}}},
            })
        );
        let rest = json!({
            "f:data": {".": {}, "f:generated": {}},
            "f:ports": {HTTP: {"f:nodePort": {}}, OTHER: item},
        });
        assert_eq!(set, rest);
        assert_eq!(take_declared(&mut set, &ours, &[&manifest]), json!({}));
    }

    #[test]
    fn two_managers_of_one_item_overlap_only_in_a_value() {
        let with = |field: &str| json!({"f:ports": {HTTP: {".": {}, "f:port": {}, field: {}}}});
        assert!(overlap(&with("f:name"), &with("f:name")));
        assert!(!overlap(&with("f:name"), &with("f:nodePort")));
    }
}
