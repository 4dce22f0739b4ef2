//! Decides when one reconcile holds a slot, and when it gives way.
//!
//! Work needs a slot, and gives way only when it has become pointless. Were it to give way to a new
//! revision too, a busy source could keep a slow build from ever ending. A wait holds no slot, and
//! gives way to any trigger.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    events::EventSender,
    requeue::{Finished, Requeue},
    state::Idle,
    status::StatusWriter,
    triggers::Triggers,
};
use crate::{
    api::{Instance, Inventory, Reason, Timing},
    apply::{ApplyEvent, Supervisor},
    cluster::Error,
    controller::{Context, resolve::Resolver},
    failure::{Abort, Failure, Retry},
    report::{Event, LastNotified, Outcome, Reached},
    runtime::{Slot, Trigger, any_of},
};

/// Work that is done sooner is not worth a status write of its own.
const PATIENCE: Duration = Duration::from_secs(1);
/// A wait that is over sooner is not shown in the status.
const BRIEF_WAIT: Duration = Duration::from_millis(200);

/// A reconcile creates no objects for a revision that is outdated already, because a sibling that
/// has built the newer one cannot have claimed them. But it never gives way twice in a row, or a
/// busy source could keep it from ever creating them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Preemption {
    #[default]
    Allowed,
    Happened,
    NotAllowed,
}

impl Preemption {
    /// Returns what holds for the reconcile after this one.
    pub fn next(self) -> Self {
        if self == Self::Happened { Self::NotAllowed } else { Self::Allowed }
    }
}

pub struct InstanceSupervisor<'a> {
    pub cx: &'a Arc<Context>,
    /// This is the instance as it was when the reconcile began.
    pub instance: &'a Instance,
    pub timing: Timing,
    pub status: StatusWriter<'a>,
    pub events: EventSender<'a>,
    pub triggers: Triggers,
    pub preemption: Preemption,
    slot: Option<Slot>,
    /// The status next shows what is awaited at this time, so that waits cause few writes.
    next_display: Option<Instant>,
}

impl<'a> InstanceSupervisor<'a> {
    pub fn new(cx: &'a Arc<Context>, instance: &'a Arc<Instance>, slot: Slot) -> Self {
        let timing = instance.spec.timing().unwrap_or_default();
        Self {
            status: StatusWriter::new(&cx.instances, instance, timing.timeout),
            events: EventSender::new(cx),
            triggers: Triggers::new(cx, instance),
            preemption: Preemption::NotAllowed,
            slot: Some(slot),
            next_display: None,
            cx,
            instance,
            timing,
        }
    }

    /// What this reads is watched from then on.
    pub fn resolver(&mut self) -> Resolver<'_> {
        Resolver { cx: self.cx, timeout: self.timing.timeout, watches: &mut self.triggers.inputs }
    }

    pub fn send(&self, event: Event) {
        self.events.send(self.status.stored(), event);
    }

    /// Does work that needs a slot, such as running `cue`.
    pub async fn run_in_slot<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Abort> {
        self.take_slot().await?;
        let mut work = std::pin::pin!(work);
        let mut cancelled = self.triggers.cancelled();
        tokio::select! {
            result = &mut work => Ok(result),
            () = &mut cancelled => Err(Abort::Superseded),
            () = sleep(PATIENCE) => self.flush_during(work, cancelled).await,
        }
    }

    /// Waits for the answer of another party. If that takes long, the slot goes to someone else.
    pub async fn await_answer<T>(&mut self, answer: impl Future<Output = T>) -> Result<T, Abort> {
        let mut answer = std::pin::pin!(answer);
        if let Ok(answer) = timeout(PATIENCE, &mut answer).await {
            return Ok(answer);
        }
        self.slot = None;
        self.flush_during(answer, self.triggers.any()).await
    }

    /// Waits for the answer of the cluster that the instance applies to.
    pub async fn await_cluster<T>(
        &mut self,
        answer: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Abort> {
        if self.is_remote() {
            self.slot = None;
        }
        Ok(self.await_answer(answer).await??)
    }

    /// Waits for the trigger. If that takes a while, the status shows the message, and the inventory
    /// of an applier that is at work.
    pub async fn wait_for(
        &mut self,
        mut until: Trigger,
        message: &str,
        inventory: Option<&Inventory>,
    ) -> Result<(), Abort> {
        self.slot = None;
        let mut superseded = self.triggers.any();
        let display = *self.next_display.get_or_insert(Instant::now() + BRIEF_WAIT);
        tokio::select! {
            biased;
            () = &mut superseded => return Err(Abort::Superseded),
            () = sleep_until(display) => {}
            () = &mut until => return Ok(()),
        }
        self.next_display = Some(Instant::now() + PATIENCE);
        self.status.waiting(self.instance, &self.events.secrets.redact(message));
        if let Some(inventory) = inventory {
            self.status.set_inventory(inventory.clone());
        }
        self.status.flush().await?;
        self.events.send_recorded(self.status.stored());
        tokio::select! { () = superseded => Err(Abort::Superseded), () = until => Ok(()) }
    }

    /// Sets the final status, and returns the events to send once that is stored.
    pub fn summarize(
        &mut self,
        reached: &Reached,
        failure: Option<&Failure>,
        took: Duration,
        last: LastNotified,
    ) -> (Vec<Event>, LastNotified) {
        let outcome = Outcome {
            reached,
            failure,
            generation: self.instance.generation(),
            // A deletion does not serve a request to reconcile.
            requested_at: self.instance.requested_at().filter(|_| !self.instance.is_deleting()),
            has_warned: self.events.has_warned(),
            took,
            interval: self.timing.interval,
            secrets: &self.events.secrets,
        };
        self.status.finish(&outcome, last)
    }

    /// Stores the status a last time, and then sends the events. If the write fails, the events are
    /// left to the reconcile that repeats this one, and the error says when that comes.
    pub async fn store(&mut self, events: Vec<Event>) -> Result<(), Requeue> {
        let stored = self.status.flush().await;
        self.events.send_recorded(self.status.stored());
        match stored {
            Ok(()) => {
                for event in events {
                    self.send(event);
                }
                Ok(())
            }
            Err(Abort::Failed(failure)) => {
                let error = self.events.secrets.redact(&failure.message);
                tracing::error!(error, "cannot store the status");
                Err(Requeue::Failed(Retry::Backoff))
            }
            Err(Abort::Superseded | Abort::OutdatedRead) => Err(Requeue::Now),
        }
    }

    /// Ends a reconcile that has nothing to report, and stores what it has done so far.
    pub async fn leave(mut self, requeue: Requeue) -> Finished {
        let requeue = self.store(Vec::new()).await.err().unwrap_or(requeue);
        self.finish(requeue, Vec::new())
    }

    /// `triggers` come from the stages, and add to the changes of the inputs.
    pub fn finish(self, requeue: Requeue, mut triggers: Vec<Trigger>) -> Finished {
        triggers.push(self.triggers.any());
        let idle = (requeue == Requeue::IntervalUnlessIdle).then(|| Idle {
            inputs: self.triggers.inputs,
            stored: Arc::clone(self.status.stored()),
        });
        Finished { requeue, trigger: any_of(triggers), idle }
    }

    /// Requests to a remote cluster hold no slot, so that one which is down delays nobody else.
    fn is_remote(&self) -> bool {
        self.instance.spec.kube_config.is_some()
    }

    async fn take_slot(&mut self) -> Result<(), Abort> {
        if self.slot.is_none() {
            tokio::select! {
                slot = self.cx.slots.acquire(&self.instance.name.namespace) => self.slot = Some(slot),
                () = self.triggers.cancelled() => return Err(Abort::Superseded),
            }
        }
        Ok(())
    }

    /// The work goes on during the write, since its child process would stall on a full pipe.
    async fn flush_during<T>(
        &mut self,
        work: impl Future<Output = T>,
        superseded: Trigger,
    ) -> Result<T, Abort> {
        let work = async {
            tokio::select! { result = work => Ok(result), () = superseded => Err(Abort::Superseded) }
        };
        let (flushed, result) = tokio::join!(self.status.flush(), work);
        flushed.and(result)
    }
}

impl Supervisor for InstanceSupervisor<'_> {
    async fn save_inventory(&mut self, inventory: &Inventory) -> Result<(), Abort> {
        self.status.set_inventory(inventory.clone());
        self.status.flush().await
    }

    async fn catch_up(&mut self) -> Result<(), Abort> {
        let limit = self.timing.timeout;
        let caught_up = timeout(limit, self.cx.instances.catch_up(self.status.stored().version()));
        let too_late = || Failure { reason: Reason::PruneFailed, ..Error::Timeout(limit).into() };
        self.await_answer(caught_up).await?.map_err(|_| too_late().into())
    }

    async fn before_work(&mut self) -> Result<(), Abort> {
        // Nothing more is applied under policies that have changed since the build was validated.
        let superseded = any_of([self.triggers.cancelled(), self.triggers.policies_changed()]);
        if superseded.now_or_never().is_some() {
            return Err(Abort::Superseded);
        }
        if self.is_remote() {
            self.slot = None;
            return Ok(());
        }
        self.take_slot().await
    }

    fn before_create(&mut self) -> Result<(), Abort> {
        if self.preemption == Preemption::Allowed && self.triggers.inputs.source_has_changed() {
            self.preemption = Preemption::Happened;
            return Err(Abort::Superseded);
        }
        Ok(())
    }

    async fn wait(
        &mut self,
        inventory: &Inventory,
        message: &str,
        until: Trigger,
    ) -> Result<(), Abort> {
        self.wait_for(until, message, Some(inventory)).await
    }

    fn record(&mut self, event: ApplyEvent) {
        self.events.record(self.instance, event);
    }
}
