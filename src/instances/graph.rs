//! The graph that `spec.dependsOn` makes of the instances, which may have cycles.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{Instance, InstanceStore};
use crate::object::NamespacedName;

/// Each name has the names that its edges lead to.
type Edges<'a> = HashMap<&'a NamespacedName, Vec<&'a NamespacedName>>;

/// Returns the instances by which this one depends on itself, if it does.
pub fn dependency_cycle(
    store: &InstanceStore,
    name: &NamespacedName,
) -> Option<Vec<NamespacedName>> {
    shortest_cycle(name, |name| {
        store.get(name).map(|instance| dependencies_of(store, &instance)).unwrap_or_default()
    })
}

fn dependencies_of(store: &InstanceStore, instance: &Instance) -> Vec<NamespacedName> {
    instance.dependencies().flat_map(|it| store.names_in(&it, &instance.name)).collect()
}

/// Returns the shortest chain of dependencies that leads from `start` back to it.
pub fn shortest_cycle(
    start: &NamespacedName,
    dependencies_of: impl Fn(&NamespacedName) -> Vec<NamespacedName>,
) -> Option<Vec<NamespacedName>> {
    let mut reached_from = HashMap::<NamespacedName, NamespacedName>::new();
    let mut queue = VecDeque::from([start.clone()]);
    while let Some(name) = queue.pop_front() {
        for next in dependencies_of(&name) {
            if next == *start {
                let back = std::iter::successors(Some(&name), |name| reached_from.get(name));
                let mut cycle: Vec<_> = back.cloned().collect();
                cycle.reverse();
                return Some(cycle);
            }
            if !reached_from.contains_key(&next) {
                reached_from.insert(next.clone(), name.clone());
                queue.push_back(next);
            }
        }
    }
    None
}

/// The order around one instance, among those that are deleted together with it. Instances that
/// depend on each other count as one, so none of them waits for another.
pub struct DeletionOrder {
    /// These go before it.
    pub dependants: BTreeSet<NamespacedName>,
    /// These wait for it.
    pub dependencies: BTreeSet<NamespacedName>,
}

impl DeletionOrder {
    pub fn of(store: &InstanceStore, own: &NamespacedName) -> Self {
        let instances = store.with_instances(|all| {
            all.siblings.dependants.iter().filter_map(|name| all.get(name)).collect::<Vec<_>>()
        });
        let edges = instances.iter().flat_map(|instance| {
            let dependencies = dependencies_of(store, instance).into_iter();
            dependencies.map(|dependency| (instance.name.clone(), dependency))
        });
        Self::among(&edges.collect::<Vec<_>>(), own)
    }

    /// Each edge leads from a dependant to its dependency.
    fn among(edges: &[(NamespacedName, NamespacedName)], own: &NamespacedName) -> Self {
        let (mut dependencies, mut dependants) = (Edges::new(), Edges::new());
        for (dependant, dependency) in edges {
            dependencies.entry(dependant).or_default().push(dependency);
            dependants.entry(dependency).or_default().push(dependant);
        }
        let with_its_cycles =
            |name| &reachable(&dependencies, name) & &reachable(&dependants, name);
        let ours = with_its_cycles(own);
        let [dependants, dependencies] = [&dependants, &dependencies].map(|edges| {
            let direct = ours.iter().filter_map(|name| edges.get(name)).flatten().copied();
            direct.filter(|name| !ours.contains(name)).flat_map(with_its_cycles).cloned().collect()
        });
        Self { dependants, dependencies }
    }
}

/// The result includes `start`.
fn reachable<'a>(edges: &Edges<'a>, start: &'a NamespacedName) -> BTreeSet<&'a NamespacedName> {
    let mut reached = BTreeSet::new();
    let mut left = vec![start];
    while let Some(name) = left.pop() {
        if reached.insert(name) {
            left.extend(edges.get(name).into_iter().flatten());
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::name;

    fn parse(edges: &str) -> Vec<(NamespacedName, NamespacedName)> {
        let edges = edges.split(' ').filter_map(|edge| edge.split_once('>'));
        edges.map(|(from, to)| (name(from), name(to))).collect()
    }

    #[test]
    fn only_a_cycle_through_the_instance_itself_is_found_and_the_shortest_one() {
        for (edges, expected) in [
            ("a>b b>c", None),
            ("a>a", Some("a")),
            ("a>b b>c c>a", Some("a b c")),
            ("a>b b>c c>a a>d d>a", Some("a d")),
            ("a>b b>c c>b", None),
        ] {
            let dependencies_of = |of: &NamespacedName| {
                parse(edges).into_iter().filter(|(from, _)| from == of).map(|(_, to)| to).collect()
            };
            let expected = expected.map(|names| names.split(' ').map(name).collect());
            assert_eq!(shortest_cycle(&name("a"), dependencies_of), expected, "{edges}");
        }
    }

    #[test]
    fn a_cycle_counts_as_one_dependant_and_as_one_dependency() {
        for (edges, expected) in [
            ("a>b", ""),
            ("c>b b>a d>a", "b d"),
            ("a>a", ""),
            ("a>b b>a a>c c>a c>d d>c", ""),
            ("a>b b>a c>b", "c"),
            ("b>c c>d d>b d>a e>b", "b c d"),
        ] {
            let expected: BTreeSet<_> = expected.split_whitespace().map(name).collect();
            let order = |edges: &[_]| DeletionOrder::among(edges, &name("a"));
            assert_eq!(order(&parse(edges)).dependants, expected, "{edges}");
            let reversed: Vec<_> = parse(edges).into_iter().map(|(from, to)| (to, from)).collect();
            assert_eq!(order(&reversed).dependencies, expected, "{edges}, reversed");
        }
    }

    #[test]
    fn in_any_graph_some_instance_can_go_next() {
        let names = ["a", "b", "c", "d", "e", "f"].map(name);
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut any = || random.choice(&names).unwrap().clone();
            let edges: Vec<_> = (0..seed % 14).map(|_| (any(), any())).collect();
            let mut left = BTreeSet::from(names.clone());
            while !left.is_empty() {
                let next = left
                    .iter()
                    .find(|it| DeletionOrder::among(&edges, it).dependants.is_disjoint(&left));
                assert!(next.cloned().is_some_and(|next| left.remove(&next)), "seed {seed}");
            }
        }
    }
}
