//! Stands in for the clusters when a build or a policy refers to an object by name.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    clusters::{ClusterName, InstanceId},
    declaration::Declaration,
};
use crate::{
    api::Spec,
    cli::input::REFERRED_TO,
    lookup::Query,
    object::{GROUP, ObjectId},
};

/// Says how sure it is that a cluster has the object in this form. A later one is surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// It lies in the repository, perhaps as the base of an overlay.
    Found,
    Built,
    /// A flag names it.
    Given,
}

#[derive(Clone)]
pub struct Entry {
    pub declaration: Arc<Declaration>,
    pub cluster: ClusterName,
    pub provenance: Provenance,
}

/// It holds the entries by kind and name.
#[derive(Clone, Default)]
pub struct Catalog(HashMap<(String, String), Vec<Entry>>);

impl Catalog {
    pub fn add(&mut self, entry: Entry) {
        let ObjectId { kind, name, .. } = &entry.declaration.id;
        if entry.provenance != Provenance::Built
            || REFERRED_TO.contains(&&*kind.kind)
            || kind.group == GROUP
        {
            self.0.entry((kind.kind.clone(), name.clone())).or_default().push(entry);
        }
    }

    /// A file that some build takes reaches the clusters through that build, and in no other way.
    pub fn forget_taken_files(&mut self) {
        let built = self.0.values().flatten().filter(|it| it.provenance == Provenance::Built);
        let taken: BTreeSet<_> = built.filter_map(|it| it.declaration.canonical_place()).collect();
        for entries in self.0.values_mut() {
            entries.retain(|Entry { declaration, provenance, .. }| {
                *provenance != Provenance::Found
                    || declaration.canonical_place().is_none_or(|place| !taken.contains(&place))
            });
        }
    }

    /// Finds the object that an instance of the cluster would see. Of several that are equally sure,
    /// it takes the one nearest to the instance's own file, and then the last.
    pub fn find(
        &self,
        id: &ObjectId,
        cluster: &ClusterName,
        near: Option<&Declaration>,
    ) -> Option<&Arc<Declaration>> {
        let entries = self.0.get(&(id.kind.kind.clone(), id.name.clone()))?;
        let matching = entries.iter().filter(|entry| {
            let ObjectId { kind, namespace, .. } = &entry.declaration.id;
            // People leave out the apiVersion of what they give as data.
            (kind.group == id.kind.group || kind.group.is_empty())
                && (namespace.is_empty() || id.namespace.is_empty() || *namespace == id.namespace)
                && (entry.provenance == Provenance::Given || entry.cluster.may_be(cluster))
        });
        let best = matching.max_by_key(|entry| {
            let is_given = entry.provenance == Provenance::Given;
            let nearness = near.filter(|_| !is_given).map(|it| nearness(it, &entry.declaration));
            (is_given, entry.cluster == *cluster, entry.provenance, nearness)
        });
        best.map(|entry| &entry.declaration)
    }

    /// Returns the ConfigMaps and Secrets that the instance's build reads, as far as they are known.
    pub fn references(
        &self,
        id: &InstanceId,
        spec: &Spec,
        near: Option<&Declaration>,
    ) -> Vec<Arc<Declaration>> {
        let decryption = spec.decryption.as_ref().and_then(|it| it.secret_ref.as_ref());
        let registry = spec.registry.as_ref().and_then(|it| it.secret_ref.as_ref());
        let ids = spec.references().into_iter().map(|(kind, it)| kind.id(&id.name.namespace, it));
        let found = ids.filter_map(|wanted| self.find(&wanted, &id.cluster, near));
        // The user's own credentials stand in for those that cannot be read.
        let is_credential = |it: &Declaration| {
            it.id.kind.is_secret()
                && decryption.iter().chain(&registry).any(|own| own.name == it.id.name)
        };
        found.filter(|it| !(it.is_encrypted() && is_credential(it))).cloned().collect()
    }

    /// Returns the objects that the instance's lookups find. Of a whole repository, only the kinds
    /// count that look in a file as they do in a cluster. The others need `--data`.
    pub fn looked_up(
        &self,
        id: &InstanceId,
        spec: &Spec,
        near: Option<&Declaration>,
        is_all: bool,
    ) -> Vec<Arc<Declaration>> {
        let mut found = Vec::new();
        for query in Query::all(spec, &id.name.namespace).unwrap_or_default() {
            let is_plain =
                matches!(query.id.kind.pair(), ("", "ConfigMap" | "Secret" | "Namespace"));
            let entries = self.of_kind(&query.id.kind.kind);
            let entries =
                entries.filter(|it| is_plain || !is_all || it.provenance == Provenance::Given);
            let names: BTreeSet<_> = entries.map(|entry| &entry.declaration.id.name).collect();
            let cluster = if query.is_remote { id.target(spec) } else { id.cluster.clone() };
            let candidates = names.into_iter().filter_map(|name| {
                self.find(&ObjectId { name: name.clone(), ..query.id.clone() }, &cluster, near)
            });
            // One that the selector passes over still takes the place of the live one.
            let counts = |it: &&Arc<Declaration>| {
                query.matches(&it.object) || (query.looks_at(&it.object) && !it.is_encrypted())
            };
            found.extend(candidates.filter(counts).cloned());
        }
        found
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Entry> {
        let named = self.0.iter().filter(move |((own, _), _)| own == kind);
        named.flat_map(|(_, entries)| entries)
    }
}

/// Counts the folders that the files of both have in common.
fn nearness(one: &Declaration, other: &Declaration) -> usize {
    let (Some(one), Some(other)) = (one.place(), other.place()) else { return 0 };
    one.file.iter().zip(&other.file).take_while(|(one, other)| one == other).count()
}
