//! The slot of one reconcile. It goes to someone else while the reconcile is stuck, so that a few
//! requests without an answer cannot stop every instance.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::runtime::{Slot, lock};

/// A reconcile that nothing has woken for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct HeldSlot(Arc<Mutex<Option<Slot>>>);

impl HeldSlot {
    pub fn new(slot: Slot) -> Self {
        Self(Arc::new(Mutex::new(Some(slot))))
    }

    pub fn put(&self, slot: Slot) {
        *lock(&self.0) = Some(slot);
    }

    /// A slot that has been taken out is not given up, however long its work is silent.
    pub fn take(&self) -> Option<Slot> {
        lock(&self.0).take()
    }

    pub fn release(&self) {
        drop(self.take());
    }

    /// Runs the reconcile, which must have a task to itself, and releases the slot when it is stuck.
    pub async fn release_when_stuck<T>(&self, reconcile: impl Future<Output = T>) -> T {
        let mut reconcile = pin!(reconcile);
        let mut stuck = pin!(sleep(STUCK_AFTER));
        poll_fn(|context| {
            let is_stuck = stuck.as_mut().poll(context).is_ready();
            if is_stuck {
                self.release();
            }
            let poll = reconcile.as_mut().poll(context);
            if !is_stuck || lock(&self.0).is_some() {
                stuck.as_mut().reset(Instant::now() + STUCK_AFTER);
                let _ = stuck.as_mut().poll(context);
            }
            poll
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::FairSemaphore;

    #[tokio::test(start_paused = true)]
    async fn the_slot_is_kept_while_answers_come_and_given_up_when_none_does() {
        let slots = FairSemaphore::new(1);
        let slot = HeldSlot::new(slots.acquire("team").await);
        let reconcile = async {
            let mut held = Vec::new();
            for seconds in [2, 2, 2, 4, 10, 2, 4] {
                sleep(Duration::from_secs(seconds)).await;
                held.push(lock(&slot.0).is_some());
                if seconds == 10 {
                    slot.put(slots.acquire("team").await);
                }
            }
            held
        };
        let held = slot.release_when_stuck(reconcile).await;
        assert_eq!(held, [true, true, true, false, false, true, false]);
    }
}
