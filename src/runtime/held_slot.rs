//! The slot of one reconcile. It goes to someone else while the reconcile is stuck, so that a few
//! requests without an answer cannot stop every instance.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{FairSemaphore, Priority, Slot, lock};

/// A reconcile that nothing has woken for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// A place for one slot, which its clones share.
#[derive(Clone)]
pub struct HeldSlot {
    slot: Arc<Mutex<Option<Slot>>>,
    slots: Arc<FairSemaphore>,
    namespace: Arc<str>,
}

impl HeldSlot {
    pub fn empty(slots: &Arc<FairSemaphore>, namespace: &str) -> Self {
        Self { slot: Arc::default(), slots: Arc::clone(slots), namespace: namespace.into() }
    }

    pub fn put(&self, slot: Slot) {
        *lock(&self.slot) = Some(slot);
    }

    /// Waits for a slot, unless there is one here.
    pub async fn regain(&self) {
        if lock(&self.slot).is_none() {
            self.put(self.slots.acquire(&self.namespace, Priority::Resumed).await);
        }
    }

    /// Whether other work of the namespace is waiting to begin.
    pub fn has_queued(&self) -> bool {
        self.slots.has_queued(&self.namespace)
    }

    pub fn move_to(&self, other: &Self) {
        let slot = lock(&self.slot).take();
        *lock(&other.slot) = slot;
    }

    pub fn release(&self) {
        drop(lock(&self.slot).take());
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
            if !is_stuck || lock(&self.slot).is_some() {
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

    #[tokio::test(start_paused = true)]
    async fn the_slot_is_kept_while_answers_come_and_given_up_when_none_does() {
        let slots = FairSemaphore::new(1);
        let slot = HeldSlot::empty(&slots, "team");
        slot.regain().await;
        let reconcile = async {
            let mut held = Vec::new();
            for seconds in [2, 2, 2, 4, 10, 2, 4] {
                sleep(Duration::from_secs(seconds)).await;
                held.push(lock(&slot.slot).is_some());
                if seconds == 10 {
                    slot.regain().await;
                }
            }
            held
        };
        let held = slot.release_when_stuck(reconcile).await;
        assert_eq!(held, [true, true, true, false, false, true, false]);
    }
}
