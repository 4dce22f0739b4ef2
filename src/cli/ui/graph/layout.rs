//! Places the nodes of a graph on a grid, so that edges lead from left to right.
//!
//! A node stands one column to the right of the last of those before it, and in the row of that one
//! or below, as in an outline. The places depend on the edges alone, so a change of state moves nothing.

use std::collections::BTreeSet;

use super::Edge;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub column: usize,
    pub row: usize,
}

/// Returns the place of each node. One edge of each cycle leads backwards.
pub fn places(nodes: usize, edges: &[Edge]) -> Vec<Place> {
    let mut places = vec![Place::default(); nodes];
    let mut below = vec![Vec::new(); nodes];
    let mut roots = Vec::new();
    for (node, above) in anchors(nodes, edges).into_iter().enumerate() {
        above.map_or(&mut roots, |above| &mut below[above]).push(node);
    }
    let mut row = 0;
    let mut stack: Vec<_> = roots.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((node, column)) = stack.pop() {
        places[node] = Place { column, row };
        row += usize::from(below[node].is_empty());
        stack.extend(below[node].iter().rev().map(|next| (*next, column + 1)));
    }
    places
}

/// Returns for each node the one before it on the longest path that leads there.
fn anchors(nodes: usize, edges: &[Edge]) -> Vec<Option<usize>> {
    let mut after = vec![Vec::new(); nodes];
    let mut awaited = vec![0; nodes];
    for edge in edges {
        after[edge.from].push(edge.to);
        awaited[edge.to] += 1;
    }
    let mut anchors = vec![None; nodes];
    let mut depths = vec![0; nodes];
    // A node that waits for none comes first. If there is no such node, that breaks a cycle.
    let mut queue: BTreeSet<_> = (0..nodes).map(|node| (awaited[node], node)).collect();
    while let Some((_, node)) = queue.pop_first() {
        for &next in &after[node] {
            if queue.remove(&(awaited[next], next)) {
                awaited[next] -= 1;
                queue.insert((awaited[next], next));
                if depths[next] <= depths[node] {
                    (anchors[next], depths[next]) = (Some(node), depths[node] + 1);
                }
            }
        }
    }
    anchors
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cli::ui::graph::Relation;

    fn edges(ends: impl IntoIterator<Item = (usize, usize)>) -> Vec<Edge> {
        ends.into_iter().map(|(from, to)| Edge { from, to, relation: Relation::Source }).collect()
    }

    #[test]
    fn a_node_hangs_from_the_last_of_those_before_it() {
        let places = places(5, &edges([(0, 1), (0, 2), (0, 3), (2, 3)]));
        let places: Vec<_> = places.iter().map(|it| (it.column, it.row)).collect();
        assert_eq!(places, [(0, 0), (1, 0), (1, 1), (2, 1), (0, 2)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_two_nodes_share_a_place(ends in prop::collection::vec((0..12_usize, 0..12_usize), 0..30)) {
            prop_assert_eq!(BTreeSet::from_iter(places(12, &edges(ends))).len(), 12);
        }

        #[test]
        fn without_a_cycle_every_edge_leads_to_the_right(
            ends in prop::collection::vec((0..12_usize, 0..12_usize), 0..30),
            order in Just((0..12_usize).collect::<Vec<_>>()).prop_shuffle(),
        ) {
            let edges = edges(ends.into_iter().filter(|(a, b)| a < b).map(|(a, b)| (order[a], order[b])));
            let places = places(12, &edges);
            prop_assert!(edges.iter().all(|edge| places[edge.from].column < places[edge.to].column));
        }
    }
}
