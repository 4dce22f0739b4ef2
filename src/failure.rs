//! Why a run did not end Ready, in the terms of the Ready condition.

use crate::api::Reason;

/// When a failed run is tried again, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The fault may pass by itself: with backoff from one second.
    Backoff,
    /// After `retryInterval`.
    RetryInterval,
    /// Only a change helps: the instance is Stalled.
    Stalled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    pub retry: Retry,
    /// An ordinary part of a source's life, which is worth no event.
    pub quiet: bool,
}

impl Failure {
    pub fn new(reason: Reason, retry: Retry, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), retry, quiet: false }
    }

    /// Joins failures, a line each. The result is retried as soon as any of them would be.
    pub fn all(failures: Vec<Self>) -> Option<Self> {
        failures.into_iter().reduce(|mut all, next| {
            all.message.extend(["\n", &next.message]);
            all.retry = if next.retry == Retry::Backoff { Retry::Backoff } else { all.retry };
            all
        })
    }
}

#[derive(Debug)]
pub enum Abort {
    Failed(Failure),
    /// There is a new revision, spec or request, or the instance is being deleted.
    Superseded,
    /// What the run has read is out of date. It starts again, with nothing to report.
    StaleRead,
}

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
