//! One instance's life: a run, a wait for a reason to run again, and so on.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep};

use super::{Context, build::Built, deletion, run, session::Triggers};
use crate::{
    api::{Instance, Timing},
    apply::LiveCache,
    failure::Retry,
    object::NamespacedName,
    policy::ValidationCache,
    report::{Said, Stage},
    runtime::{Slot, Trigger, any_of},
};

/// What a worker keeps between runs. All of it can be lost.
#[derive(Default)]
pub struct State {
    pub memory: LiveCache,
    pub built: Option<Built>,
    pub verdicts: ValidationCache,
    pub said: Said,
    /// The generation and request that a run last saw through.
    pub served: Option<(i64, Option<String>)>,
    /// Whether the last run gave up creating objects for a newer revision.
    pub gave_way: bool,
}

/// How a run ended, as far as the next one is concerned.
pub struct Next {
    pub when: When,
    pub triggers: Triggers,
    pub wakers: Vec<Trigger>,
}

pub enum When {
    Now,
    Retry(Retry),
    Interval,
    /// At the interval, unless the watches show that a run would find nothing to do.
    IfNeeded(Arc<Instance>),
}

/// Runs that follow each other without a pause, before one is inserted.
const HASTE: u32 = 5;

pub async fn work(cx: Arc<Context>, name: NamespacedName, uid: Option<String>) {
    let current = || {
        cx.directory
            .get(&name)
            .filter(|instance| instance.metadata.uid == uid && cx.serves(instance))
    };
    let mut state = State {
        said: current().map(|instance| Said::of(&instance.status)).unwrap_or_default(),
        ..State::default()
    };
    let (mut backoff, mut haste) = (Duration::ZERO, 0);
    loop {
        // The slot comes first, so that a run starts from the newest of everything.
        let queued = Instant::now();
        let slot = cx.shutdown.run_until_cancelled(cx.slots.acquire(&name.namespace)).await;
        let Some((slot, instance)) = slot.zip(current()).filter(|_| !cx.shutdown.is_cancelled())
        else {
            return;
        };
        cx.metrics.stage(Stage::Queue, queued.elapsed());
        let timing = instance.spec.timing().unwrap_or_default();
        let Next { when, triggers, mut wakers } = attempt(&cx, instance, slot, &mut state).await;
        haste = if matches!(when, When::Now) { haste + 1 } else { 0 };
        backoff = match when {
            When::Retry(Retry::Backoff) => {
                (backoff * 2).max(Duration::from_secs(1)).min(timing.retry_interval)
            }
            When::Now => backoff,
            _ => Duration::ZERO,
        };
        let timer = async {
            match when {
                When::Now if haste > HASTE => sleep(Duration::from_secs(1)).await,
                When::Now => {}
                When::Retry(Retry::Backoff) => sleep(backoff).await,
                When::Retry(Retry::RetryInterval) => sleep(timing.retry_interval).await,
                When::Retry(Retry::Stalled) => std::future::pending().await,
                When::Interval => sleep(jittered(&cx, timing)).await,
                When::IfNeeded(stored) => loop {
                    sleep(jittered(&cx, timing)).await;
                    if !(triggers.are_watched()
                        && state.memory.is_at_rest()
                        && current().is_some_and(|now| now.status == stored.status))
                    {
                        break;
                    }
                },
            }
        };
        wakers.push(triggers.any(&cx));
        tokio::select! { () = timer => {}, () = any_of(wakers) => {} }
    }
}

/// A panic is a bug of ours, but must stay this instance's problem.
async fn attempt(
    cx: &Arc<Context>,
    instance: Arc<Instance>,
    slot: Slot,
    state: &mut State,
) -> Next {
    let triggers = Triggers::new(&instance);
    let run = if instance.is_deleting() {
        deletion::finalize(cx, instance, slot, state).boxed()
    } else {
        run::reconcile(cx, instance, slot, state).boxed()
    };
    AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|_| {
        tracing::error!("the run panicked, and will be retried");
        (state.memory, state.built) = (LiveCache::default(), None);
        Next { when: When::Retry(Retry::Backoff), triggers, wakers: Vec::new() }
    })
}

fn jittered(cx: &Context, timing: Timing) -> Duration {
    let spread = f64::from(cx.flags.interval_jitter_percentage) / 100.0;
    timing.interval.mul_f64(1.0 + spread * (fastrand::f64() * 2.0 - 1.0))
}
