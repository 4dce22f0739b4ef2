//! Decides when an instance is reconciled again, if no trigger comes first.

use std::time::Duration;

use super::state::Idle;
use crate::{
    api::Reason,
    failure::{Failure, Retry},
    report::Reached,
    runtime::{Trigger, backoff},
};

/// This many reconciles may follow each other without a pause.
const MAX_IMMEDIATE_REQUEUES: usize = 5;
/// Any further one waits this long, so that a loop of our own making cannot spin.
pub const BRAKE: Duration = Duration::from_secs(1);

/// What a reconcile leaves behind.
pub struct Finished {
    pub requeue: Requeue,
    /// It ends when something that the reconcile has read or waited for changes.
    pub trigger: Trigger,
    /// This is set for [`Requeue::IntervalUnlessIdle`].
    pub idle: Option<Idle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requeue {
    /// The reconcile has given way, or had read something out of date.
    Now,
    Interval,
    /// The interval is skipped while the watches show that there would be nothing to do.
    IntervalUnlessIdle,
    /// The instance is suspended or finalized.
    OnTrigger,
    Failed(Retry),
}

/// Whether a build would come out the same again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeatable {
    Yes,
    No,
}

pub fn requeue(reached: &Reached, failure: Option<&Failure>, build: Repeatable) -> Requeue {
    let is_pruning =
        reached.applied().is_some_and(|applied| !applied.summary.prune_pending.is_empty());
    match failure {
        Some(failure) if failure.reason == Reason::HealthCheckCanceled => Requeue::Now,
        Some(failure) => Requeue::Failed(failure.retry),
        None if is_pruning || build == Repeatable::No => Requeue::Interval,
        None => Requeue::IntervalUnlessIdle,
    }
}

/// Returns the pause after a failure, or nothing if only a change can help.
pub fn after_failure(retry: Retry, failures: usize, retry_interval: Duration) -> Option<Duration> {
    match retry {
        Retry::Backoff => Some(backoff::after(failures, Duration::from_secs(1), retry_interval)),
        Retry::RetryInterval => Some(retry_interval),
        Retry::Stalled => None,
    }
}

/// Counts how the last reconciles in a row have ended.
#[derive(Clone, Copy, Default)]
pub struct Streak {
    pub failures: usize,
    immediate: usize,
}

impl Streak {
    pub fn after(self, requeue: Requeue) -> Self {
        match requeue {
            // Giving way cures nothing, so the backoff stays where it was.
            Requeue::Now => Self { immediate: self.immediate.saturating_add(1), ..self },
            Requeue::Failed(Retry::Backoff) => {
                Self { failures: self.failures.saturating_add(1), immediate: 0 }
            }
            _ => Self::default(),
        }
    }

    pub fn may_requeue_at_once(self) -> bool {
        self.immediate <= MAX_IMMEDIATE_REQUEUES
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use Requeue::{Failed, Interval, IntervalUnlessIdle, Now};

    use super::*;
    use crate::{
        apply::{
            ApplySummary,
            decide::prune::{Blocker, PendingPrune},
        },
        fixtures::config_map,
        report::Applied,
        source::Revision,
    };

    #[test]
    fn only_a_success_with_nothing_left_to_do_may_skip_its_interval() {
        let applied = |prune_pending| {
            let revision = Revision { revision: "a".into(), origin_revision: None };
            let summary = ApplySummary { prune_pending, ..ApplySummary::default() };
            Reached::Applied(revision, Arc::default(), Applied { digest: String::new(), summary })
        };
        let pending =
            PendingPrune::Blocked { id: config_map("apps", "a"), blocker: Blocker::Terminating };
        let failed = |reason, retry| Some(Failure::new(reason, retry, "why"));
        for (reached, failure, build, expected) in [
            (applied(vec![]), None, Repeatable::Yes, IntervalUnlessIdle),
            (applied(vec![]), None, Repeatable::No, Interval),
            (applied(vec![pending]), None, Repeatable::Yes, Interval),
            (
                applied(vec![]),
                failed(Reason::HealthCheckCanceled, Retry::Backoff),
                Repeatable::Yes,
                Now,
            ),
            (
                applied(vec![]),
                failed(Reason::PruneFailed, Retry::Backoff),
                Repeatable::No,
                Failed(Retry::Backoff),
            ),
            (
                Reached::Nothing,
                failed(Reason::AccessDenied, Retry::Stalled),
                Repeatable::Yes,
                Failed(Retry::Stalled),
            ),
        ] {
            assert_eq!(requeue(&reached, failure.as_ref(), build), expected);
        }
    }

    #[test]
    fn the_backoff_doubles_up_to_the_retry_interval_and_survives_giving_way() {
        let backoff = Failed(Retry::Backoff);
        for (before, last, seconds) in [
            (&[][..], Retry::Backoff, Some(1)),
            (&[backoff, backoff], Retry::Backoff, Some(4)),
            (&[backoff; 9], Retry::Backoff, Some(10)),
            (&[backoff, Now], Retry::Backoff, Some(2)),
            (&[backoff, Interval], Retry::Backoff, Some(1)),
            (&[backoff, Failed(Retry::RetryInterval)], Retry::Backoff, Some(1)),
            (&[], Retry::RetryInterval, Some(10)),
            (&[backoff], Retry::Stalled, None),
        ] {
            let streak =
                before.iter().copied().fold(Streak::default(), Streak::after).after(Failed(last));
            let pause = after_failure(last, streak.failures, Duration::from_secs(10));
            assert_eq!(pause, seconds.map(Duration::from_secs), "{before:?} {last:?}");
        }
    }

    #[test]
    fn the_sixth_immediate_requeue_in_a_row_is_braked() {
        let five = [Now; 5].into_iter().fold(Streak::default(), Streak::after);
        assert!(five.may_requeue_at_once());
        assert!(!five.after(Now).may_requeue_at_once());
        assert!(five.after(Interval).after(Now).may_requeue_at_once());
    }
}
