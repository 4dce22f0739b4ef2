//! From objects to a cluster: identity, discovery, apply, prune, health and live watches.
//! Knows no CUE.

mod apply;
mod claim;
mod client;
mod connect;
mod dependencies;
mod directory;
mod discovery;
mod health;
mod kubeconfig;
mod memory;
mod metered;
mod plan;
mod preview;
mod prune;
mod rollout;
mod scopes;
mod sighting;
mod teardown;
mod watches;

pub use apply::managers::override_managers;
pub use client::{Cluster, Error};
pub use connect::Clusters;
pub use dependencies::Dependencies;
pub use directory::Directory;
pub use health::cel::{self, Evaluator};
pub use health::kstatus::{Health, assess};
pub use kubeconfig::Trust;
pub use memory::Memory;
pub use plan::Plan;
pub use preview::Difference;
pub use rollout::{Action, Change, Findings, Host, News, Rollout, Settings, Stop};
pub use scopes::Scopes;
pub use watches::Probe;

/// Ends when there is a reason to look again.
pub type Waker = futures::future::BoxFuture<'static, ()>;

/// Ends with the first of the wakers, and never if there is none.
pub async fn first(wakers: impl IntoIterator<Item = impl Future<Output = ()>>) {
    use futures::{StreamExt, stream::FuturesUnordered};
    if wakers.into_iter().collect::<FuturesUnordered<_>>().next().await.is_none() {
        std::future::pending::<()>().await;
    }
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
