//! Schedules the full checks of `--audit-interval`, which find what no watch can show.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};

use crate::runtime::{FairSemaphore, Slot, Trigger, any_of};

#[derive(Default)]
pub struct Audit {
    due: Option<Instant>,
    /// The slot for the audit arrives here.
    slot: Option<oneshot::Receiver<Slot>>,
}

impl Audit {
    /// Ends when the audit is due and has a slot. It waits for that outside any reconcile, so that
    /// it is behind its own instance's work too.
    pub fn trigger(
        &mut self,
        uid: &str,
        slots: &Arc<FairSemaphore>,
        interval: Duration,
    ) -> Trigger {
        if interval.is_zero() {
            return any_of(None::<Trigger>);
        }
        let first = || Instant::now() + until_first(uid, interval, Timestamp::now());
        let due = *self.due.get_or_insert_with(first);
        let (sender, receiver) = oneshot::channel();
        self.slot = Some(receiver);
        let slots = Arc::clone(slots);
        async move {
            sleep_until(due).await;
            drop(sender.send(slots.acquire_last().await));
        }
        .boxed()
    }

    /// Returns the slot if the trigger has ended, and then schedules the next audit.
    pub fn begin(&mut self, interval: Duration) -> Option<Slot> {
        let slot = self.slot.take()?.try_recv().ok()?;
        self.due = self.due.map(|due| next(due, interval, Instant::now()));
        Some(slot)
    }
}

/// Each instance has a place of its own in the interval, by the clock. That spreads the audits, and a
/// restart does not put them off.
fn until_first(uid: &str, interval: Duration, now: Timestamp) -> Duration {
    let place = blake3::hash(uid.as_bytes()).as_bytes().first_chunk().copied().unwrap_or_default();
    let passed = now.as_nanosecond().unsigned_abs() + u128::from(u64::from_be_bytes(place));
    interval.saturating_sub(Duration::from_nanos_u128(passed % interval.as_nanos()))
}

/// An audit that was late leaves the next one at its usual time, so that they stay spread.
fn next(due: Instant, interval: Duration, now: Instant) -> Instant {
    due + interval.mul_f64((now - due).div_duration_f64(interval).floor() + 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_audit_keeps_its_place_in_the_interval() {
        let due = Instant::now();
        for (late, expected) in [(0, 60), (59, 60), (61, 120), (615, 660)] {
            let next = next(due, Duration::from_mins(1), due + Duration::from_secs(late));
            assert_eq!((next - due).as_secs(), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_interval_of_zero_means_never() {
        let slots = FairSemaphore::new(1);
        for (interval, comes) in [(Duration::ZERO, false), (Duration::from_hours(6), true)] {
            let mut audit = Audit::default();
            let wait = tokio::time::timeout(
                Duration::from_hours(7),
                audit.trigger("uid", &slots, interval),
            );
            assert_eq!(wait.await.is_ok(), comes);
            assert_eq!(audit.begin(interval).is_some(), comes);
        }
    }

    #[test]
    fn the_audits_of_a_fleet_are_spread_over_the_interval_and_keep_their_times_over_a_restart() {
        let (interval, start) = (Duration::from_hours(6), Timestamp::UNIX_EPOCH);
        let mut by_hour = [0; 6];
        for uid in (0..600).map(|uid| uid.to_string()) {
            let wait = until_first(&uid, interval, start);
            by_hour[usize::try_from(wait.as_secs() / 3600).unwrap()] += 1;
            let downtime = wait / 3;
            assert_eq!(downtime + until_first(&uid, interval, start + downtime), wait);
        }
        assert!(by_hour.iter().all(|count| (70..130).contains(count)), "{by_hour:?}");
    }
}
