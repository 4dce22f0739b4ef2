//! The graph of sources, declared instances and `dependsOn`. A revision flows along its edges.

pub mod layout;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::state::{State, deployed_revision};
use crate::{
    api::InstanceSelection,
    instances::{Instance, ancestors},
    object::{NamespacedName, ObjectId},
};

/// More instances than this share one node, if nothing in the graph tells them apart.
const MOST_ALIKE: usize = 12;

pub type Instances = BTreeMap<NamespacedName, Arc<Instance>>;

pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge>,
}

pub enum Node<'a> {
    Source(ObjectId),
    /// There is at least one.
    Instances(Vec<&'a Instance>),
    /// A dependency that is of another kind, does not exist, or may not be listed.
    Other(ObjectId),
}

/// Its ends are indexes of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Relation {
    Source,
    Parent,
    Dependency,
}

/// The order is that of the nodes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upstream<'a> {
    Source(ObjectId),
    Instance(&'a NamespacedName),
    Other(ObjectId),
}

/// Returns the instance that declares this one.
pub fn parent<'a>(instance: &Instance, all: &'a Instances) -> Option<&'a NamespacedName> {
    let parent = ancestors(instance, |name| all.get(name).cloned()).next()?;
    all.get_key_value(&parent.name).map(|(name, _)| name)
}

/// Returns what the instance's `dependsOn` stands for. An entry that finds no instance stands for itself.
pub fn dependencies<'a>(instance: &Instance, all: &'a Instances) -> Vec<Upstream<'a>> {
    let namespace = &instance.name.namespace;
    let of_entry = instance.spec.depends_on.iter().flat_map(|entry| {
        let found: Vec<_> = match entry.instances(namespace) {
            Some(InstanceSelection::Named(name)) => all.get_key_value(&name).into_iter().collect(),
            Some(selection) => all
                .iter()
                .filter(|(name, it)| it.is_in(&selection) && **name != instance.name)
                .collect(),
            None => Vec::new(),
        };
        let other = found.is_empty().then(|| Upstream::Other(entry.id(namespace)));
        found.into_iter().map(|(name, _)| Upstream::Instance(name)).chain(other)
    });
    of_entry.collect()
}

/// The source is left out if its revision comes by way of another instance, which spares most lines.
fn upstream<'a>(instance: &Instance, all: &'a Instances) -> Vec<(Upstream<'a>, Relation)> {
    let parent = parent(instance, all).map(|name| (Upstream::Instance(name), Relation::Parent));
    let dependencies = dependencies(instance, all).into_iter().map(|it| (it, Relation::Dependency));
    let mut found: Vec<_> = parent.into_iter().chain(dependencies).collect();
    let source = instance.source();
    let has_source = |name| all.get(name).is_some_and(|it| it.source() == source);
    if !found.iter().any(|(it, _)| matches!(it, Upstream::Instance(name) if has_source(*name))) {
        found.push((Upstream::Source(source), Relation::Source));
    }
    found
}

impl<'a> Graph<'a> {
    /// Returns the graph of the chosen instances, and of all that leads to them.
    pub fn of(chosen: &[&'a Instance], all: &'a Instances) -> Self {
        let mut found = BTreeMap::new();
        let mut queue: Vec<_> = chosen.iter().map(|it| Upstream::Instance(&it.name)).collect();
        while let Some(next) = queue.pop() {
            if found.contains_key(&next) {
                continue;
            }
            let before = match next {
                Upstream::Instance(name) => upstream(&all[name], all),
                _ => Vec::new(),
            };
            queue.extend(before.iter().map(|(it, _)| it.clone()));
            found.insert(next, before);
        }
        let index: BTreeMap<_, _> = found.keys().zip(0..).collect();
        let edges = found.values().enumerate().flat_map(|(to, before)| {
            let index = &index;
            before.iter().map(move |(from, relation)| Edge {
                from: index[from],
                to,
                relation: *relation,
            })
        });
        let nodes = found.keys().map(|key| match key {
            Upstream::Source(id) => Node::Source(id.clone()),
            Upstream::Instance(name) => Node::Instances(vec![&all[*name]]),
            Upstream::Other(id) => Node::Other(id.clone()),
        });
        Self { nodes: nodes.collect(), edges: edges.collect() }.folded()
    }

    /// Gives many instances one node if they have the same edges, state, source and revision.
    fn folded(self) -> Self {
        let mut neighbours = vec![[Vec::new(), Vec::new()]; self.nodes.len()];
        for Edge { from, to, relation } in &self.edges {
            neighbours[*to][0].push((*from, *relation));
            neighbours[*from][1].push((*to, *relation));
        }
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (index, node) in self.nodes.iter().enumerate() {
            if let Node::Instances(instances) = node {
                let it = instances[0];
                let key = (&neighbours[index], State::of(it), it.source(), deployed_revision(it));
                alike.entry(key).or_default().push(index);
            }
        }
        let groups = alike.values().filter(|group| group.len() > MOST_ALIKE);
        let first_of: BTreeMap<_, _> =
            groups.flat_map(|group| group[1..].iter().map(|it| (*it, group[0]))).collect();

        let (mut nodes, mut new_index) = (Vec::new(), Vec::new());
        for (index, node) in self.nodes.into_iter().enumerate() {
            let place = first_of.get(&index).map_or(nodes.len(), |first| new_index[*first]);
            new_index.push(place);
            match (nodes.get_mut(place), node) {
                (Some(Node::Instances(group)), Node::Instances(more)) => group.extend(more),
                (_, node) => nodes.push(node),
            }
        }
        let moved = |it: &Edge| Edge { from: new_index[it.from], to: new_index[it.to], ..*it };
        let edges: BTreeSet<_> = self.edges.iter().map(moved).collect();
        Self { nodes, edges: edges.into_iter().collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        cli::ui::state::tests::instance,
        object::{OWNER_NAME, OWNER_NAMESPACE},
    };

    fn fleet(instances: impl IntoIterator<Item = Instance>) -> Instances {
        instances.into_iter().map(|it| (it.name.clone(), Arc::new(it))).collect()
    }

    fn depending(name: &str, on: &Value) -> Instance {
        instance(name, "Ready=True", &json!({"spec": {"dependsOn": on}}))
    }

    /// Describes the edges of the instances whose names start like this.
    fn edges(all: &Instances, chosen: &str) -> Vec<String> {
        let chosen = all.values().filter(|it| it.name.name.starts_with(chosen));
        let graph = Graph::of(&chosen.map(Arc::as_ref).collect::<Vec<_>>(), all);
        let name = |index: usize| match &graph.nodes[index] {
            Node::Source(id) | Node::Other(id) => id.to_string(),
            Node::Instances(all) if all.len() > 1 => all.len().to_string(),
            Node::Instances(one) => one[0].name.name.clone(),
        };
        let describe =
            |it: &Edge| format!("{} {} {}", name(it.from), it.relation.as_ref(), name(it.to));
        graph.edges.iter().map(describe).collect()
    }

    #[test]
    fn the_graph_holds_all_that_leads_to_the_chosen_instances() {
        let entry = json!({"id": "apps_child_cue.contrib.flux.io_CueInstance", "v": "v1alpha1"});
        let child = json!({
            "metadata": {"labels": {OWNER_NAME: "top", OWNER_NAMESPACE: "apps", "stage": "canary"}},
            "spec": {"sourceRef": {"name": "b"}},
        });
        let on = json!([{"selector": {"matchLabels": {"stage": "canary"}}}, {"name": "gone"}]);
        let all = fleet([
            instance("top", "", &json!({"status": {"inventory": {"entries": [entry]}}})),
            instance("child", "", &child),
            depending("web", &on),
            depending("unrelated", &json!([{"name": "top"}])),
        ]);
        let expected = [
            "Bucket/apps/a source top",
            "Bucket/apps/a source web",
            "Bucket/apps/b source child",
            "child dependency web",
            "top parent child",
            "CueInstance/apps/gone dependency web",
        ];
        assert_eq!(edges(&all, "web"), expected);
    }

    #[test]
    fn a_cycle_is_followed_once() {
        let all = fleet([
            depending("a", &json!([{"name": "b"}])),
            depending("b", &json!([{"name": "a"}])),
        ]);
        assert_eq!(edges(&all, "a"), ["a dependency b", "b dependency a"]);
    }

    #[test]
    fn many_that_are_alike_share_a_node_and_the_one_in_trouble_does_not() {
        let on = json!([{"name": "db"}]);
        let many = (0..500).map(|index| depending(&format!("app-{index}"), &on));
        let failing =
            instance("app-x", "Ready=False/BuildFailed", &json!({"spec": {"dependsOn": on}}));
        let all = fleet(many.chain([failing, depending("db", &json!([]))]));
        assert_eq!(
            edges(&all, ""),
            ["Bucket/apps/a source db", "db dependency 500", "db dependency app-x"]
        );
    }
}
