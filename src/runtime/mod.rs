//! Concurrency and process plumbing that knows nothing of CUE or of our API.

mod api;
pub mod backoff;
mod fair_semaphore;
mod held_slot;
mod scratch;
mod trigger;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use api::dynamic_api;
pub use fair_semaphore::{FairSemaphore, Priority, Slot};
use futures::{StreamExt, stream};
pub use held_slot::HeldSlot;
pub use scratch::Scratch;
pub use trigger::{Trigger, any_of, at, on_the_clock};

/// Locks a mutex even after a panic, so that a panic in one reconcile does not spread to others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

/// Runs up to `limit` of the futures at a time, and returns their outputs in the given order.
pub fn concurrently<F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Vec<F::Output>> {
    // `buffered` would keep the order too, but lets one slow future hold up all later ones.
    let numbered = |(index, future): (usize, F)| async move { (index, future.await) };
    let futures: Vec<_> = futures.into_iter().enumerate().map(numbered).collect();
    async move {
        let mut done: Vec<_> = stream::iter(futures).buffer_unordered(limit).collect().await;
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, output)| output).collect()
    }
}
