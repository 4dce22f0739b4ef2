//! Names the fields in which two states of an object differ. It never quotes a value.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::{OWNER_NAME, OWNER_NAMESPACE};

const COMPARED_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// Leaves out the status, what the server keeps in the metadata, and the owner labels.
pub fn fields(live: &Value, applied: &Value, ignored: &[String]) -> Vec<String> {
    let mut walk = Walk { ignored, path: Vec::new(), found: Vec::new() };
    walk.compare(live, applied);
    walk.found
}

struct Walk<'a> {
    ignored: &'a [String],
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
                let keys: BTreeSet<_> = [a, b]
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flat_map(serde_json::Map::keys)
                    .collect();
                // An empty map can be a setting, as in `emptyDir: {}`.
                if keys.is_empty() {
                    self.found.push(self.path.join("."));
                }
                for key in keys {
                    self.descend(key.clone(), &a[key], &b[key]);
                }
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                a.iter()
                    .zip(b)
                    .enumerate()
                    .for_each(|(index, (a, b))| self.descend(index.to_string(), a, b));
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
        let is_at = |pointer: &String| {
            pointer.split('/').skip(1).map(super::ignore::unescape).eq(path.iter().copied())
        };
        match path[..] {
            ["status"] | ["metadata", "labels", OWNER_NAME | OWNER_NAMESPACE] => true,
            ["metadata", field] if !COMPARED_METADATA.contains(&field) => true,
            _ => self.ignored.iter().any(is_at),
        }
    }
}
