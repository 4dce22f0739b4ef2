//! What an applier returns, however its work ends.

use super::{Drift, decide::prune::PendingPrune};
use crate::{
    api::Inventory,
    failure::{Abort, Failure},
    runtime::Trigger,
};

pub struct ApplyReport {
    pub result: Result<(), Abort>,
    /// The caller must store this even after a failure, since some of the work may be done.
    pub inventory: Inventory,
    pub summary: ApplySummary,
    /// Each ends when it is worth applying again.
    pub triggers: Vec<Trigger>,
}

/// What an apply has to show in the status.
#[derive(Default)]
pub struct ApplySummary {
    /// Whether a new manifest was written or an object deleted.
    pub has_changed: bool,
    /// These objects have drifted, and are left so.
    pub drifted: Vec<Drift>,
    /// This many declared objects are not kept in step: they opt out, or are `IfNotPresent`.
    pub skipped: usize,
    /// Whether every wave was applied, and no drift is left that could not be undone.
    pub has_applied_waves: bool,
    /// Whether the apply has got as far as pruning.
    pub has_pruned: bool,
    pub prune_pending: Vec<PendingPrune>,
    /// This wave and those above were not applied, because policy drops an object below them.
    pub held_wave: Option<i32>,
    pub health: HealthCheckResult,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HealthCheckResult {
    #[default]
    NotChecked,
    Healthy,
    Unhealthy,
    /// The wait gave way to a newer revision, spec or request.
    Interrupted,
}

/// Says why a step ended early. A wait for health adds what it found, and what may cure it.
pub(super) struct Stopped {
    pub abort: Abort,
    pub health: HealthCheckResult,
    pub triggers: Vec<Trigger>,
}

impl From<Abort> for Stopped {
    fn from(abort: Abort) -> Self {
        Self { abort, health: HealthCheckResult::NotChecked, triggers: Vec::new() }
    }
}

impl From<Failure> for Stopped {
    fn from(failure: Failure) -> Self {
        Abort::from(failure).into()
    }
}
