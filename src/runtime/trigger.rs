//! Futures that end when there is a reason to look again.

/// Ends when there is a reason to look again.
pub type Trigger = futures::future::BoxFuture<'static, ()>;

/// Ends with the first of the wakers, and never if there is none.
pub async fn any_of(wakers: impl IntoIterator<Item = impl Future<Output = ()>>) {
    use futures::{StreamExt, stream::FuturesUnordered};
    if wakers.into_iter().collect::<FuturesUnordered<_>>().next().await.is_none() {
        std::future::pending::<()>().await;
    }
}
