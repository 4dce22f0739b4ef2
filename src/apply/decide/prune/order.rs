//! The order of deleting, which is the reverse of the order of applying.

use std::collections::{BTreeMap, BTreeSet};

use super::{PruneResult, PruneResults};
use crate::{
    api::Inventory,
    apply::ssa::order::Position,
    object::{GroupKind, ObjectId},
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Entry, Reason},
        apply::decide::prune::Blocker,
        failure::{Failure, Retry},
        fixtures::{config_map, namespace},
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
    fn what_is_on_its_way_out_blocks_lower_waves() {
        let failure = Failure::new(Reason::PruneFailed, Retry::Backoff, "forbidden");
        for (result, expected) in [
            (PruneResult::Released, false),
            (PruneResult::Spared, false),
            (PruneResult::Blocked(Blocker::Contains(config_map("apps", "a"))), false),
            (PruneResult::Blocked(Blocker::Terminating), true),
            (PruneResult::Blocked(Blocker::Deferred), false),
            (PruneResult::Failed(failure), true),
        ] {
            let results = [(namespace("apps"), result)].into();
            assert_eq!(blocks_lower_waves(&results), expected, "{results:?}");
        }
    }
}
