//! The labels and annotations by which an object asks to be treated differently.
//!
//! A label and an annotation count the same, and values are compared without regard to case.

use serde_json::Value;

use super::GROUP;

/// A per-object setting, given as a label or an annotation.
#[derive(Clone, Copy, Debug)]
pub enum ObjectDirective {
    /// `prune: disabled`. The object is never deleted.
    PruneDisabled,
    /// `reconcile: disabled` or `ssa: Ignore`. The object is left as it is.
    Ignored,
    /// `ssa: IfNotPresent`. The object is created, but never updated.
    IfNotPresent,
    /// `ssa: Merge`. Fields that kubectl has added are kept.
    Merge,
    /// `force: enabled`. The object is recreated when an immutable field changes.
    Force,
    /// `decrypt: disabled`. SOPS-encrypted values are applied as they are.
    DecryptDisabled,
}

impl ObjectDirective {
    pub fn is_set_on(self, object: &Value) -> bool {
        let has = |key: &str, wanted: &str| {
            let key = format!("{GROUP}/{key}");
            let values = ["labels", "annotations"].map(|map| &object["metadata"][map][&key]);
            values.iter().filter_map(|v| v.as_str()).any(|v| v.eq_ignore_ascii_case(wanted))
        };
        match self {
            Self::PruneDisabled => has("prune", "disabled"),
            Self::Ignored => has("reconcile", "disabled") || has("ssa", "Ignore"),
            Self::IfNotPresent => has("ssa", "IfNotPresent"),
            Self::Merge => has("ssa", "Merge"),
            Self::Force => has("force", "enabled"),
            Self::DecryptDisabled => has("decrypt", "disabled"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn directives_are_labels_or_annotations_in_any_case() {
        let label = json!({"metadata": {"labels": {"cue.contrib.flux.io/prune": "Disabled"}}});
        let annotation =
            json!({"metadata": {"annotations": {"cue.contrib.flux.io/ssa": "ignore"}}});
        assert!(ObjectDirective::PruneDisabled.is_set_on(&label));
        assert!(ObjectDirective::Ignored.is_set_on(&annotation));
        assert!(!ObjectDirective::Ignored.is_set_on(&label));
    }
}
