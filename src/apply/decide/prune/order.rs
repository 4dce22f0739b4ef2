//! The order of deleting, which is the reverse of the order of applying.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blocker, PruneResult, PruneResults};
use crate::{
    api::Inventory,
    apply::ssa::order::Position,
    object::{GroupKind, ObjectId, defined_group},
};

/// The objects of one rank may be deleted concurrently.
pub type Rank = Vec<ObjectId>;

/// Returns the waves from the highest down, each as its ranks from the last to the first.
pub fn deletion_order(
    stale: BTreeSet<ObjectId>,
    inventory: &Inventory,
    early_kinds: &[GroupKind],
) -> Vec<Vec<Rank>> {
    let mut waves = BTreeMap::<i32, BTreeMap<Position, Rank>>::new();
    for id in stale.into_iter().rev() {
        let wave = inventory.entries.get(&id).map_or(0, |entry| entry.wave);
        let position = Position::of(&id.kind, early_kinds);
        waves.entry(wave).or_default().entry(position).or_default().push(id);
    }
    waves.into_values().rev().map(|ranks| ranks.into_values().rev().collect()).collect()
}

/// Whether something of the waves so far is still there, and may yet need those below it.
pub fn blocks_lower_waves(results: &PruneResults) -> bool {
    results.values().any(|result| match result {
        PruneResult::Released | PruneResult::Spared => false,
        PruneResult::Blocked(blocker) => blocker.blocks_lower_waves(),
        PruneResult::Failed(_) => true,
    })
}

/// Keeps a spared object listed while another object is still to be tried, or while a Namespace or
/// CRD that may hold it is `withheld` from this sweep. Once it left the inventory, it would no
/// longer protect them.
///
/// One that is blocked does not count, since it may be waiting for this very entry to go.
pub fn defer_spared(mut results: PruneResults, withheld: &BTreeSet<ObjectId>) -> PruneResults {
    let is_unfinished = results.values().any(|result| {
        matches!(result, PruneResult::Blocked(Blocker::Deferred) | PruneResult::Failed(_))
    });
    let is_container = |id: &&ObjectId| id.kind.is_namespace() || id.kind.is_crd();
    let containers: Vec<_> = withheld.iter().filter(is_container).collect();
    for (id, result) in &mut results {
        if *result == PruneResult::Spared
            && (is_unfinished || containers.iter().any(|container| may_hold(container, id)))
        {
            *result = PruneResult::Blocked(Blocker::Deferred);
        }
    }
    results
}

fn may_hold(container: &ObjectId, inner: &ObjectId) -> bool {
    if container.kind.is_namespace() {
        inner.namespace == container.name
    } else {
        defined_group(container) == Some(&inner.kind.group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Entry, Reason},
        failure::{Failure, Retry},
        fixtures::{config_map, crd, namespace},
    };

    #[test]
    fn higher_waves_go_first_and_a_namespace_after_its_contents() {
        let web = ObjectId::new("apps", "Deployment", "apps", "web");
        let [a, b, late] = ["a", "b", "late"].map(|name| config_map("apps", name));
        let mut inventory = Inventory::default();
        for (id, wave) in [(&namespace("apps"), 0), (&a, 0), (&b, 0), (&web, 0), (&late, 1)] {
            inventory.entries.insert(id.clone(), Entry { wave, ..Entry::default() });
        }
        let order = deletion_order(inventory.entries.keys().cloned().collect(), &inventory, &[]);
        assert_eq!(order, [vec![vec![late]], vec![vec![web], vec![b, a], vec![namespace("apps")]]]);
    }

    #[test]
    fn what_is_unfinished_blocks_lower_waves_or_defers_the_spared() {
        let failure = Failure::new(Reason::PruneFailed, Retry::Backoff, "forbidden");
        let spared = config_map("apps", "spared");
        for (result, blocks_waves, defers_spared) in [
            (PruneResult::Released, false, false),
            (PruneResult::Blocked(Blocker::Contains(spared.clone())), false, false),
            (PruneResult::Blocked(Blocker::Terminating), true, false),
            (PruneResult::Blocked(Blocker::Deferred), false, true),
            (PruneResult::Failed(failure), true, true),
        ] {
            let results =
                [(namespace("apps"), result), (spared.clone(), PruneResult::Spared)].into();
            assert_eq!(blocks_lower_waves(&results), blocks_waves, "{results:?}");
            let results = defer_spared(results, &BTreeSet::new());
            assert_eq!(results[&spared] != PruneResult::Spared, defers_spared, "{results:?}");
        }
    }

    #[test]
    fn a_spared_object_stays_listed_while_what_may_hold_it_is_withheld() {
        let spared = ObjectId::new("example.com", "Widget", "apps", "w");
        for (withheld, stays_listed) in [
            (namespace("apps"), true),
            (namespace("other"), false),
            (crd("widgets.example.com"), true),
            (crd("widgets.other.example.com"), false),
            (config_map("apps", "widgets.example.com"), false),
        ] {
            let results = [(spared.clone(), PruneResult::Spared)].into();
            let results = defer_spared(results, &[withheld.clone()].into());
            assert_eq!(results[&spared] != PruneResult::Spared, stays_listed, "{withheld}");
        }
    }
}
