//! Why the controller's process ends with an error.

use std::io;

use super::process::{leader, server};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make a working directory; set TMPDIR to a writable one")]
    Scratch(#[source] io::Error),
    #[error("cannot start")]
    Runtime(#[source] io::Error),
    #[error("cannot listen for signals")]
    Signals(#[source] io::Error),
    #[error("cue is not on the PATH; install it from cuelang.org")]
    NoCue,
    #[error("--watch-all-namespaces=false needs RUNTIME_NAMESPACE")]
    NoNamespace,
    #[error("cannot find a cluster; set KUBECONFIG, or run in a pod")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[from] kube::Error),
    #[error("cannot set up the HTTP client")]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Server(#[from] server::Error),
    #[error(transparent)]
    Election(#[from] leader::InvalidTiming),
    #[error("the Lease was not renewed in time, so another replica may be leading")]
    Deposed,
}
