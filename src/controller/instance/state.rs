//! What is kept of an instance between its reconciles. All of it may be lost at any time, since the
//! only durable state is the instance's status.

use std::{sync::Arc, time::Duration};

use super::{build::CachedBuild, requeue::Streak, supervisor::Preemption};
use crate::{
    api::{Instance, Status},
    apply::LiveCache,
    controller::{queue::ArmedTrigger, resolve::InputWatches},
    policy::ValidationCache,
    report::LastNotified,
};

pub struct InstanceState {
    pub build: Option<CachedBuild>,
    pub validations: ValidationCache,
    pub live: LiveCache,
    pub notified: LastNotified,
    pub preemption: Preemption,
    pub streak: Streak,
    /// A reconcile has made the full check that this generation and request call for.
    last_handled: Option<Handled>,
    waiting: Option<Waiting>,
}

/// How much a reconcile takes from the caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// It reads the source and every object from the server, and checks the dependencies again.
    Full,
    /// It reads only what the watches do not vouch for.
    Incremental,
}

/// A generation, and a value of the `requestedAt` annotation.
#[derive(PartialEq, Eq)]
struct Handled {
    generation: i64,
    requested_at: Option<String>,
}

impl Handled {
    fn of(instance: &Instance) -> Self {
        Self { generation: instance.generation(), requested_at: instance.requested_at().cloned() }
    }
}

struct Waiting {
    trigger: ArmedTrigger,
    idle: Option<Idle>,
}

/// What a successful reconcile has left. While all of it stays so, there is nothing to do.
pub struct Idle {
    pub inputs: InputWatches,
    /// This is the instance as that reconcile has stored it.
    pub stored: Arc<Instance>,
}

impl InstanceState {
    pub fn new(status: &Status) -> Self {
        Self {
            build: None,
            validations: ValidationCache::default(),
            live: LiveCache::default(),
            notified: LastNotified::of(status),
            preemption: Preemption::Allowed,
            streak: Streak::default(),
            last_handled: None,
            waiting: None,
        }
    }

    /// A restart, a new spec and a requested reconcile each get a full check.
    pub fn depth(&self, instance: &Instance) -> Depth {
        if self.last_handled == Some(Handled::of(instance)) {
            Depth::Incremental
        } else {
            Depth::Full
        }
    }

    pub fn note_handled(&mut self, instance: &Instance) {
        self.last_handled = Some(Handled::of(instance));
    }

    pub fn drop_caches(&mut self) {
        self.live = LiveCache::default();
        self.build = None;
    }

    pub fn wait_for(&mut self, trigger: ArmedTrigger, idle: Option<Idle>) {
        self.waiting = Some(Waiting { trigger, idle });
    }

    pub fn stop_waiting(&mut self) {
        self.waiting = None;
    }

    /// Returns the instance's interval if a reconcile now would find nothing to do: no trigger has
    /// fired, every watch works, and nobody else has written the status.
    pub fn idle_interval(&self, current: Option<&Instance>) -> Option<Duration> {
        let Waiting { trigger, idle } = self.waiting.as_ref()?;
        let Idle { inputs, stored } = idle.as_ref()?;
        let is_idle = !trigger.has_fired()
            && inputs.are_current()
            && self.live.is_at_rest()
            && current?.status == stored.status;
        is_idle.then(|| stored.spec.timing().unwrap_or_default().interval)
    }
}
