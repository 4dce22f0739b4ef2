//! The order of deleting, which is the reverse of the order of applying.

use std::collections::{BTreeMap, BTreeSet};

use super::{PruneResult, PruneResults};
use crate::{
    api::Inventory,
    apply::ssa::order::{ApplyStage, Position},
    object::{GroupKind, ObjectId},
};

/// The objects of one rank may be deleted concurrently.
pub type Rank = Vec<ObjectId>;

/// Returns the steps, each as its ranks from the last to the first. A step begins when those before
/// it are gone. The waves go from the highest down, and each has up to two steps.
///
/// The first has what applies other objects, since that needs its account, its rights and its
/// kubeconfig until it has deleted those. Webhooks go with it, as it may hold their backends.
pub fn deletion_order(
    stale: BTreeSet<ObjectId>,
    inventory: &Inventory,
    early_kinds: &[GroupKind],
) -> Vec<Vec<Rank>> {
    let mut steps = BTreeMap::<(i32, bool), BTreeMap<Position, Rank>>::new();
    for id in stale.into_iter().rev() {
        let wave = inventory.entries.get(&id).map_or(0, |entry| entry.wave);
        let position = Position::of(&id.kind, early_kinds);
        let is_first = id.kind.applies_objects() || position.stage == ApplyStage::Webhooks;
        steps.entry((wave, is_first)).or_default().entry(position).or_default().push(id);
    }
    steps.into_values().rev().map(|ranks| ranks.into_values().rev().collect()).collect()
}

/// Whether something of the steps so far is still there, and may yet need what comes later.
pub fn blocks_lower_waves(results: &PruneResults) -> bool {
    results.values().any(|result| match result {
        PruneResult::Released | PruneResult::Spared | PruneResult::Unapproved => false,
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
    fn what_applies_objects_is_a_step_before_the_rest_of_its_wave() {
        let child = ObjectId::new("kustomize.toolkit.fluxcd.io", "Kustomization", "apps", "child");
        let [late, plain] = ["late", "plain"].map(|name| config_map("apps", name));
        let mut inventory = Inventory::default();
        for (id, wave) in [(&child, 0), (&plain, 0), (&late, 1)] {
            inventory.entries.insert(id.clone(), Entry { wave, ..Entry::default() });
        }
        let order = deletion_order(inventory.entries.keys().cloned().collect(), &inventory, &[]);
        assert_eq!(order, [[[late]], [[child]], [[plain]]]);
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
