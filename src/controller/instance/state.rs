//! What is kept of an instance between its reconciles. All of it may be lost at any time, since the
//! only durable state is the instance's status.

use std::{sync::Arc, time::Duration};

use super::{build::CachedBuild, requeue::Streak, supervisor::GiveWayToRevision};
use crate::{
    apply::LiveCache,
    controller::{queue::ArmedTrigger, resolve::InputWatches},
    instances::Instance,
    policy::ValidationCache,
    report::LastNotified,
};

#[derive(Default)]
pub struct InstanceState {
    pub build: Option<CachedBuild>,
    pub validations: ValidationCache,
    pub live: LiveCache,
    pub notified: LastNotified,
    pub give_way: GiveWayToRevision,
    pub streak: Streak,
    has_begun: bool,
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
    /// Starts a reconcile. The first takes from the status what has been sent before. That cannot be
    /// done earlier, since a reconcile with an older state may still have been running.
    pub fn begin(&mut self, instance: &Instance) {
        if !self.has_begun {
            self.has_begun = true;
            self.notified = LastNotified::of(&instance.status);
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
            && inputs.are_working()
            && self.live.is_at_rest()
            && current?.status == stored.status;
        is_idle.then(|| stored.spec.timing().unwrap_or_default().interval)
    }
}
