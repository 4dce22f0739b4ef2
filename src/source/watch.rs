//! Reads Flux sources, and tells when their artifacts change.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::ApiResource,
    runtime::{WatchStreamExt, watcher, watcher::Event},
};
use serde::Deserialize;
use tokio::sync::watch;

use super::{Artifact, Error};
use crate::{
    api::{Name, ObjectId, Stored, version_of},
    lock,
};

/// A kind is discovered and watched from its first use, so one that is not installed costs nothing.
pub struct Sources {
    client: Client,
    kinds: Arc<Mutex<HashMap<String, Arc<Kind>>>>,
}

struct Kind {
    resource: ApiResource,
    sources: Mutex<HashMap<Name, watch::Sender<Seen>>>,
}

/// A source at one moment.
#[derive(Clone, Default)]
struct Seen {
    version: u64,
    exists: bool,
    artifact: Option<Artifact>,
}

impl Seen {
    fn of(source: &Stored) -> Self {
        #[derive(Deserialize)]
        struct Status {
            artifact: Option<Artifact>,
        }
        let artifact = source.status::<Status>().ok().and_then(|status| status.artifact);
        Self { version: version_of(&source.metadata), exists: true, artifact }
    }
}

/// Tells when a source differs from what a run has read.
#[derive(Default)]
pub struct Changes(Option<(watch::Receiver<Seen>, Seen)>);

impl Changes {
    pub async fn changed(&self) {
        let Some((receiver, read)) = &self.0 else { return std::future::pending().await };
        let differs = |seen: &Seen| {
            seen.version > read.version && (seen.exists, &seen.artifact) != (read.exists, &read.artifact)
        };
        // An error means that the kind is no longer served, which is a change too.
        let _ = receiver.clone().wait_for(differs).await;
    }
}

impl Sources {
    pub fn new(client: Client) -> Self {
        Self { client, kinds: Arc::default() }
    }

    /// Reads a source's artifact. Even on an error, `changes` tells when to read it again.
    pub async fn artifact(&self, id: &ObjectId, changes: &mut Changes) -> Result<Artifact, Error> {
        let kind = self.kind(id).await?;
        // Subscribing first leaves no gap in which a change could pass unseen.
        let name = Name::new(&id.namespace, &id.name);
        let receiver = lock(&kind.sources).entry(name).or_default().subscribe();
        let version = receiver.borrow().version;
        let api = Api::<Stored>::namespaced_with(self.client.clone(), &id.namespace, &kind.resource);
        let is_name = |text: &str| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
            text.bytes().all(allowed) && text.starts_with(|first: char| first != '.')
        };
        let source = if is_name(&id.name) && is_name(&id.namespace) {
            api.get_opt(&id.name).await.map_err(|source| unreadable(id, source))?
        } else {
            None
        };
        let read = source.as_ref().map_or(Seen { version, ..Seen::default() }, Seen::of);
        *changes = Changes(Some((receiver, read.clone())));
        match read.artifact {
            Some(artifact) => Ok(artifact),
            None if read.exists => Err(Error::NoArtifact(id.clone())),
            None => Err(Error::Missing(id.clone())),
        }
    }

    async fn kind(&self, id: &ObjectId) -> Result<Arc<Kind>, Error> {
        let name = &id.kind.kind;
        if let Some(kind) = lock(&self.kinds).get(name) {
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
        let kind = kinds.entry(name.clone()).or_insert_with(|| {
            let kind = Arc::new(Kind { resource, sources: Mutex::default() });
            let (client, kinds, watched) = (self.client.clone(), self.kinds.clone(), kind.clone());
            tokio::spawn(async move {
                watched.follow(client).await;
                lock(&kinds).remove(&watched.resource.kind);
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
    /// Returns when the cluster stops serving this version of the kind.
    async fn follow(&self, client: Client) {
        let api = Api::<Stored>::all_with(client, &self.resource);
        let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
        let mut unlisted = HashSet::new();
        while let Some(event) = events.next().await {
            let mut sources = lock(&self.sources);
            match event {
                Ok(Event::Init) => unlisted = sources.keys().cloned().collect(),
                Ok(Event::Apply(source) | Event::InitApply(source)) => {
                    unlisted.remove(&source.name());
                    sources.entry(source.name()).or_default().send_replace(Seen::of(&source));
                }
                Ok(Event::Delete(source)) => {
                    let gone = Seen { version: version_of(&source.metadata), ..Seen::default() };
                    sources.entry(source.name()).or_default().send_replace(gone);
                    sources.retain(|_, seen| seen.receiver_count() > 0 || seen.borrow().exists);
                }
                // What went while the watch was down has no last version; dropping it wakes its readers.
                Ok(Event::InitDone) => {
                    sources.retain(|name, seen| !(unlisted.contains(name) && seen.borrow().exists));
                }
                Err(error) if crate::watching::is_gone(&error) => return,
                Err(error) => crate::watching::log(&self.resource.kind, &error),
            }
        }
    }
}
