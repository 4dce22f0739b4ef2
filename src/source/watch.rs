//! Reads Flux sources, and tells when their artifacts change.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::ApiResource,
    runtime::{watcher, watcher::Event},
};
use serde::Deserialize;
use tokio::sync::watch;

use super::{Artifact, Error};
use crate::{
    api::{RawObject, version_of},
    object::{NamespacedName, ObjectId, is_name},
    runtime::{lock, watch as watch_errors},
};

/// A kind, and the namespace to which its watch is confined, if it is.
type Key = (String, Option<String>);

/// A kind is discovered and watched from its first use, so one that is not installed costs nothing.
pub struct Sources {
    client: Client,
    by_namespace: bool,
    kinds: Arc<Mutex<HashMap<Key, Arc<Kind>>>>,
}

struct Kind {
    resource: ApiResource,
    is_current: Arc<AtomicBool>,
    sources: Mutex<HashMap<NamespacedName, watch::Sender<Seen>>>,
}

/// A source at one moment.
#[derive(Clone, Default)]
struct Seen {
    version: u64,
    exists: bool,
    artifact: Option<Artifact>,
}

impl Seen {
    fn of(source: &RawObject) -> Self {
        #[derive(Deserialize)]
        struct Status {
            artifact: Option<Artifact>,
        }
        let artifact = source.status::<Status>().ok().and_then(|status| status.artifact);
        Self { version: version_of(&source.metadata), exists: true, artifact }
    }

    fn supersedes(&self, read: &Self) -> bool {
        self.version > read.version
            && (self.exists, &self.artifact) != (read.exists, &read.artifact)
    }
}

/// Tells when a source differs from what a run has read.
#[derive(Clone, Default)]
pub struct SourceWatch(Option<(watch::Receiver<Seen>, Arc<Seen>, Arc<AtomicBool>)>);

impl SourceWatch {
    pub async fn changed(self) {
        let Some((mut receiver, read, _)) = self.0 else { return std::future::pending().await };
        // An error means that the kind is no longer served, which is a change too.
        let _ = receiver.wait_for(|seen| seen.supersedes(&read)).await;
    }

    pub fn has_changed(&self) -> bool {
        self.0.as_ref().is_some_and(|(receiver, read, _)| receiver.borrow().supersedes(read))
    }

    pub fn is_watched(&self) -> bool {
        self.0.as_ref().is_some_and(|(.., is_current)| is_current.load(Ordering::Relaxed))
    }
}

impl Sources {
    /// `by_namespace` is for a controller that may not watch the whole cluster.
    pub fn new(client: Client, by_namespace: bool) -> Self {
        Self { client, by_namespace, kinds: Arc::default() }
    }

    /// Reads a source's artifact: from the watch, unless `is_fresh` or the watch has none.
    /// Even on an error, `changes` tells when to read it again.
    pub async fn artifact(
        &self,
        id: &ObjectId,
        is_fresh: bool,
        changes: &mut SourceWatch,
    ) -> Result<Artifact, Error> {
        if !is_name(&id.name) || !is_name(&id.namespace) {
            return Err(Error::Missing(id.clone()));
        }
        let kind = self.kind(id).await?;
        // Subscribing first leaves no gap in which a change could pass unseen.
        let name = NamespacedName::new(&id.namespace, &id.name);
        let receiver = lock(&kind.sources).entry(name).or_default().subscribe();
        let mut read = receiver.borrow().clone();
        if is_fresh || read.artifact.is_none() || !kind.is_current.load(Ordering::Relaxed) {
            let api = Api::<RawObject>::namespaced_with(
                self.client.clone(),
                &id.namespace,
                &kind.resource,
            );
            let source = api.get_opt(&id.name).await.map_err(|source| unreadable(id, source))?;
            read =
                source.as_ref().map_or(Seen { version: read.version, ..Seen::default() }, Seen::of);
            // A watch that lags must not take anyone back to an older revision.
            kind.note(NamespacedName::new(&id.namespace, &id.name), read.clone());
        }
        let (artifact, exists) = (read.artifact.clone(), read.exists);
        *changes = SourceWatch(Some((receiver, read.into(), Arc::clone(&kind.is_current))));
        artifact.ok_or_else(|| {
            if exists { Error::NoArtifact(id.clone()) } else { Error::Missing(id.clone()) }
        })
    }

    async fn kind(&self, id: &ObjectId) -> Result<Arc<Kind>, Error> {
        let name = &id.kind.kind;
        let key = (name.clone(), self.by_namespace.then(|| id.namespace.clone()));
        if let Some(kind) = lock(&self.kinds).get(&key) {
            return Ok(Arc::clone(kind));
        }
        let served = match kube::discovery::group(&self.client, &id.kind.group).await {
            Ok(group) => group.resources_by_stability(),
            Err(kube::Error::Discovery(_)) => Vec::new(),
            Err(source) => return Err(unreadable(id, source)),
        };
        let resource = served.into_iter().map(|(resource, _)| resource).find(|r| r.kind == *name);
        let resource = resource.ok_or_else(|| Error::NotInstalled(name.clone()))?;
        let mut kinds = lock(&self.kinds);
        let kind = kinds.entry(key.clone()).or_insert_with(|| {
            let api = match &key.1 {
                Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
                None => Api::all_with(self.client.clone(), &resource),
            };
            let kind =
                Arc::new(Kind { resource, is_current: Arc::default(), sources: Mutex::default() });
            let (kinds, watched) = (Arc::clone(&self.kinds), Arc::clone(&kind));
            tokio::spawn(async move {
                watched.follow(api).await;
                lock(&kinds).remove(&key);
            });
            kind
        });
        Ok(Arc::clone(kind))
    }
}

fn unreadable(id: &ObjectId, source: kube::Error) -> Error {
    Error::Read { id: id.clone(), source: source.into() }
}

impl Kind {
    fn note(&self, name: NamespacedName, new: Seen) {
        lock(&self.sources).entry(name).or_default().send_if_modified(|seen| {
            let is_newer = new.version > seen.version;
            if is_newer {
                *seen = new;
            }
            is_newer
        });
    }

    /// Returns when the cluster stops serving this version of the kind.
    async fn follow(&self, api: Api<RawObject>) {
        let mut pause = watch_errors::Pause::default();
        loop {
            // After any error the sources are listed again, which also tells when all is well.
            let mut events = watcher(api.clone(), watcher::Config::default()).boxed();
            let mut unlisted = HashSet::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => unlisted = lock(&self.sources).keys().cloned().collect(),
                    Ok(Event::Apply(source) | Event::InitApply(source)) => {
                        unlisted.remove(&source.name());
                        self.note(source.name(), Seen::of(&source));
                    }
                    Ok(Event::Delete(source)) => {
                        self.note(
                            source.name(),
                            Seen { version: version_of(&source.metadata), ..Seen::default() },
                        );
                        lock(&self.sources)
                            .retain(|_, seen| seen.receiver_count() > 0 || seen.borrow().exists);
                    }
                    // What went while the watch was down has no last version; dropping it wakes its readers.
                    Ok(Event::InitDone) => {
                        lock(&self.sources).retain(|name, seen| {
                            !(unlisted.contains(name) && seen.borrow().exists)
                        });
                        self.is_current.store(true, Ordering::Relaxed);
                    }
                    Err(error) if watch_errors::is_gone(&error) => return,
                    Err(error) => {
                        self.is_current.store(false, Ordering::Relaxed);
                        watch_errors::log(&self.resource.kind, &error);
                        pause.after(&error).await;
                        break;
                    }
                }
            }
        }
    }
}
