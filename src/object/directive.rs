//! The labels and annotations by which an object asks to be treated differently.
//!
//! A label and an annotation count the same, and values are compared without regard to case.

use serde_json::Value;

use super::{FLUX_GROUP, GROUP};

pub const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const TIMONI_PRUNE: &str = "action.timoni.sh/prune";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// By these keys of other tools, an object opts out of pruning.
pub(super) const PROTECTIONS: [&str; 4] = [FLUX_PRUNE, TIMONI_PRUNE, HELM_POLICY, ARGO_OPTIONS];
/// These keys of Flux count for an instance that builds as a Kustomization does.
pub(super) const FLUX_MARKS: [&str; 4] = [
    "kustomize.toolkit.fluxcd.io/decrypt",
    "kustomize.toolkit.fluxcd.io/force",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "kustomize.toolkit.fluxcd.io/ssa",
];
const TIMONI_FORCE: &str = "action.timoni.sh/force";
const TIMONI_ONE_OFF: &str = "action.timoni.sh/one-off";
const TIMONI_WAIT: &str = "action.timoni.sh/wait";
/// These keys of Timoni count for an instance that builds a Timoni module.
pub const TIMONI_MARKS: [&str; 3] = [TIMONI_FORCE, TIMONI_ONE_OFF, TIMONI_WAIT];
/// These keys change when or how their tool applies an object, and never count here.
const FOREIGN_MARKS: [&str; 3] =
    ["argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave", "helm.sh/hook"];

/// A per-object setting, given as a label or an annotation.
#[derive(Clone, Copy, Debug)]
pub enum ObjectDirective {
    /// `prune: disabled`, or another tool's mark to that effect. The object is never deleted.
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
    /// Timoni's `wait: disabled`. Neither `spec.wait` nor a higher wave waits for the object.
    WaitDisabled,
}

/// Says which other tools' keys count as ours do. Those that keep an object from deletion always do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub flux: bool,
    pub timoni: bool,
}

impl Marks {
    pub const WITH_FLUX: Self = Self { flux: true, timoni: false };

    /// Returns the object's keys that ask another tool for something that we will not do.
    pub fn ignored_on(self, object: &Value) -> impl Iterator<Item = &'static str> {
        let of_flux = FLUX_MARKS.into_iter().filter(move |_| !self.flux);
        let of_timoni = TIMONI_MARKS.into_iter().filter(move |_| !self.timoni);
        of_flux
            .chain(of_timoni)
            .chain(FOREIGN_MARKS)
            .filter(|key| values(object, key).next().is_some())
    }
}

impl ObjectDirective {
    pub fn is_set_on(self, object: &Value, marks: Marks) -> bool {
        let has = |key: &str, wanted: &str| {
            let has = |group: &str| has_value(object, &format!("{group}/{key}"), wanted);
            has(GROUP) || (marks.flux && has(FLUX_GROUP))
        };
        let has_timonis = |key, wanted| marks.timoni && has_value(object, key, wanted);
        match self {
            Self::PruneDisabled => has("prune", "disabled") || is_kept_by_another_tool(object),
            Self::Ignored => has("reconcile", "disabled") || has("ssa", "Ignore"),
            Self::IfNotPresent => {
                has("ssa", "IfNotPresent") || has_timonis(TIMONI_ONE_OFF, "enabled")
            }
            Self::Merge => has("ssa", "Merge"),
            Self::Force => has("force", "enabled") || has_timonis(TIMONI_FORCE, "enabled"),
            Self::DecryptDisabled => has("decrypt", "disabled"),
            Self::WaitDisabled => has_timonis(TIMONI_WAIT, "disabled"),
        }
    }
}

/// Whether the object turns `spec.postBuild` off for itself. As in Flux, the case matters here.
pub fn skips_substitution(object: &Value) -> bool {
    let is_disabled =
        |group| values(object, &format!("{group}/substitute")).any(|it| it == "disabled");
    [GROUP, FLUX_GROUP].into_iter().any(is_disabled)
}

/// Returns a key of ours that keeps the object from some change, if it lacks Flux's key to match.
pub fn unknown_to_flux(object: &Value) -> Option<String> {
    ["decrypt", "prune", "reconcile", "ssa", "substitute"].into_iter().find_map(|name| {
        let key = format!("{GROUP}/{name}");
        let is_unmatched = |value: &str| {
            !is_one_of(value, &["enabled"])
                && !has_value(object, &format!("{FLUX_GROUP}/{name}"), value)
        };
        let is_unknown = values(object, &key).any(is_unmatched);
        is_unknown.then_some(key)
    })
}

/// Whether a live object must outlast a prune, also that of its Namespace or CRD. No build has
/// checked a key that was set by hand, so one with a misspelt value protects too.
pub fn is_protected(live: &Value) -> bool {
    let is_not_enabled =
        |key| values(live, &format!("{GROUP}/{key}")).any(|value| !is_one_of(value, &["enabled"]));
    ObjectDirective::PruneDisabled.is_set_on(live, Marks::WITH_FLUX)
        || ObjectDirective::Ignored.is_set_on(live, Marks::WITH_FLUX)
        || ["prune", "reconcile"].into_iter().any(is_not_enabled)
}

/// Whoever has marked an object for the tool that applied it before still wants it kept. Argo CD's
/// `confirm` asks for a consent that we cannot get, and so keeps the object too.
fn is_kept_by_another_tool(object: &Value) -> bool {
    let keeps = |option: &str| {
        option.split_once('=').is_some_and(|(name, value)| {
            is_one_of(name, &["Prune", "Delete"]) && is_one_of(value, &["false", "confirm"])
        })
    };
    has_value(object, FLUX_PRUNE, "disabled")
        || has_value(object, TIMONI_PRUNE, "disabled")
        || has_value(object, HELM_POLICY, "keep")
        || values(object, ARGO_OPTIONS).any(|all| all.split(',').any(keeps))
}

fn has_value(object: &Value, key: &str, wanted: &str) -> bool {
    values(object, key).any(|value| is_one_of(value, &[wanted]))
}

fn values<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a str> {
    ["labels", "annotations"]
        .into_iter()
        .filter_map(move |map| object["metadata"][map][key].as_str())
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.trim().eq_ignore_ascii_case(word))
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
        assert!(ObjectDirective::PruneDisabled.is_set_on(&label, Marks::default()));
        assert!(ObjectDirective::Ignored.is_set_on(&annotation, Marks::default()));
        assert!(!ObjectDirective::Ignored.is_set_on(&label, Marks::default()));
    }

    #[test]
    fn another_tools_mark_that_protects_disables_pruning() {
        const ARGO: &str = "argocd.argoproj.io/sync-options";
        for (key, value, expected) in [
            ("kustomize.toolkit.fluxcd.io/prune", "disabled", true),
            ("kustomize.toolkit.fluxcd.io/prune", "enabled", false),
            ("kustomize.toolkit.fluxcd.io/reconcile", "disabled", true),
            ("kustomize.toolkit.fluxcd.io/ssa", "Ignore", true),
            ("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent", false),
            ("action.timoni.sh/prune", "Disabled", true),
            ("helm.sh/resource-policy", " Keep\n", true),
            ("helm.sh/resource-policy", "delete", false),
            (ARGO, "Prune=false", true),
            (ARGO, "ServerSideApply=true, Prune=false,Validate=false", true),
            (ARGO, "Prune=confirm", true),
            (ARGO, "Delete=false", true),
            (ARGO, "Delete=confirm", true),
            (ARGO, "Prune=true,PruneLast=false,Validate=false", false),
            ("example.com/prune", "disabled", false),
        ] {
            for map in ["labels", "annotations"] {
                let object = json!({"metadata": {map: {key: value}}});
                assert_eq!(is_protected(&object), expected, "{object}");
            }
        }
    }
}
