//! Keeps a reading up to date for as long as some page asks for it. Pages that ask for the same share it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{cli::ui::Changes, runtime::lock};

/// An open page asks several times within this.
const LINGER: Duration = Duration::from_secs(30);

/// A reading that has failed is tried again after this time.
pub const RETRY: Duration = Duration::from_secs(5);

pub struct Feeds<K, T> {
    changes: Changes,
    running: Arc<Mutex<HashMap<K, Running<T>>>>,
}

struct Running<T> {
    latest: Latest<T>,
    asked_at: Instant,
    _task: AbortOnDropHandle<()>,
}

type Latest<T> = Arc<Mutex<Option<Arc<T>>>>;

/// The end of a feed that its task writes to.
pub struct Feed<T> {
    latest: Latest<T>,
    changes: Changes,
}

impl<T> Feed<T> {
    pub fn publish(&self, value: T) {
        *lock(&self.latest) = Some(Arc::new(value));
        self.changes.send_replace(());
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, T: Send + Sync + 'static> Feeds<K, T> {
    pub fn new(changes: &Changes) -> Self {
        let running = Arc::<Mutex<HashMap<K, Running<T>>>>::default();
        let swept = Arc::clone(&running);
        tokio::spawn(async move {
            loop {
                sleep(LINGER / 2).await;
                lock(&swept).retain(|_, it| it.asked_at.elapsed() < LINGER);
            }
        });
        Self { changes: changes.clone(), running }
    }

    /// Returns what was last published for this key. The first to ask starts its task.
    pub fn get<F>(&self, key: &K, task: impl FnOnce(Feed<T>) -> F) -> Option<Arc<T>>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut running = lock(&self.running);
        let running = running.entry(key.clone()).or_insert_with(|| {
            let latest = Latest::default();
            let task = task(Feed { latest: Arc::clone(&latest), changes: self.changes.clone() });
            Running {
                latest,
                asked_at: Instant::now(),
                _task: AbortOnDropHandle::new(tokio::spawn(task)),
            }
        });
        running.asked_at = Instant::now();
        lock(&running.latest).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_feed_runs_once_for_all_who_ask_and_ends_when_nobody_does() {
        let feeds = Feeds::new(&Changes::default());
        let ask = |value: u8| {
            let task = async move |feed: Feed<u8>| feed.publish(value);
            feeds.get(&"key", task).as_deref().copied()
        };
        assert_eq!(ask(1), None);
        for _ in 0..5 {
            sleep(LINGER / 2).await;
            assert_eq!(ask(2), Some(1));
        }
        sleep(LINGER * 2).await;
        assert_eq!(ask(3), None);
    }
}
