//! Concurrency and process plumbing that knows nothing of CUE or of our API.

mod api;
pub mod backoff;
mod fair_semaphore;
mod held_slot;
mod scratch;
mod sweep;
mod trigger;
pub mod watch;

use std::{
    future::poll_fn,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Poll, ready},
};

pub use api::dynamic_api;
pub use fair_semaphore::{FairSemaphore, Priority, Slot};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
pub use held_slot::HeldSlot;
pub use scratch::Scratch;
pub use sweep::Sweep;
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

/// Runs up to `limit` of the futures at a time, and returns their outputs in the given order. Each is
/// taken from the iterator only when its turn comes, since thousands of them would take much memory.
pub fn concurrently<'a, F: Future>(
    limit: usize,
    futures: impl IntoIterator<Item = F, IntoIter: Send + 'a>,
) -> impl Future<Output = Vec<F::Output>> {
    // With the type of the caller's closure in it, the compiler could not show the future to be `Send`.
    let futures: Box<dyn Iterator<Item = F> + Send + 'a> = Box::new(futures.into_iter());
    // `buffered` would keep the order too, but lets one slow future hold up all later ones.
    let mut futures = futures.enumerate();
    let mut running = FuturesUnordered::new();
    let mut done = Vec::new();
    poll_fn(move |context| {
        loop {
            let next = futures.by_ref().take(limit - running.len());
            running.extend(next.map(|(index, future)| future.map(move |output| (index, output))));
            match ready!(running.poll_next_unpin(context)) {
                Some(output) => done.push(output),
                None => break,
            }
        }
        done.sort_by_key(|(index, _)| *index);
        Poll::Ready(done.drain(..).map(|(_, output)| output).collect())
    })
}
