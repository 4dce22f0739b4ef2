//! Futures that end when there is a reason to look at something again.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::Instant;

/// Ends when there is a reason to look again. A trigger compares with what was read when it was
/// made, so it also tells of a change that came before it was first polled.
pub type Trigger = BoxFuture<'static, ()>;

/// Ends with the first of the triggers, and never if there is none.
pub fn any_of(
    triggers: impl IntoIterator<Item = impl Future<Output = ()> + Send + 'static>,
) -> Trigger {
    let mut triggers: FuturesUnordered<_> = triggers.into_iter().collect();
    async move {
        if triggers.next().await.is_none() {
            std::future::pending::<()>().await;
        }
    }
    .boxed()
}

/// Ends at the given time.
pub fn at(time: Instant) -> Trigger {
    tokio::time::sleep_until(time).boxed()
}
