//! Names the fields in which two states of an object differ.
//!
//! It returns paths and never values, so the result is safe to show even for a Secret.

use std::collections::BTreeSet;

use jsonptr::PointerBuf;
use serde_json::{Map, Value};

use crate::object::{OWNER_NAME, OWNER_NAMESPACE};

/// The metadata that users declare. The API server maintains the rest.
pub(super) const COMPARED_METADATA: [&str; 4] =
    ["labels", "annotations", "finalizers", "ownerReferences"];

/// Returns the dotted paths of the fields that differ. It leaves out the status, the API server's
/// metadata, our owner labels, and whatever is at or below one of the `ignored` JSON pointers.
pub fn fields(live: &Value, applied: &Value, ignored: &[PointerBuf]) -> Vec<String> {
    let mut walk = Walk { ignored, path: Vec::new(), found: Vec::new() };
    walk.compare(live, applied);
    walk.found
}

struct Walk<'a> {
    ignored: &'a [PointerBuf],
    /// The keys and indices that lead to the values being compared.
    path: Vec<String>,
    found: Vec<String>,
}

impl Walk<'_> {
    fn compare(&mut self, a: &Value, b: &Value) {
        if a == b || self.is_left_out() {
            return;
        }
        match (a, b) {
            (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
                let keys: BTreeSet<_> =
                    [a, b].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
                // An empty map differs from an absent one: `emptyDir: {}` is a setting.
                if keys.is_empty() {
                    self.found.push(self.path.join("."));
                }
                for key in keys {
                    self.descend(key.clone(), &a[key], &b[key]);
                }
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                for (index, (a, b)) in a.iter().zip(b).enumerate() {
                    self.descend(index.to_string(), a, b);
                }
            }
            _ => self.found.push(self.path.join(".")),
        }
    }

    fn descend(&mut self, step: String, a: &Value, b: &Value) {
        self.path.push(step);
        self.compare(a, b);
        self.path.pop();
    }

    fn is_left_out(&self) -> bool {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        match path[..] {
            ["status"] | ["metadata", "labels", OWNER_NAME | OWNER_NAMESPACE] => true,
            ["metadata", field] if !COMPARED_METADATA.contains(&field) => true,
            _ => self.ignored.contains(&PointerBuf::from_tokens(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::apply::ssa::ignore;

    #[test]
    fn the_paths_of_differing_fields_are_named() {
        let owned_by = |name| json!({"metadata": {"labels": {OWNER_NAME: name}}});
        let cases: [(Value, Value, &[&str]); 9] = [
            (json!({"a": 1}), json!({"a": 1}), &[]),
            (
                json!({"a": {"b": 1, "c": 1}}),
                json!({"a": {"b": 2, "d": 1}}),
                &["a.b", "a.c", "a.d"],
            ),
            (json!({"a": [1, 2]}), json!({"a": [1, 3]}), &["a.1"]),
            (json!({"a": [1]}), json!({"a": [1, 2]}), &["a"]),
            (json!({}), json!({"emptyDir": {}}), &["emptyDir"]),
            (json!({"status": 1}), json!({"status": 2}), &[]),
            (json!({"metadata": {"generation": 1}}), json!({"metadata": {"generation": 2}}), &[]),
            (json!({}), json!({"metadata": {"labels": {"a": "b"}}}), &["metadata.labels.a"]),
            (owned_by("one"), owned_by("another"), &[]),
        ];
        for (live, applied, expected) in cases {
            assert_eq!(fields(&live, &applied, &[]), expected, "{live} and {applied}");
        }
    }

    #[test]
    fn what_is_at_or_below_an_ignored_pointer_is_left_out() {
        let cases: [(&str, &str, &[&str]); 8] = [
            ("/data/a", "a", &[]),
            ("/data", "a", &[]),
            ("/data/a", "ab", &["data.ab"]),
            ("/data/a~1b", "a/b", &[]),
            ("/data/a/b", "a/b", &["data.a/b"]),
            ("/data/a~0b", "a~b", &[]),
            ("/data/a~b", "a~b", &[]),
            ("/data/a~", "a~", &[]),
        ];
        for (pointer, key, expected) in cases {
            let [live, applied] = [1, 2].map(|value| json!({"data": {key: value}}));
            assert_eq!(fields(&live, &applied, &[ignore::pointer(pointer)]), expected, "{pointer}");
        }
    }
}
