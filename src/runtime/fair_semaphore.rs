//! A limit on concurrent work that is shared fairly between namespaces.
//!
//! Waiting namespaces take turns, so one with many instances cannot starve the others. Within a
//! namespace, the first to wait is served first. A wait that is cancelled loses no slot.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::sync::oneshot;

use super::lock;

pub struct FairSemaphore(Mutex<State>);

struct State {
    free: usize,
    /// The namespaces that wait, in the order of their turns.
    queues: VecDeque<Queue>,
    /// These get a slot only when no namespace waits.
    last: VecDeque<oneshot::Sender<Slot>>,
}

struct Queue {
    namespace: String,
    waiters: VecDeque<oneshot::Sender<Slot>>,
}

/// The right to do one piece of work. Dropping it passes it to the next waiter.
pub struct Slot(Option<Arc<FairSemaphore>>);

impl FairSemaphore {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            free: count,
            queues: VecDeque::new(),
            last: VecDeque::new(),
        })))
    }

    pub async fn acquire(self: &Arc<Self>, namespace: &str) -> Slot {
        self.wait(|state, waiter| state.enqueue(namespace, waiter)).await
    }

    /// Waits behind all other work, also that which comes later.
    pub async fn acquire_last(self: &Arc<Self>) -> Slot {
        self.wait(|state, waiter| state.last.push_back(waiter)).await
    }

    async fn wait(
        self: &Arc<Self>,
        enqueue: impl FnOnce(&mut State, oneshot::Sender<Slot>),
    ) -> Slot {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = lock(&self.0);
            if state.free > 0 {
                state.free -= 1;
                return Slot(Some(Arc::clone(self)));
            }
            enqueue(&mut state, sender);
        }
        // The sender is never dropped unused while `self` is alive, so the fallback is not reached.
        receiver.await.unwrap_or(Slot(None))
    }

    /// Hands a slot to the next waiter that is still there, or frees it.
    fn release(self: &Arc<Self>) {
        loop {
            let mut state = lock(&self.0);
            let Some(waiter) = state.dequeue() else {
                state.free += 1;
                return;
            };
            drop(state);
            match waiter.send(Slot(Some(Arc::clone(self)))) {
                Ok(()) => return,
                // That wait was cancelled. The slot is disarmed, so that dropping it does not recurse.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

impl State {
    fn enqueue(&mut self, namespace: &str, waiter: oneshot::Sender<Slot>) {
        if let Some(queue) = self.queues.iter_mut().find(|queue| queue.namespace == namespace) {
            queue.waiters.push_back(waiter);
        } else {
            let queue = Queue { namespace: namespace.to_owned(), waiters: [waiter].into() };
            self.queues.push_back(queue);
        }
    }

    /// Takes the first waiter of the namespace whose turn it is, and sends that namespace to the back.
    /// No empty queue is kept.
    fn dequeue(&mut self) -> Option<oneshot::Sender<Slot>> {
        let Some(mut queue) = self.queues.pop_front() else { return self.last.pop_front() };
        let waiter = queue.waiters.pop_front();
        if !queue.waiters.is_empty() {
            self.queues.push_back(queue);
        }
        waiter
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(semaphore) = self.0.take() {
            semaphore.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

    use super::*;

    #[tokio::test]
    async fn namespaces_take_turns_and_a_cancelled_wait_loses_no_slot() {
        let slots = FairSemaphore::new(1);
        let held = slots.acquire("busy").await;
        assert!(slots.acquire("gone").now_or_never().is_none());
        let mut waiting = FuturesUnordered::new();
        waiting.push(slots.acquire_last().map(|_| "audit").boxed());
        for namespace in ["busy", "busy", "busy", "other"] {
            assert!(waiting.next().now_or_never().is_none());
            waiting.push(slots.acquire(namespace).map(move |_| namespace).boxed());
            assert!(waiting.next().now_or_never().is_none());
        }
        drop(held);
        assert_eq!(waiting.collect::<Vec<_>>().await, ["busy", "other", "busy", "busy", "audit"]);
        assert!(slots.acquire("any").now_or_never().is_some());
    }
}
