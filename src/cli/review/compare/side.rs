//! The objects of one side of a comparison, by identity.

use std::collections::BTreeMap;

use crate::{
    cli::review::{
        InstanceId, Repository, clusters::ClusterName, declaration::Declaration, repository::placed,
    },
    object::ObjectId,
};

pub struct Side<'a> {
    pub repository: &'a Repository,
    declared: BTreeMap<ObjectId, Vec<Declared<'a>>>,
    by_instance: BTreeMap<&'a InstanceId, Vec<ObjectId>>,
}

/// An object as one instance or Kustomization declares it.
pub struct Declared<'a> {
    pub instance: &'a InstanceId,
    pub target: ClusterName,
    pub declaration: &'a Declaration,
}

impl<'a> Side<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        let schemas = repository.schemas(&[]);
        let mut side = Self { repository, declared: BTreeMap::new(), by_instance: BTreeMap::new() };
        for (instance, target, built) in repository.all_builds() {
            for declaration in &built.objects {
                let id = placed(&declaration.id, &schemas[&target]);
                side.by_instance.entry(instance).or_default().push(id.clone());
                let declared = Declared { instance, target: target.clone(), declaration };
                side.declared.entry(id).or_default().push(declared);
            }
        }
        side
    }

    pub fn of(&self, instance: &InstanceId) -> impl Iterator<Item = (&ObjectId, &Declared<'a>)> {
        let ids = self.by_instance.get(instance).into_iter().flatten();
        ids.filter_map(move |id| Some((id, self.get(instance, id)?)))
    }

    pub fn get(&self, instance: &InstanceId, id: &ObjectId) -> Option<&Declared<'a>> {
        self.declared.get(id)?.iter().find(|declared| declared.instance == instance)
    }

    /// Returns each instance's form of an object in a cluster.
    pub fn find(&self, id: &ObjectId, target: &ClusterName) -> impl Iterator<Item = &Declared<'a>> {
        self.declared.get(id).into_iter().flatten().filter(move |it| it.target == *target)
    }

    pub fn in_cluster(
        &self,
        target: &ClusterName,
    ) -> impl Iterator<Item = (&ObjectId, &Declared<'a>)> {
        let all = self.declared.iter().flat_map(|(id, all)| all.iter().map(move |it| (id, it)));
        all.filter(move |(_, declared)| declared.target == *target)
    }
}
