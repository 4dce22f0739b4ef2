//! The controller for CueInstances.
//!
//! kube-runtime's `Controller` does the scheduling, without a limit on concurrency. The limit is
//! our slots, which go to namespaces in turn and which a waiting reconcile gives up.

mod build;
mod conclude;
mod events;
mod finalize;
mod inputs;
mod requeue;
mod stages;
mod state;
mod status;
mod supervisor;
mod triggers;
mod watch;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use kube::runtime::controller::Action;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::{
    requeue::{Finished, Requeue},
    state::InstanceState,
    supervisor::InstanceSupervisor,
    triggers::Triggers,
};
use super::{
    Context,
    queue::{Named, Queue},
};
use crate::{
    api::{CueInstance, KIND},
    failure::Retry,
    instances::Instance,
    object::{GROUP, NamespacedName},
    report::Stage,
    runtime::Slot,
};

struct Reconciler {
    cx: Arc<Context>,
    queue: Queue<CueInstance, Tracked>,
}

/// An instance of this shard. A new one of the same name gets a new `Tracked`.
struct Tracked {
    uid: Option<String>,
    state: Mutex<InstanceState>,
}

/// A reconcile has failed. Its cause is in the status and the events already.
#[derive(Debug, thiserror::Error)]
#[error("the reconcile failed")]
struct Failed {
    retry: Retry,
    /// This many reconciles in a row have called for a backoff.
    failures: usize,
    retry_interval: Duration,
}

/// Returns after shutdown, when the reconciles that were under way have ended.
pub async fn run(cx: &Arc<Context>) {
    let (queue, controller) = Queue::new();
    let reconciler = Arc::new(Reconciler { cx: Arc::clone(cx), queue });
    let _watch = AbortOnDropHandle::new(tokio::spawn(watch::follow(Arc::clone(&reconciler))));
    controller
        .graceful_shutdown_on(cx.shutdown.clone().cancelled_owned())
        .run(reconcile, error_policy, reconciler)
        .for_each(|_| async {})
        .await;
}

async fn reconcile(
    object: Arc<Named<CueInstance>>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Failed> {
    let Reconciler { cx, queue } = &*reconciler;
    let _under_way = cx.reconciles.token();
    let name = NamespacedName::of(&object.metadata);
    let Some(tracked) = queue.get(&name) else { return Ok(Action::await_change()) };
    let mut state = tracked.state.lock().await;
    if let Some(interval) = state.idle_interval(cx.instances.get(&name).as_deref()) {
        return Ok(Action::requeue(jittered(cx, interval)));
    }
    state.stop_waiting();

    // The slot comes first, so that the reconcile starts from the newest copy of everything.
    let Some(slot) = wait_for_slot(cx, &name).await else { return Ok(Action::await_change()) };
    let is_ours =
        |instance: &Arc<Instance>| instance.metadata.uid == tracked.uid && cx.serves(instance);
    let Some(instance) = cx.instances.get(&name).filter(is_ours) else {
        state.wait_for(queue.reconcile_on(&name, triggers::served_again(cx, &name)), None);
        return Ok(Action::await_change());
    };
    state.begin(&instance);
    let timing = instance.spec.timing().unwrap_or_default();
    let Finished { requeue, trigger, idle } = attempt(cx, instance, slot, &mut state).await;
    // If the instance has gone during this reconcile, the metrics just written must go too.
    if !queue.get(&name).is_some_and(|current| Arc::ptr_eq(&current, &tracked)) {
        cx.metrics.forget(&name);
    }

    state.streak = state.streak.after(requeue);
    if requeue == Requeue::Now && state.streak.may_requeue_at_once() {
        return Ok(Action::requeue(Duration::ZERO));
    }
    state.wait_for(queue.reconcile_on(&name, trigger), idle);
    match requeue {
        Requeue::Now => Ok(Action::requeue(requeue::BRAKE)),
        Requeue::Interval | Requeue::IntervalUnlessIdle => {
            Ok(Action::requeue(jittered(cx, timing.interval)))
        }
        Requeue::OnTrigger => Ok(Action::await_change()),
        Requeue::Failed(retry) => {
            let failures = state.streak.failures;
            Err(Failed { retry, failures, retry_interval: timing.retry_interval })
        }
    }
}

fn error_policy(_: Arc<Named<CueInstance>>, failed: &Failed, _: Arc<Reconciler>) -> Action {
    requeue::after_failure(failed.retry, failed.failures, failed.retry_interval)
        .map_or_else(Action::await_change, Action::requeue)
}

/// Returns nothing at shutdown.
async fn wait_for_slot(cx: &Context, name: &NamespacedName) -> Option<Slot> {
    let queued = Instant::now();
    let slot = cx.shutdown.run_until_cancelled(cx.slots.acquire(&name.namespace)).await;
    cx.metrics.stage(Stage::Queue, queued.elapsed());
    slot.filter(|_| !cx.shutdown.is_cancelled())
}

/// A panic is a bug of ours, but must stay this instance's problem. It would end the `Controller`.
async fn attempt(
    cx: &Arc<Context>,
    instance: Arc<Instance>,
    slot: Slot,
    state: &mut InstanceState,
) -> Finished {
    let NamespacedName { namespace, name } = &instance.name;
    let span = tracing::error_span!(
        "reconcile",
        controller = "cueinstance",
        controllerGroup = GROUP,
        controllerKind = KIND,
        name,
        namespace
    );
    let supervisor = InstanceSupervisor::new(cx, &instance, slot);
    // Boxing keeps this large future out of the many reconciles that only wait for a slot.
    let work = if instance.is_deleting() {
        finalize::finalize(supervisor, state).boxed()
    } else {
        stages::reconcile(supervisor, state).boxed()
    };
    let result = AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await;
    result.unwrap_or_else(|_| {
        tracing::error!(parent: &span, "the run panicked, and will be retried");
        state.drop_caches();
        let trigger = Triggers::new(cx, &instance).any();
        Finished { requeue: Requeue::Failed(Retry::Backoff), trigger, idle: None }
    })
}

/// Spreads the intervals of instances that were created together.
fn jittered(cx: &Context, interval: Duration) -> Duration {
    let spread = f64::from(cx.flags.interval_jitter_percentage) / 100.0;
    interval.mul_f64(1.0 + spread * (fastrand::f64() * 2.0 - 1.0))
}
