//! Answers a query from a cluster, and tells when that answer no longer holds.

use std::{ops::ControlFlow, time::Duration};

use futures::{FutureExt, future::Shared};
use kube::api::ListParams;
use tokio::time::{Instant, sleep_until};

use super::{Answer, Error, Problem, Query};
use crate::{
    cluster::{self, Cluster, Content, ObjectApi, SelectionWatch},
    object::{ObjectId, RELEASE_TYPE, split_api_version},
    runtime::Trigger,
};

/// Objects that keep changing are read no more often than this.
const PAUSE: Duration = Duration::from_secs(1);
/// A slow read is followed by a pause of so many times its length.
const PAUSE_PER_READ: u32 = 10;

/// Tells when a query has another answer. A change to other fields costs a read, and wakes nobody.
#[derive(Clone)]
pub struct LookupWatch {
    selection: SelectionWatch,
    changed: Shared<Trigger>,
}

impl Query {
    /// The watch that comes with the answer tells when any field of those objects may have changed.
    pub async fn read(&self, api: &ObjectApi) -> Result<(Answer, SelectionWatch), Error> {
        let unreadable = |cause: cluster::Error| {
            self.error(Problem::Read { subject: self.to_string(), cause: cause.into() })
        };
        let ObjectId { kind, namespace, name } = &self.id;
        let (_, version) = split_api_version(&self.lookup.api_version);
        let kind = api.resolve(kind, version).await.map_err(unreadable)?;
        let namespace = kind.is_namespaced.then_some(namespace.as_str());
        // The watch comes first, or a change right after the read could pass unseen.
        let watch = api.watch_selection(&kind, namespace, self.selector.clone()).await;
        let mut answer = Answer::default();
        let Some(selector) = &self.selector else {
            watch.saw([name.clone()]);
            if let Some(object) = api.get(&kind, &self.id).await.map_err(unreadable)? {
                self.add(&mut answer, object)?;
            }
            return Ok((answer, watch));
        };

        let mut selection = ListParams::default().labels_from(selector);
        if self.id.kind.is_secret() {
            selection = selection.fields(&format!("type!={RELEASE_TYPE}"));
        }
        let content = if self.needs_only_metadata() { Content::Metadata } else { Content::Whole };
        let mut names = Vec::new();
        let listing = api.for_each(&kind, namespace, selection, content, |object| {
            names.extend(object["metadata"]["name"].as_str().map(str::to_owned));
            self.add(&mut answer, object).map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        listing.await.map_err(unreadable)?.map_or(Ok(()), Err)?;
        watch.saw(names);
        Ok((answer, watch))
    }
}

impl LookupWatch {
    /// `digest` is that of the answer which came with `selection`.
    pub fn new(query: Query, cluster: Cluster, digest: String, selection: SelectionWatch) -> Self {
        let mut watch = selection.clone();
        let changed = async move {
            let mut not_before = Instant::now();
            loop {
                watch.changed().await;
                sleep_until(not_before).await;
                let start = Instant::now();
                // The reconcile that follows an error meets it again, and reports it.
                match query.read(&cluster.with_timeout()).await {
                    Ok((answer, next)) if answer.digest() == digest => watch = next,
                    _ => return,
                }
                not_before = Instant::now() + PAUSE.max(start.elapsed() * PAUSE_PER_READ);
            }
        };
        Self { selection, changed: changed.boxed().shared() }
    }

    pub fn changed(&self) -> Trigger {
        self.changed.clone().boxed()
    }

    pub fn is_working(&self) -> bool {
        self.selection.is_working()
    }
}
