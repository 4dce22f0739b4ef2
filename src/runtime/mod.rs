//! Concurrency and process plumbing that knows nothing of CUE or of our API.

mod fair_semaphore;
mod scratch;
mod trigger;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use fair_semaphore::{FairSemaphore, Slot};
pub use scratch::Scratch;
pub use trigger::{Trigger, any_of};

/// Locks a mutex even after a panic, which must stay one run's problem.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs up to `limit` of the futures at a time, and keeps their order.
pub async fn concurrently<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    use futures::{StreamExt, stream::FuturesUnordered};
    let (mut running, mut done) = (FuturesUnordered::new(), Vec::new());
    for (index, future) in futures.into_iter().enumerate() {
        if running.len() >= limit {
            done.extend(running.next().await);
        }
        running.push(async move { (index, future.await) });
    }
    while let Some(result) = running.next().await {
        done.push(result);
    }
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, output)| output).collect()
}

/// Runs work that blocks on a thread of its own. A panic in it goes on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
