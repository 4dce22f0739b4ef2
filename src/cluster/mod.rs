//! Access to a cluster: connections, discovery, requests and watches.

mod client;
mod connect;
mod discovery;
mod kubeconfig;
mod metered;
mod scopes;
pub mod watch;

pub use client::{Cluster, Error};
pub use connect::{Clusters, Connection};
pub use discovery::Resource;
pub use kubeconfig::Trust;
pub use scopes::Scopes;
pub use watch::registry::{ObjectWatch, Watches, next_look};
