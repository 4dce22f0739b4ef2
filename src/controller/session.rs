//! What a run holds while it lasts: its slot, its status, and its reasons to give way.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Context,
    ledger::Ledger,
    worker::{Next, When},
};
use crate::{
    api::{Instance, Inventory, KIND, Reason, Timing},
    apply::{ApplyEvent, Supervisor},
    cluster::{Error, ObjectWatch},
    failure::{Abort, Failure, Retry},
    object::NamespacedName,
    policy::{MatchedPolicy, TargetNamespaces},
    redact::Redactor,
    report::{Event, InvolvedObject, announce},
    runtime::{Slot, Trigger, any_of},
    source::{Revision, SourceWatch},
};

/// Work that is done sooner is not worth a status write of its own.
const PATIENCE: Duration = Duration::from_secs(1);
const BRIEF_WAIT: Duration = Duration::from_millis(200);

/// What a run started from. A change to any of it calls for another.
pub struct Triggers {
    name: NamespacedName,
    intent: Intent,
    pub source: Option<SourceWatch>,
    /// The ConfigMaps and Secrets that were read.
    pub references: Vec<ObjectWatch>,
    /// The CuePolicies that were found to apply.
    pub selection: Option<(Arc<TargetNamespaces>, Vec<MatchedPolicy>)>,
}

#[derive(Clone, PartialEq)]
struct Intent {
    uid: Option<String>,
    generation: i64,
    requested_at: Option<String>,
    is_deleting: bool,
}

impl Intent {
    fn of(instance: &Instance) -> Self {
        let (uid, requested_at) = (instance.metadata.uid.clone(), instance.requested_at().cloned());
        Self {
            uid,
            generation: instance.generation(),
            requested_at,
            is_deleting: instance.is_deleting(),
        }
    }
}

impl Triggers {
    pub fn new(instance: &Instance) -> Self {
        Self {
            name: instance.name.clone(),
            intent: Intent::of(instance),
            source: None,
            references: Vec::new(),
            selection: None,
        }
    }

    pub fn are_watched(&self) -> bool {
        self.source.as_ref().is_some_and(SourceWatch::is_current)
            && self.references.iter().all(ObjectWatch::is_current)
    }

    /// Ends when the spec changes, or the instance is no longer ours to serve. A mere request
    /// counts only if asked, so that frequent ones cannot keep a slow build from ever ending.
    fn own(&self, cx: &Arc<Context>, with_requests: bool) -> Trigger {
        let (before, context) = (self.intent.clone(), Arc::clone(cx));
        let changed = cx.directory.until(&self.name, move |instance| {
            instance.filter(|instance| context.serves(instance)).map(Intent::of).is_none_or(|now| {
                before
                    != Intent {
                        requested_at: if with_requests {
                            now.requested_at
                        } else {
                            before.requested_at.clone()
                        },
                        ..now
                    }
            })
        });
        any_of([changed, cx.shutdown.clone().cancelled_owned().boxed()]).boxed()
    }

    pub fn any(&self, cx: &Arc<Context>) -> Trigger {
        let references = self.references.iter().map(|probe| probe.changed());
        let policies = self
            .selection
            .clone()
            .map(|(footprint, selected)| cx.policies.changed(footprint, selected));
        any_of(
            references
                .chain(policies)
                .chain([self.own(cx, true)])
                .chain(self.source.as_ref().map(SourceWatch::changed))
                .collect::<Vec<_>>(),
        )
        .boxed()
    }
}

pub struct Session<'a> {
    pub cx: &'a Arc<Context>,
    /// As it was when the run began.
    pub instance: Arc<Instance>,
    pub timing: Timing,
    pub ledger: Ledger<'a>,
    pub triggers: Triggers,
    pub secrets: Redactor,
    pub attempt: Option<Revision>,
    /// Whether this run may give up creating objects for a newer revision.
    pub may_give_way: bool,
    pub gave_way: bool,
    pub has_warned: bool,
    slot: Option<Slot>,
    news: Vec<ApplyEvent>,
    /// When the status may next show what is awaited.
    next_display: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(cx: &'a Arc<Context>, instance: Arc<Instance>, slot: Slot) -> Self {
        let timing = instance.spec.timing().unwrap_or_default();
        Self {
            ledger: Ledger::new(&cx.directory, Arc::clone(&instance), timing.timeout),
            triggers: Triggers::new(&instance),
            secrets: Redactor::default(),
            attempt: None,
            may_give_way: false,
            gave_way: false,
            has_warned: false,
            slot: Some(slot),
            news: Vec::new(),
            next_display: None,
            cx,
            instance,
            timing,
        }
    }

    /// Does work that needs a slot. A new revision lets it finish, or a busy source would starve it.
    pub async fn compute<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Abort> {
        self.take_slot().await?;
        let (mut work, mut stop) = (std::pin::pin!(work), self.triggers.own(self.cx, false));
        tokio::select! {
            result = &mut work => return Ok(result),
            () = &mut stop => return Err(Abort::Superseded),
            () = sleep(PATIENCE) => {}
        }
        // The work goes on meanwhile, as its child process would otherwise stall on a full pipe.
        let (flushed, result) = tokio::join!(self.ledger.flush(), async {
            tokio::select! { result = work => Ok(result), () = stop => Err(Abort::Superseded) }
        });
        flushed.and(result)
    }

    /// Waits for another party. If that takes long, the slot goes to someone else.
    pub async fn await_other<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Abort> {
        let mut work = std::pin::pin!(work);
        if let Ok(result) = tokio::time::timeout(PATIENCE, &mut work).await {
            return Ok(result);
        }
        self.slot = None;
        let stop = self.triggers.any(self.cx);
        let (flushed, result) = tokio::join!(self.ledger.flush(), async {
            tokio::select! { result = work => Ok(result), () = stop => Err(Abort::Superseded) }
        });
        flushed.and(result)
    }

    /// Called before a remote cluster is asked, so that one that is down delays nobody else.
    pub fn leave_slot_if_remote(&mut self) {
        self.slot.take_if(|_| self.instance.spec.kube_config.is_some());
    }

    async fn take_slot(&mut self) -> Result<(), Abort> {
        if self.slot.is_none() {
            tokio::select! {
                slot = self.cx.slots.acquire(&self.instance.name.namespace) => self.slot = Some(slot),
                () = self.triggers.own(self.cx, false) => return Err(Abort::Superseded),
            }
        }
        Ok(())
    }

    pub fn send(&self, mut event: Event) {
        event.message = self.secrets.redact(&event.message);
        let subject = InvolvedObject {
            kind: KIND,
            namespace: &self.instance.name.namespace,
            metadata: &self.ledger.stored.metadata,
            revision: self.attempt.as_ref(),
        };
        self.cx.recorder.send(&subject, event);
    }

    pub fn send_news(&mut self) {
        for event in announce(std::mem::take(&mut self.news)) {
            self.send(event);
        }
    }

    pub fn set_inventory(&mut self, inventory: &Inventory) {
        let stored = &mut self.ledger.status.inventory;
        if stored.as_ref().map_or(!inventory.entries.is_empty(), |stored| stored != inventory) {
            *stored = Some(inventory.clone());
        }
    }

    /// Ends the run with a last write. If that fails, the run is repeated.
    pub async fn close(
        mut self,
        when: When,
        wakers: Vec<Trigger>,
        events: Vec<Event>,
    ) -> (Next, bool) {
        let stored = self.ledger.flush().await;
        self.send_news();
        let is_stored = stored.is_ok();
        let when = match (stored, when) {
            (Ok(()), When::IfNeeded(_)) => When::IfNeeded(Arc::clone(&self.ledger.stored)),
            (Ok(()), when) => when,
            (Err(Abort::Failed(Failure { message, .. })), _) => {
                tracing::error!(error = self.secrets.redact(&message), "cannot store the status");
                When::Retry(Retry::Backoff)
            }
            (Err(_), _) => When::Now,
        };
        events.into_iter().filter(|_| is_stored).for_each(|event| self.send(event));
        (Next { when, triggers: self.triggers, wakers }, is_stored)
    }
}

impl Supervisor for Session<'_> {
    async fn save_inventory(&mut self, inventory: &Inventory) -> Result<(), Abort> {
        self.set_inventory(inventory);
        self.ledger.flush().await
    }

    async fn catch_up(&mut self) -> Result<(), Abort> {
        let (cx, timeout) = (self.cx, self.timing.timeout);
        let caught_up =
            tokio::time::timeout(timeout, cx.directory.catch_up(self.ledger.stored.version()));
        self.await_other(caught_up).await?.map_err(|_| {
            Failure { reason: Reason::PruneFailed, ..Error::Timeout(timeout).into() }.into()
        })
    }

    async fn before_work(&mut self) -> Result<(), Abort> {
        self.leave_slot_if_remote();
        let policies = self
            .triggers
            .selection
            .clone()
            .map(|(footprint, selected)| self.cx.policies.changed(footprint, selected));
        if any_of(policies.into_iter().chain([self.triggers.own(self.cx, false)]))
            .now_or_never()
            .is_some()
        {
            return Err(Abort::Superseded);
        }
        if self.instance.spec.kube_config.is_some() { Ok(()) } else { self.take_slot().await }
    }

    fn before_create(&mut self) -> Result<(), Abort> {
        // A sibling that has already built the newer revision cannot have claimed these objects.
        self.gave_way = self.may_give_way
            && self.triggers.source.as_ref().is_some_and(SourceWatch::has_changed);
        if self.gave_way { Err(Abort::Superseded) } else { Ok(()) }
    }

    async fn wait(
        &mut self,
        inventory: &Inventory,
        message: &str,
        mut until: Trigger,
    ) -> Result<(), Abort> {
        self.slot = None;
        let mut stop = self.triggers.any(self.cx);
        let display = *self.next_display.get_or_insert(Instant::now() + BRIEF_WAIT);
        tokio::select! {
            biased;
            () = &mut stop => return Err(Abort::Superseded),
            () = sleep_until(display) => {}
            () = &mut until => return Ok(()),
        }
        self.next_display = Some(Instant::now() + PATIENCE);
        let checks_health = self.instance.spec.wait || !self.instance.spec.health_checks.is_empty();
        self.ledger.conditions().waiting(&self.secrets.redact(message), checks_health);
        self.save_inventory(inventory).await?;
        self.send_news();
        tokio::select! { () = stop => Err(Abort::Superseded), () = until => Ok(()) }
    }

    fn record(&mut self, news: ApplyEvent) {
        if matches!(news, ApplyEvent::DriftCorrected(_)) {
            self.cx.metrics.corrected(&self.instance.name);
        }
        self.has_warned |= matches!(news, ApplyEvent::Warning(..));
        self.news.push(news);
    }
}
