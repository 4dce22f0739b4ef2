//! Deletes what is no longer declared, if it is ours alone.
//!
//! An instance first stores its entries as stale, and only then looks at the claims of its peers.
//! So of two instances that give up one object, at least one sees that the other has. The
//! architecture page goes through the protocol step by step.

mod sweep;

use std::{collections::BTreeSet, sync::Arc};

use futures::FutureExt;
use tokio::time::Instant;

pub(super) use self::sweep::{Remaining, Sweep, WaveOrder};
use super::{
    Applier, LiveCache, Supervisor, Validated,
    decide::{
        self,
        prune::{PendingPrune, has_not_built},
    },
    supervisor::Tracker,
};
use crate::{
    api::{EntryState, Inventory},
    cluster::{Error, ObjectApi},
    failure::{Abort, Failure},
    instances::{Instance, PeerSnapshot},
    object::ObjectId,
    runtime::{Trigger, at},
};

pub(super) struct Pruned {
    /// The error holds the deletions that the server refused.
    pub result: Result<(), Failure>,
    pub pending: Vec<PendingPrune>,
    /// Each ends when something that is pending may go ahead.
    pub triggers: Vec<Trigger>,
}

pub(super) async fn stale_objects(
    applier: &Applier<'_>,
    validated: Validated<'_>,
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<Pruned, Abort> {
    let mut pruned = Pruned { result: Ok(()), pending: Vec::new(), triggers: Vec::new() };
    let undeclared = decide::prune::stale(&tracker.inventory, validated.desired);
    if !applier.options.prune {
        tracker.inventory.entries.retain(|id, _| !undeclared.contains(id));
        return Ok(pruned);
    }
    let mut stale = undeclared.clone();
    if !stale.is_empty() {
        tracker.before_work().await?;
        pruned.pending =
            withhold_possibly_renamed(&applier.cluster.with_timeout(), validated, &mut stale)
                .await?;
    }
    if stale.is_empty() {
        return Ok(pruned);
    }
    let peers = mark_stale(applier, &stale, tracker).await?;

    let now = Instant::now();
    let since: Vec<_> = stale.iter().map(|id| (id, cache.note_stale(id, now))).collect();
    let limit = applier.env.settings.prune_wait;
    if let Some(waiting) = decide::prune::waiting_for_siblings(&since, &peers.lagging, limit, now) {
        stale.retain(|id| !waiting.ids.contains(id));
        let siblings = peers.lagging.iter().map(|sibling| sibling.name.clone()).collect();
        pruned.pending.push(PendingPrune::MayMove { ids: waiting.ids, siblings });
        pruned.triggers.extend([all_have_built(applier, &peers.lagging), at(waiting.until)]);
    }

    let sweep = Sweep::new(applier, peers, cache.identities());
    let withheld = &undeclared - &stale;
    let Remaining { blocked, failures } =
        sweep.delete(stale, &withheld, WaveOrder::Kept, tracker).await;
    cache.forget_pruned(&tracker.inventory);
    for blocked in blocked {
        pruned.triggers.extend(blocked.trigger);
        pruned.pending.push(PendingPrune::Blocked { id: blocked.id, blocker: blocked.blocker });
    }
    pruned.result = Failure::if_any(failures);
    Ok(pruned)
}

/// Takes out of `stale` what a dropped object may be meant to replace, and returns what to say of it.
pub(super) async fn withhold_possibly_renamed(
    api: &ObjectApi,
    validated: Validated<'_>,
    stale: &mut BTreeSet<ObjectId>,
) -> Result<Vec<PendingPrune>, Error> {
    let mut pending = Vec::new();
    for dropped in validated.desired.objects().iter().filter(|object| validated.is_dropped(object))
    {
        let ids = decide::prune::possibly_renamed(stale, &dropped.id);
        if !ids.is_empty() && api.look_up(&dropped.id, &dropped.version).await?.is_none() {
            stale.retain(|id| !ids.contains(id));
            pending.push(PendingPrune::MayBeRenamed { ids, dropped: dropped.id.clone() });
        }
    }
    Ok(pending)
}

/// Stores the entries as stale, and returns the peers as they are after that write.
///
/// The snapshot must be older than any read of the objects. Otherwise a peer could hand an object
/// to us and drop its entry in between, and we would let go of it as not ours.
pub(super) async fn mark_stale(
    applier: &Applier<'_>,
    stale: &BTreeSet<ObjectId>,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<PeerSnapshot, Abort> {
    set_stale(&mut tracker.inventory, stale);
    tracker.save_stale().await?;
    Ok(applier.peers.snapshot(stale, |peer| has_not_built(peer, &applier.owner)))
}

fn set_stale(inventory: &mut Inventory, stale: &BTreeSet<ObjectId>) {
    for (_, entry) in inventory.entries.iter_mut().filter(|(id, _)| stale.contains(id)) {
        entry.state = Some(EntryState::Stale);
    }
}

/// Ends when none of the siblings lags any more.
fn all_have_built(applier: &Applier<'_>, siblings: &[Arc<Instance>]) -> Trigger {
    let owner = Arc::new(applier.owner.clone());
    let has_built = |sibling: &Arc<Instance>| {
        let owner = Arc::clone(&owner);
        let lags = move |sibling: &Instance| has_not_built(sibling, &owner);
        applier.env.store.until(&sibling.name, move |now| !now.is_some_and(&lags))
    };
    let triggers: Vec<_> = siblings.iter().map(has_built).collect();
    async move {
        for trigger in triggers {
            trigger.await;
        }
    }
    .boxed()
}
