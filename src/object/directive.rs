//! The labels and annotations by which an object asks to be treated differently.

use serde_json::Value;

use super::GROUP;

/// A per-object setting, given as a label or an annotation.
#[derive(Clone, Copy, Debug)]
pub enum ObjectDirective {
    PruneDisabled,
    /// `reconcile: disabled` or `ssa: Ignore`.
    Ignored,
    IfNotPresent,
    Merge,
    Force,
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
