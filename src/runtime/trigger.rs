//! Futures that end when there is a reason to look at something again.

use std::time::Duration;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, pending, select_all},
    stream::FuturesUnordered,
};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

/// Ends when there is a reason to look again. A trigger compares with what was read when it was
/// made, so it also tells of a change that came before it was first polled.
pub type Trigger = BoxFuture<'static, ()>;

/// So many triggers are all polled whenever one is woken. That takes less memory than telling which
/// one it was, and every instance at rest holds several lists of them.
const FEW: usize = 16;

/// Ends with the first of the triggers, and never if there is none.
pub fn any_of(
    triggers: impl IntoIterator<Item = impl Future<Output = ()> + Send + 'static>,
) -> Trigger {
    let triggers = Vec::from_iter(triggers);
    match triggers.len() {
        0 => pending().boxed(),
        1..=FEW => select_all(triggers.into_iter().map(Box::pin)).map(drop).boxed(),
        _ => FuturesUnordered::from_iter(triggers).into_future().map(drop).boxed(),
    }
}

/// Ends at the given time.
pub fn at(time: Instant) -> Trigger {
    tokio::time::sleep_until(time).boxed()
}

/// Ends at a time of the wall clock, which may be set, or go on while the machine sleeps.
pub fn on_the_clock(time: Timestamp) -> Trigger {
    async move {
        while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now()))
            && !left.is_zero()
        {
            sleep(left.min(Duration::from_mins(1))).await;
        }
    }
    .boxed()
}
