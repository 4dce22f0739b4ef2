//! Which policies select a build, and which of its objects each one then checks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Policy, SchemaState};
use crate::object::{Labels, Manifest, ObjectId, labels};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The namespaces that a build touches.
pub struct TargetNamespaces {
    /// The instance itself is in this one.
    home: String,
    /// These are sorted by name. Most builds have one, for which a map would take ten times as much.
    declared: Box<[(String, Declared)]>,
}

/// Whether the build declares a namespace itself.
#[derive(Default)]
enum Declared {
    #[default]
    No,
    With(Labels),
    /// Its manifest is not at hand, so any policy may select it.
    WithAnyLabels,
}

/// A policy that selects some or all of a build.
#[derive(Clone)]
pub struct MatchedPolicy {
    pub policy: Arc<Policy>,
    reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
enum Reach {
    /// The policy selects the instance's own namespace, and so every object wherever it goes.
    WholeBuild,
    Namespaces(BTreeSet<String>),
}

impl MatchedPolicy {
    pub fn everywhere(policy: &Arc<Policy>) -> Self {
        Self { policy: Arc::clone(policy), reach: Reach::WholeBuild }
    }

    /// Returns all that decides what it finds in a build. That stays the same over a restart.
    pub fn identity(&self) -> Value {
        let Policy { name, spec, schema } = &*self.policy;
        let key =
            if let SchemaState::Loaded(it) = schema { Some(it.key.to_string()) } else { None };
        json!([name, spec, key, self.reach])
    }

    pub fn checks(&self, id: &ObjectId) -> bool {
        let reaches = match &self.reach {
            Reach::WholeBuild => true,
            Reach::Namespaces(names) => names.contains(namespace_of(id)),
        };
        reaches && self.policy.spec.covers(&id.kind)
    }
}

/// A policy that is changed or loaded anew is another allocation.
impl PartialEq for MatchedPolicy {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy) && self.reach == other.reach
    }
}

impl TargetNamespaces {
    pub fn new(home: &str, manifests: &[Manifest]) -> Self {
        let with_labels = |it: &Manifest| Declared::With(labels(it.value()));
        Self::of(home, manifests, Manifest::id, with_labels)
    }

    /// Returns the namespaces of a build of which only the ids are known. They are selected by every
    /// policy that selects the build itself, and perhaps by more.
    pub fn of_ids<'a>(home: &str, ids: impl IntoIterator<Item = &'a ObjectId>) -> Self {
        Self::of(home, ids, |id| id, |_| Declared::WithAnyLabels)
    }

    fn of<'a, T: 'a>(
        home: &str,
        objects: impl IntoIterator<Item = &'a T>,
        id_of: impl Fn(&T) -> &ObjectId,
        declaration: impl Fn(&T) -> Declared,
    ) -> Self {
        let mut declared = BTreeMap::from([(home.to_owned(), Declared::No)]);
        for object in objects {
            let id = id_of(object);
            let name = namespace_of(id);
            if id.kind.is_namespace() {
                declared.insert(name.to_owned(), declaration(object));
            } else if !name.is_empty() {
                declared.entry(name.to_owned()).or_default();
            }
        }
        Self { home: home.to_owned(), declared: declared.into_iter().collect() }
    }

    pub fn home(&self) -> &str {
        &self.home
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.declared.iter().map(|(name, _)| name)
    }

    /// `live` returns the labels of a namespace that exists.
    pub fn select<'a>(
        &self,
        policies: impl IntoIterator<Item = &'a Arc<Policy>>,
        live: impl Fn(&str) -> Option<Labels>,
    ) -> Vec<MatchedPolicy> {
        let matched = policies.into_iter().filter_map(|policy| {
            let mut selected = BTreeSet::new();
            for (name, declared) in &self.declared {
                let selects = |declared| {
                    let states = label_states(name, live(name), declared);
                    states.iter().any(|labels| policy.spec.selects(labels))
                };
                let is_selected = match declared {
                    Declared::No => selects(None),
                    Declared::With(labels) => selects(Some(labels)),
                    Declared::WithAnyLabels => true,
                };
                if is_selected {
                    selected.insert(name.clone());
                }
            }
            let reach = match selected {
                selected if selected.is_empty() => return None,
                selected if selected.contains(&self.home) => Reach::WholeBuild,
                selected => Reach::Namespaces(selected),
            };
            Some(MatchedPolicy { policy: Arc::clone(policy), reach })
        });
        matched.collect()
    }
}

/// Returns the labels that a namespace has, and those that it may have after the apply. Without the
/// latter, the objects of a new namespace would be applied before its policy held.
fn label_states(name: &str, live: Option<Labels>, declared: Option<&Labels>) -> Vec<Labels> {
    let mut states = match (live, declared.cloned()) {
        (live, None) => vec![live.unwrap_or_default()],
        (None, Some(declared)) => vec![declared],
        // The apply keeps the labels that others have set, and removes our own earlier ones.
        (Some(live), Some(declared)) => {
            let merged = live.clone().into_iter().chain(declared.clone()).collect();
            vec![live, merged, declared]
        }
    };
    for labels in &mut states {
        labels.insert(NAME_LABEL.to_owned(), name.to_owned());
    }
    states
}

/// A Namespace counts as being in itself.
pub(super) fn namespace_of(id: &ObjectId) -> &str {
    if id.kind.is_namespace() { &id.name } else { &id.namespace }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::PolicySpec,
        fixtures::{config_map, manifest, namespace},
        policy::SchemaState,
    };

    #[test]
    fn a_namespace_is_selected_by_the_labels_that_it_has_or_is_about_to_get() {
        let selector = serde_json::from_value(json!({"matchLabels": {"tier": "prod"}})).unwrap();
        let spec = PolicySpec { namespace_selector: Some(selector), ..PolicySpec::default() };
        let policy = Arc::new(Policy { name: "prod".into(), spec, schema: SchemaState::Loading });
        let only_apps = || Some(Reach::Namespaces(["apps".to_owned()].into()));
        // The columns are the namespace that is labelled prod now, and what the build declares of `apps`.
        for (labelled, declared_tier, expected) in [
            ("elsewhere", None, None),
            ("home", None, Some(Reach::WholeBuild)),
            ("apps", None, only_apps()),
            ("elsewhere", Some("prod"), only_apps()),
            ("elsewhere", Some("dev"), None),
            ("apps", Some("dev"), only_apps()),
        ] {
            let mut manifests = vec![manifest(&config_map("apps", "a"), &json!({}))];
            manifests.extend(declared_tier.map(|tier| {
                manifest(&namespace("apps"), &json!({"metadata": {"labels": {"tier": tier}}}))
            }));
            let live =
                |name: &str| (name == labelled).then(|| [("tier".into(), "prod".into())].into());
            let matched = TargetNamespaces::new("home", &manifests).select([&policy], live).pop();
            assert_eq!(
                matched.map(|matched| matched.reach),
                expected,
                "{labelled} {declared_tier:?}"
            );
        }
    }
}
