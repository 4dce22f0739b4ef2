//! A limit on concurrent work that is shared fairly between namespaces.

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
    queues: VecDeque<(String, VecDeque<oneshot::Sender<Slot>>)>,
}

/// Gives its place to the next namespace when dropped.
pub struct Slot(Option<Arc<FairSemaphore>>);

impl FairSemaphore {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, queues: VecDeque::new() })))
    }

    pub async fn acquire(self: &Arc<Self>, namespace: &str) -> Slot {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = lock(&self.0);
            if state.free > 0 {
                state.free -= 1;
                return Slot(Some(Arc::clone(self)));
            }
            match state.queues.iter_mut().find(|(waiting, _)| waiting == namespace) {
                Some((_, queue)) => queue.push_back(sender),
                None => state.queues.push_back((namespace.to_owned(), [sender].into())),
            }
        }
        receiver.await.unwrap_or(Slot(None))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(slots) = self.0.take() else { return };
        loop {
            let mut state = lock(&slots.0);
            let Some((namespace, mut queue)) = state.queues.pop_front() else {
                state.free += 1;
                return;
            };
            let next = queue.pop_front();
            if !queue.is_empty() {
                state.queues.push_back((namespace, queue));
            }
            drop(state);
            match next.map(|next| next.send(Self(Some(Arc::clone(&slots))))) {
                Some(Ok(())) => return,
                // That one has stopped waiting.
                Some(Err(mut unwanted)) => unwanted.0 = None,
                None => {}
            }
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
        for namespace in ["busy", "busy", "busy", "other"] {
            waiting.push(slots.acquire(namespace).map(move |_| namespace));
            assert!(waiting.next().now_or_never().is_none());
        }
        drop(held);
        assert_eq!(waiting.collect::<Vec<_>>().await, ["busy", "other", "busy", "busy"]);
        assert!(slots.acquire("any").now_or_never().is_some());
    }
}
