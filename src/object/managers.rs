//! Sorts the entries of `managedFields` into ours, those that we adopt, and all others.

use std::sync::Arc;

use serde_json::Value;

use super::CONTROLLER;

/// The fields of these managers, and of those whose names start so, are always adopted.
const TAKEN_OVER: [&str; 2] = ["kubectl", "before-first-apply"];

/// Says whose fields become ours, so that what they added by hand is removed as drift.
#[derive(Clone, Default)]
pub struct FieldManagers {
    overridden: Arc<[String]>,
}

impl FieldManagers {
    /// `overridden` names further managers to treat like kubectl.
    pub fn new(overridden: &[String]) -> Self {
        Self { overridden: overridden.into() }
    }

    /// Our own entries of another operation than Apply count too, such as that of a hand-over.
    pub fn is_adopted(&self, entry: &Value) -> bool {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let mut prefixes = self.overridden.iter().map(String::as_str).chain(TAKEN_OVER);
        entry["subresource"].is_null()
            && !is_ours(entry)
            && (manager == CONTROLLER || prefixes.any(|prefix| manager.starts_with(prefix)))
    }
}

pub fn entries(metadata: &Value) -> impl Iterator<Item = &Value> {
    metadata["managedFields"].as_array().into_iter().flatten().filter(|entry| entry.is_object())
}

/// Whether this is the entry that our server-side applies write.
pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == CONTROLLER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}
