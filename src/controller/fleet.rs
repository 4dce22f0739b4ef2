//! Watches CueInstances, and keeps one worker for each that is ours to serve.
//!
//! kube's `Controller` is not used: it can neither interrupt a run nor let one wait outside its
//! limit on concurrency.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use tokio::task::{Id, JoinSet};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Context, GRACE, policies, worker};
use crate::{
    api::{Instance, KIND, RawObject},
    object::{GROUP, NamespacedName},
    runtime::watch as watch_errors,
};

struct Fleet<'a> {
    cx: &'a Arc<Context>,
    workers: JoinSet<()>,
    names: HashMap<Id, NamespacedName>,
    busy: HashSet<NamespacedName>,
    listed: Vec<Arc<Instance>>,
}

/// Returns after shutdown, when no worker can write any more.
pub async fn run(cx: &Arc<Context>) {
    let mut fleet = Fleet {
        cx,
        workers: JoinSet::new(),
        names: HashMap::new(),
        busy: HashSet::new(),
        listed: Vec::new(),
    };
    let mut events = watch_errors::required(KIND, cx.directory.api(cx.namespace.as_deref()));
    let _policies = AbortOnDropHandle::new(tokio::spawn(policies::follow(Arc::clone(cx))));
    loop {
        tokio::select! {
            () = cx.shutdown.cancelled() => break,
            Some(event) = events.next() => fleet.take(event),
            Some(ended) = fleet.workers.join_next_with_id() => fleet.retire(ended.map_or_else(|error| error.id(), |(id, ())| id)),
        }
    }
    let _ =
        tokio::time::timeout(GRACE, async { while fleet.workers.join_next().await.is_some() {} })
            .await;
    fleet.workers.shutdown().await;
}

impl Fleet<'_> {
    fn take(&mut self, event: Event<RawObject>) {
        let directory = &self.cx.directory;
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(stored) => self.listed.push(Arc::new(stored.into())),
            Event::InitDone => {
                directory.replace(std::mem::take(&mut self.listed));
                directory.select(|_| true).iter().for_each(|instance| self.staff(instance));
                tracing::info!(instances = self.busy.len(), "watching");
            }
            Event::Apply(stored) => self.staff(&directory.update(stored)),
            Event::Delete(stored) => directory.remove(&stored.name()),
        }
    }

    fn staff(&mut self, instance: &Instance) {
        if self.cx.serves(instance) && self.busy.insert(instance.name.clone()) {
            let NamespacedName { namespace, name } = &instance.name;
            let span = tracing::error_span!(
                "run",
                controller = "cueinstance",
                controllerGroup = GROUP,
                controllerKind = KIND,
                name,
                namespace
            );
            let work = worker::work(
                Arc::clone(self.cx),
                instance.name.clone(),
                instance.metadata.uid.clone(),
            );
            self.names
                .insert(self.workers.spawn(work.instrument(span)).id(), instance.name.clone());
        }
    }

    /// The name may belong to a new object by now.
    fn retire(&mut self, id: Id) {
        let Some(name) = self.names.remove(&id) else { return };
        self.busy.remove(&name);
        self.cx.metrics.forget(&name);
        if let Some(instance) = self.cx.directory.get(&name) {
            self.staff(&instance);
        }
    }
}
