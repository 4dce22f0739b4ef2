//! Schedules the full checks of `--audit-interval`, which find what no watch can show.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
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
    pub fn trigger(&mut self, slots: &Arc<FairSemaphore>, interval: Duration) -> Trigger {
        if interval.is_zero() {
            return any_of(None::<Trigger>);
        }
        // The first comes at a random time within the interval, which spreads all later ones too.
        let first = || Instant::now() + interval.mul_f64(fastrand::f64());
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
            let wait =
                tokio::time::timeout(Duration::from_hours(7), audit.trigger(&slots, interval));
            assert_eq!(wait.await.is_ok(), comes);
            assert_eq!(audit.begin(interval).is_some(), comes);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_audits_of_a_fleet_are_spread_over_the_interval() {
        fastrand::seed(1);
        let slots = FairSemaphore::new(1);
        let start = Instant::now();
        let mut by_hour = [0; 6];
        for _ in 0..600 {
            let mut audit = Audit::default();
            drop(audit.trigger(&slots, Duration::from_hours(6)));
            by_hour[usize::try_from((audit.due.unwrap() - start).as_secs() / 3600).unwrap()] += 1;
        }
        assert!(by_hour.iter().all(|count| (70..130).contains(count)), "{by_hour:?}");
    }
}
