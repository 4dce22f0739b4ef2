//! Metadata watches that tell when an object is worth reading again. They only wake runs: nothing
//! that they see is reported, and they keep two numbers for each object that someone asked about.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::{ApiResource, ObjectMeta},
    runtime::{watcher, watcher::Event},
};
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::fingerprint::{WatchedMeta, fingerprint, version};
use crate::{
    cluster::Resource,
    object::{GroupKind, NamespacedName, ObjectId},
    runtime::{lock, watch as watch_errors},
};

/// How long the first probes of a kind wait for its watch, before they go on without it.
const FIRST_LIST: Duration = Duration::from_secs(2);
/// How long a watch that nobody uses is kept, at least.
const LINGER: Duration = Duration::from_mins(10);
/// How often a wait looks by itself while its watch is broken.
const FALLBACK: Duration = Duration::from_secs(5);

/// A kind, and a namespace if the watch is confined to one.
type Key = (GroupKind, String);
type Registry = Mutex<HashMap<Key, (Arc<Kind>, AbortOnDropHandle<()>)>>;

pub struct Watches {
    client: Client,
    kinds: Arc<Registry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Current,
    Broken,
    Forbidden,
}

struct Kind {
    started: Instant,
    state: watch::Sender<State>,
    objects: Mutex<HashMap<NamespacedName, Weak<Object>>>,
}

struct Object {
    kind: Arc<Kind>,
    latest: Mutex<Mark>,
    bell: Notify,
}

/// An object at one moment.
#[derive(Clone, Copy, Default)]
struct Mark {
    version: u64,
    /// Zero when absent.
    fingerprint: u64,
    /// How often it has gone while the watch was down, which leaves no version to compare.
    losses: u32,
}

/// Compares what a run has read with what the watch has seen since.
#[derive(Clone)]
pub struct ObjectWatch {
    object: Arc<Object>,
    read: Mark,
}

impl ObjectWatch {
    /// One that no watch feeds.
    pub fn blind() -> Self {
        let kind = Arc::new(Kind {
            started: Instant::now(),
            state: watch::Sender::new(State::Broken),
            objects: Mutex::default(),
        });
        Self {
            object: Arc::new(Object { kind, latest: Mutex::default(), bell: Notify::new() }),
            read: Mark::default(),
        }
    }

    /// Notes what a read or write gave.
    pub fn saw(&mut self, live: Option<&Value>) {
        self.read.fingerprint = live.map_or(0, |live| fingerprint(&live["metadata"]));
        self.read.version = live.map_or(self.read.version, |live| version(&live["metadata"]));
    }

    /// Whether the absence of news means anything.
    pub fn is_current(&self) -> bool {
        *self.object.kind.state.borrow() == State::Current
    }

    /// Whether the object has changed in any way.
    pub fn has_changed(&self) -> bool {
        let latest = *lock(&self.object.latest);
        latest.losses != self.read.losses || latest.version > self.read.version
    }

    /// Whether it has changed in a way that may be drift.
    pub fn may_have_drifted(&self) -> bool {
        let latest = *lock(&self.object.latest);
        latest.losses != self.read.losses
            || (latest.version > self.read.version && latest.fingerprint != self.read.fingerprint)
    }

    pub fn version(&self) -> u64 {
        self.read.version.max(lock(&self.object.latest).version)
    }

    pub async fn touched(self) {
        self.until(Self::has_changed).await;
    }

    /// For a wait that has no interval to fall back on.
    pub async fn touched_or_due(self) {
        while tokio::time::timeout(FALLBACK, self.until(Self::has_changed)).await.is_err()
            && self.is_current()
        {}
    }

    pub async fn until(&self, test: fn(&Self) -> bool) {
        loop {
            let rung = self.object.bell.notified();
            if test(self) {
                return;
            }
            rung.await;
        }
    }
}

/// Waits for the next look at something that may have no probe.
pub async fn next_look(probe: Option<ObjectWatch>) {
    match probe {
        Some(probe) => probe.touched_or_due().await,
        None => tokio::time::sleep(FALLBACK).await,
    }
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, kinds: Arc::default() }
    }

    pub async fn probe(&self, resource: &Resource, id: &ObjectId) -> ObjectWatch {
        let name =
            NamespacedName::new(if resource.is_namespaced { &id.namespace } else { "" }, &id.name);
        let mut object = self.subscribe(resource, "", &name).await;
        // A credential for a few namespaces can still watch those.
        if *object.kind.state.borrow() == State::Forbidden && resource.is_namespaced {
            object = self.subscribe(resource, &id.namespace, &name).await;
        }
        let read = *lock(&object.latest);
        ObjectWatch { object, read }
    }

    async fn subscribe(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &NamespacedName,
    ) -> Arc<Object> {
        let key = (GroupKind::new(&resource.api.group, &resource.api.kind), namespace.to_owned());
        let object = {
            let mut kinds = lock(&self.kinds);
            let (kind, _) =
                kinds.entry(key.clone()).or_insert_with(|| self.start(key, &resource.api));
            let mut objects = lock(&kind.objects);
            objects.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let object = Arc::new(Object {
                    kind: Arc::clone(kind),
                    latest: Mutex::default(),
                    bell: Notify::new(),
                });
                objects.insert(name.clone(), Arc::downgrade(&object));
                object
            })
        };
        let mut state = object.kind.state.subscribe();
        let _ = tokio::time::timeout_at(
            object.kind.started + FIRST_LIST,
            state.wait_for(|state| *state != State::Starting),
        )
        .await;
        object
    }

    fn start(&self, key: Key, resource: &ApiResource) -> (Arc<Kind>, AbortOnDropHandle<()>) {
        let kind = Arc::new(Kind {
            started: Instant::now(),
            state: watch::Sender::new(State::Starting),
            objects: Mutex::default(),
        });
        let api = match &*key.1 {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        };
        let (watched, registry) = (Arc::clone(&kind), Arc::downgrade(&self.kinds));
        let task = tokio::spawn(async move {
            let retire = |only_if_unused: bool| {
                let Some(registry) = registry.upgrade() else { return true };
                let mut kinds = lock(&registry);
                lock(&watched.objects).retain(|_, object| object.strong_count() > 0);
                let goes = !only_if_unused || lock(&watched.objects).is_empty();
                if goes {
                    watched.state.send_replace(State::Broken);
                    watched.lose(|_| true);
                    kinds.remove(&key);
                }
                goes
            };
            let unused = async {
                loop {
                    tokio::time::sleep(LINGER).await;
                    if retire(true) {
                        return;
                    }
                }
            };
            tokio::select! {
                () = watched.follow(api, &key.0.kind) => drop(retire(false)),
                () = unused => {}
            }
        });
        (kind, AbortOnDropHandle::new(task))
    }
}

impl Kind {
    /// Returns when the kind is no longer served at this version.
    async fn follow(&self, api: Api<WatchedMeta>, name: &str) {
        let mut pause = watch_errors::Pause::default();
        loop {
            // After any error the objects are listed again, which also tells when all is well.
            let mut events = watcher(api.clone(), watcher::Config::default()).boxed();
            let mut listed = HashSet::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(object)) => {
                        listed.extend(self.note(&object, object.fingerprint));
                    }
                    Ok(Event::InitDone) => {
                        self.lose(|name| !listed.contains(name));
                        listed = HashSet::new();
                        self.state.send_replace(State::Current);
                    }
                    Ok(Event::Apply(object)) => drop(self.note(&object, object.fingerprint)),
                    Ok(Event::Delete(object)) => drop(self.note(&object, 0)),
                    Err(error) if watch_errors::is_gone(&error) => return,
                    Err(error) => {
                        let state = if watch_errors::is_forbidden(&error) {
                            State::Forbidden
                        } else {
                            State::Broken
                        };
                        if self.state.send_replace(state) != state {
                            watch_errors::log(name, &error);
                        }
                        pause.after(&error).await;
                        break;
                    }
                }
            }
        }
    }

    fn note(&self, sighting: &WatchedMeta, fingerprint: u64) -> Option<NamespacedName> {
        let ObjectMeta { namespace, name, .. } = &sighting.metadata;
        let name = NamespacedName::new(namespace.as_deref().unwrap_or_default(), name.as_deref()?);
        let object = lock(&self.objects).get(&name)?.upgrade()?;
        let mut latest = lock(&object.latest);
        *latest = Mark { version: sighting.version, fingerprint, ..*latest };
        object.bell.notify_waiters();
        Some(name)
    }

    fn lose(&self, is_lost: impl Fn(&NamespacedName) -> bool) {
        // Those who wait for the first list have read nothing yet, and take their marks after this.
        for (_, object) in lock(&self.objects).iter().filter(|(name, _)| is_lost(name)) {
            if let Some(object) = object.upgrade() {
                lock(&object.latest).losses += 1;
                object.bell.notify_waiters();
            }
        }
    }
}
