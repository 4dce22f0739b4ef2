//! Decides when a reconcile may begin. One commit wakes every instance of its source, and those
//! whose files it leaves alone let the others go first.

use std::future::pending;

use futures::FutureExt;
use tokio::time::{Instant, sleep};

use super::{
    key,
    state::{Idle, InstanceState},
};
use crate::{
    controller::Context,
    object::NamespacedName,
    report::Stage,
    runtime::{Priority, Slot, Trigger, any_of},
};

/// Waits for the brake and then for a slot, unless an audit has brought one. `idle` is what the last
/// reconcile has left, if it has succeeded. Returns nothing at shutdown.
pub async fn wait(
    cx: &Context,
    name: &NamespacedName,
    idle: Option<Box<Idle>>,
    state: &mut InstanceState,
) -> Option<Slot> {
    let audit_slot = state.audit.begin(cx.flags.audit_interval);
    if audit_slot.is_some() {
        state.begin_audit();
    }
    let pause = state.brake.admit(Instant::now());
    if pause.is_zero() && audit_slot.is_some() {
        return audit_slot;
    }
    drop(audit_slot);
    if !pause.is_zero() {
        tracing::debug!(instance = %name, ?pause, "reconciles follow each other too fast");
        cx.shutdown.run_until_cancelled(sleep(pause)).await?;
    }
    let queued = Instant::now();
    // A whole fleet may wait here, and `run_until_cancelled` would hold its future twice.
    let slot = tokio::select! {
        biased;
        () = cx.shutdown.cancelled() => return None,
        slot = acquire(cx, name, idle, state) => slot,
    };
    cx.metrics.stage(Stage::Queue, queued.elapsed());
    Some(slot)
}

/// The instance waits like any other until it turns out to have little to do. Drift does not wait
/// for a queue of builds, and nor does a dependency that has given up its place in it.
async fn acquire(
    cx: &Context,
    name: &NamespacedName,
    mut idle: Option<Box<Idle>>,
    state: &InstanceState,
) -> Slot {
    let has_drifted = idle.is_some() && state.live.drift(&cx.instances).now_or_never().is_some();
    if has_drifted {
        return cx.slots.acquire(&name.namespace, Priority::Urgent).await;
    }
    loop {
        let Reasons { urgent, other } = tokio::select! {
            biased;
            slot = cx.slots.acquire(&name.namespace, Priority::Normal) => return slot,
            reasons = until_only_revision_moves(cx, idle.as_deref_mut(), state) => reasons,
        };
        tokio::select! {
            biased;
            slot = cx.slots.acquire(&name.namespace, Priority::Minor) => return slot,
            () = urgent => break,
            () = other => idle = None,
            // A further commit may change nothing either.
            () = any_of(idle.as_ref().and_then(|it| it.triggers.inputs.source_changed())) => {}
        }
    }
    cx.slots.acquire(&name.namespace, Priority::Urgent).await
}

/// These end when there is more to do than to move the revision.
struct Reasons {
    urgent: Trigger,
    other: Trigger,
}

/// Ends if the source has a new artifact with the same files for this instance, once someone else has
/// fetched it.
async fn until_only_revision_moves(
    cx: &Context,
    idle: Option<&mut Idle>,
    state: &InstanceState,
) -> Reasons {
    let Some(Idle { triggers, stored }) = idle else { return pending().await };
    let earlier = state.build_key(stored).filter(|key| !key.reads_revision);
    let (Some(earlier), Some(artifact)) = (earlier, triggers.inputs.skip_to_latest_artifact())
    else {
        return pending().await;
    };
    if artifact.digest != earlier.artifact_digest
        && !key::has_same_files(earlier, &*cx.artifacts.until_fetched(&artifact).await)
    {
        return pending().await;
    }
    let urgent = any_of([
        state.live.drift(&cx.instances),
        cx.awaited.until_awaited(&stored.name),
        cx.last_checks.until_due(&stored.name),
    ]);
    Reasons { urgent, other: triggers.any_but_source() }
}
