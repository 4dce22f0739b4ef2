//! The web page of `flux-cue ui`.
//!
//! `server` lets a request past the `guard`, and parses its `address`. For that, `view` gathers
//! what `read` knows of the cluster, and the plain functions in `pages` turn it into HTML. `live`
//! sends the page again whenever it changes. Only `runs` writes, through the CLI's own actions.

mod action;
mod address;
mod filter;
mod graph;
mod guard;
mod live;
mod pages;
mod read;
mod runs;
mod server;
mod state;
mod view;

use std::sync::Arc;

pub use server::Server;

use self::{pages::Site, read::Reader, runs::Runs};
use super::kube::Kube;

pub struct Options {
    /// The user knows the cluster by this: the name of the context, or else the server's address.
    pub cluster: String,
    /// Without a namespace, it shows as many as the user may see.
    pub namespace: Option<String>,
    pub is_read_only: bool,
}

/// What all requests share.
struct App {
    site: Site,
    reader: Reader,
    runs: Runs,
    changes: Changes,
}

/// Tells every open page that something it may show has changed.
type Changes = tokio::sync::watch::Sender<()>;

impl App {
    fn start(kube: Kube, options: Options, base: String) -> Self {
        let (kube, changes) = (Arc::new(kube), Changes::default());
        Self {
            site: Site { base, cluster: options.cluster, is_read_only: options.is_read_only },
            reader: Reader::start(&kube, options.namespace, &changes),
            runs: Runs::new(kube, changes.clone()),
            changes,
        }
    }
}
