//! Which policies select a build.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Policy;
use crate::object::{Labels, Manifest, ObjectId};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The namespaces that a build touches, each with the labels that the build itself gives it.
pub struct TargetNamespaces {
    home: String,
    namespaces: BTreeMap<String, Option<Labels>>,
}

/// A policy that judges some of a build.
#[derive(Clone)]
pub struct MatchedPolicy {
    pub policy: Arc<Policy>,
    /// `None` for every object.
    pub(super) namespaces: Option<BTreeSet<String>>,
}

impl MatchedPolicy {
    pub fn everywhere(policy: &Arc<Policy>) -> Self {
        Self { policy: Arc::clone(policy), namespaces: None }
    }
}

impl PartialEq for MatchedPolicy {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy) && self.namespaces == other.namespaces
    }
}

/// A Namespace counts as being in itself.
pub(super) fn namespace_of(id: &ObjectId) -> &str {
    if id.kind.is_namespace() { &id.name } else { &id.namespace }
}

impl TargetNamespaces {
    pub fn new<'a>(home: &str, manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let mut namespaces = BTreeMap::from([(home.to_owned(), None)]);
        for manifest in manifests.filter(|manifest| !namespace_of(manifest.id()).is_empty()) {
            let declared = namespaces.entry(namespace_of(manifest.id()).to_owned()).or_default();
            if manifest.id().kind.is_namespace() {
                let labels =
                    manifest.value()["metadata"]["labels"].as_object().into_iter().flatten();
                *declared = Some(
                    labels
                        .map(|(key, value)| {
                            (key.clone(), value.as_str().unwrap_or_default().to_owned())
                        })
                        .collect(),
                );
            }
        }
        Self { home: home.to_owned(), namespaces }
    }

    pub fn home(&self) -> &str {
        &self.home
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.keys()
    }

    /// A namespace is selected by the labels that it has, and also by those that it is about to
    /// get. Otherwise the objects of a new namespace would be applied before its policy held.
    pub fn select(
        &self,
        policies: &[Arc<Policy>],
        live: impl Fn(&str) -> Option<Labels>,
    ) -> Vec<MatchedPolicy> {
        let select = |policy: &Arc<Policy>| {
            let is_selected = |(name, declared): &(&String, &Option<Labels>)| {
                let named = |mut labels: Labels| {
                    labels.insert(NAME_LABEL.to_owned(), (*name).clone());
                    labels
                };
                let now = live(name);
                let soon = (*declared).clone().map(|declared| {
                    now.clone().unwrap_or_default().into_iter().chain(declared).collect()
                });
                let states = [now.or(soon.is_none().then(Labels::new)), soon, (*declared).clone()];
                states.into_iter().flatten().any(|labels| policy.spec.selects(&named(labels)))
            };
            let namespaces: BTreeSet<_> =
                self.namespaces.iter().filter(is_selected).map(|(name, _)| name.clone()).collect();
            (!namespaces.is_empty()).then(|| MatchedPolicy {
                policy: Arc::clone(policy),
                namespaces: Some(namespaces).filter(|some| !some.contains(&self.home)),
            })
        };
        policies.iter().filter_map(select).collect()
    }
}
