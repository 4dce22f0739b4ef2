//! Decides when an instance is reconciled again, if no trigger comes first.

use std::time::Duration;

use tokio::time::Instant;

use super::state::Idle;
use crate::{
    api::Reason,
    failure::{Failure, Retry},
    report::Reached,
    runtime::{Trigger, backoff},
};

/// This many reconciles may follow each other without a pause.
const BURST: u32 = 10;
/// Beyond those, one reconcile starts in each such time.
const PACE: Duration = Duration::from_secs(1);

/// What a reconcile leaves behind.
pub struct Finished {
    pub requeue: Requeue,
    /// It ends when something that the reconcile has read or waited for changes.
    pub trigger: Trigger,
    /// This is set for [`Requeue::IntervalUnlessIdle`].
    pub idle: Option<Box<Idle>>,
    /// Whether it has taken up a new revision or corrected drift. Neither is a loop of our own
    /// making, and the corrections of each object have a backoff of their own.
    pub releases_brake: bool,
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
        Retry::AtOnce | Retry::Backoff => {
            Some(backoff::after(failures, Duration::from_secs(1), retry_interval))
        }
        Retry::RetryInterval => Some(retry_interval),
        Retry::Stalled => None,
    }
}

/// Returns how many reconciles in a row have called for a backoff, with the one that has just ended.
pub fn count_failures(before: usize, requeue: Requeue) -> usize {
    match requeue {
        // Giving way cures nothing, so the backoff stays where it was.
        Requeue::Now => before,
        Requeue::Failed(retry) if retry.may_pass() => before.saturating_add(1),
        _ => 0,
    }
}

/// Limits the rate of an instance's reconciles, whatever causes them, so that no loop can spin. An
/// instance that uses `now` and writes one of its own inputs would be such a loop.
#[derive(Clone, Copy, Default)]
pub struct Brake {
    /// At a steady pace, the reconciles so far would have taken until this time.
    booked_until: Option<Instant>,
}

impl Brake {
    /// Counts one more reconcile, and returns how long it must wait.
    pub fn admit(&mut self, now: Instant) -> Duration {
        let booked_until = self.booked_until.map_or(now, |booked| booked.max(now)) + PACE;
        self.booked_until = Some(booked_until);
        (booked_until - now).saturating_sub(PACE * BURST)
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
            let failures = before.iter().copied().chain([Failed(last)]).fold(0, count_failures);
            let pause = after_failure(last, failures, Duration::from_secs(10));
            assert_eq!(pause, seconds.map(Duration::from_secs), "{before:?} {last:?}");
        }
    }

    #[test]
    fn a_burst_passes_the_brake_and_then_one_reconcile_each_second() {
        let mut brake = Brake::default();
        let mut now = Instant::now();
        let mut pauses = Vec::new();
        for rest in [0; 12].into_iter().chain([2, 0, 0]) {
            now += Duration::from_secs(rest);
            let pause = brake.admit(now);
            now += pause;
            pauses.push(pause.as_secs());
        }
        assert_eq!(pauses, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 1]);
    }
}
