//! A limit on concurrent work that is shared fairly between namespaces.
//!
//! Waiting namespaces take turns, so one with many instances cannot starve the others. Within a
//! namespace and a priority, the first to wait is served first. A wait that is cancelled loses no slot.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use tokio::sync::oneshot;

use super::lock;

/// Work of a lower priority gets a slot after this many have gone to that above it. Prunes wait for
/// minor work, and constant drift must not stop a rollout.
const MOST_PASSES: usize = 3;

pub struct FairSemaphore(Mutex<State>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Work that has begun comes before other work of its namespace.
    Resumed,
    /// It comes before normal work of its namespace.
    Urgent,
    Normal,
    /// It lets the other work of all namespaces go first.
    Minor,
}

type Waiter = oneshot::Sender<Slot>;

#[derive(Default)]
struct State {
    free: usize,
    normal: Turns,
    minor: Turns,
    /// This many slots have gone to other work since minor work got one.
    passes: usize,
    /// These get a slot only when nothing else waits.
    last: VecDeque<Waiter>,
}

#[derive(Default)]
struct Turns {
    /// The namespaces that wait, in the order of their turns.
    order: VecDeque<String>,
    queues: HashMap<String, Queue>,
}

#[derive(Default)]
struct Queue {
    resumed: VecDeque<Waiter>,
    urgent: VecDeque<Waiter>,
    new: VecDeque<Waiter>,
    /// This many slots have gone to urgent work since new work got one.
    passes: usize,
}

/// The right to do one piece of work. Dropping it passes it to the next waiter.
pub struct Slot(Option<Arc<FairSemaphore>>);

impl FairSemaphore {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, ..State::default() })))
    }

    pub async fn acquire(self: &Arc<Self>, namespace: &str, priority: Priority) -> Slot {
        self.wait(|state, waiter| match priority {
            Priority::Resumed => state.normal.queue(namespace).resumed.push_back(waiter),
            Priority::Urgent => state.normal.queue(namespace).urgent.push_back(waiter),
            Priority::Normal => state.normal.queue(namespace).new.push_back(waiter),
            Priority::Minor => state.minor.queue(namespace).new.push_back(waiter),
        })
        .await
    }

    /// Whether work of the namespace is waiting to begin.
    pub fn has_queued(&self, namespace: &str) -> bool {
        let state = lock(&self.0);
        let queue = state.normal.queues.get(namespace);
        queue.is_some_and(|queue| queue.new.iter().any(|waiter| !waiter.is_closed()))
    }

    /// Waits behind all other work, also that which comes later.
    pub async fn acquire_last(self: &Arc<Self>) -> Slot {
        self.wait(|state, waiter| state.last.push_back(waiter)).await
    }

    async fn wait(self: &Arc<Self>, enqueue: impl FnOnce(&mut State, Waiter)) -> Slot {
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
    fn dequeue(&mut self) -> Option<Waiter> {
        if self.passes < MOST_PASSES
            && let Some(waiter) = self.normal.dequeue()
        {
            self.passes += usize::from(!self.minor.order.is_empty());
            return Some(waiter);
        }
        self.passes = 0;
        self.minor.dequeue().or_else(|| self.normal.dequeue()).or_else(|| self.last.pop_front())
    }
}

impl Turns {
    fn queue(&mut self, namespace: &str) -> &mut Queue {
        self.queues.entry(namespace.to_owned()).or_insert_with_key(|namespace| {
            self.order.push_back(namespace.clone());
            Queue::default()
        })
    }

    /// Takes the first waiter of the namespace whose turn it is, and sends that namespace to the back.
    /// A cancelled wait costs its namespace no turn.
    fn dequeue(&mut self) -> Option<Waiter> {
        loop {
            let namespace = self.order.pop_front()?;
            let queue = self.queues.get_mut(&namespace)?;
            let waiter = queue.dequeue();
            if [&queue.resumed, &queue.urgent, &queue.new].iter().all(|it| it.is_empty()) {
                self.queues.remove(&namespace);
            } else {
                self.order.push_back(namespace);
            }
            if waiter.is_some() {
                return waiter;
            }
        }
    }
}

impl Queue {
    fn dequeue(&mut self) -> Option<Waiter> {
        if let Some(waiter) = next_waiting(&mut self.resumed) {
            return Some(waiter);
        }
        if self.passes < MOST_PASSES
            && let Some(waiter) = next_waiting(&mut self.urgent)
        {
            self.passes += usize::from(!self.new.is_empty());
            return Some(waiter);
        }
        self.passes = 0;
        next_waiting(&mut self.new).or_else(|| next_waiting(&mut self.urgent))
    }
}

fn next_waiting(waiters: &mut VecDeque<Waiter>) -> Option<Waiter> {
    std::iter::from_fn(|| waiters.pop_front()).find(|waiter| !waiter.is_closed())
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
        let held = slots.acquire("busy", Priority::Normal).await;
        assert!(slots.acquire("gone", Priority::Normal).now_or_never().is_none());
        let mut waiting = FuturesUnordered::new();
        waiting.push(slots.acquire_last().map(|_| "audit").boxed());
        for namespace in ["busy", "busy", "busy", "other"] {
            assert!(waiting.next().now_or_never().is_none());
            waiting
                .push(slots.acquire(namespace, Priority::Normal).map(move |_| namespace).boxed());
            assert!(waiting.next().now_or_never().is_none());
        }
        drop(held);
        assert_eq!(waiting.collect::<Vec<_>>().await, ["busy", "other", "busy", "busy", "audit"]);
        assert!(slots.acquire("any", Priority::Normal).now_or_never().is_some());
    }

    #[tokio::test]
    async fn begun_work_comes_first_and_no_priority_starves_a_lower_one() {
        for (arrivals, expected) in [
            ("m1 m2 n1 n2 n3 n4 r1", "r1 n1 n2 m1 n3 n4 m2"),
            ("n1 n2 u1 u2 u3 u4 r1", "r1 u1 u2 u3 n1 u4 n2"),
            ("n1 u1 u2 u3 u4 u5 u6 u7", "u1 u2 u3 n1 u4 u5 u6 u7"),
        ] {
            let slots = FairSemaphore::new(1);
            let held = slots.acquire("a", Priority::Normal).await;
            let mut waiting = FuturesUnordered::new();
            for name in arrivals.split(' ') {
                let priority = match &name[..1] {
                    "m" => Priority::Minor,
                    "n" => Priority::Normal,
                    "u" => Priority::Urgent,
                    _ => Priority::Resumed,
                };
                waiting.push(slots.acquire("a", priority).map(move |_| name));
                assert!(waiting.next().now_or_never().is_none());
            }
            assert!(slots.has_queued("a") && !slots.has_queued("b"));
            drop(held);
            assert_eq!(waiting.collect::<Vec<_>>().await.join(" "), expected);
        }
    }
}
