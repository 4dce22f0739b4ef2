//! Keeps unpacked artifacts on disk, by digest.
//!
//! An artifact is downloaded and unpacked once, however many instances ask for it at a time. A tree
//! is never evicted while it is in use. If the disk runs full, all the others are.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::HeaderMap;
use tokio::sync::{Notify, OnceCell};

use super::{
    Artifact, Error, Tree,
    digest::Digest,
    download::{Location, download, locate},
    extract::extract,
    is_disk_full,
    registry::Module,
};
use crate::{
    runtime::{blocking, lock},
    text::Size,
};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of one archive.
    pub packed: Size,
    /// The size of one archive's content.
    pub unpacked: Size,
    /// The number of files and directories in one archive.
    pub files: usize,
    /// The size of all trees together. The cache exceeds it if the trees in use are larger.
    pub cache: Size,
}

pub struct Artifacts {
    http: reqwest::Client,
    directory: PathBuf,
    limits: Limits,
    trees: Arc<Trees>,
    /// It is notified whenever a tree has been added.
    added: Notify,
}

#[derive(Default)]
pub struct Trees {
    by_digest: Mutex<HashMap<Digest, CachedTree>>,
    /// It is held while files are being removed, so that whoever needs room waits until it is there.
    removal: tokio::sync::Mutex<()>,
}

struct CachedTree {
    /// Each fetch in progress holds a clone.
    entry: Arc<Entry>,
    last_used: Instant,
}

#[derive(Default)]
struct Entry {
    /// It is empty until a download has succeeded.
    tree: OnceCell<Arc<Tree>>,
    last_failure: Mutex<Option<FailedLoad>>,
}

#[derive(Clone, Copy)]
enum Supplier<'a> {
    /// This is the URL of an artifact.
    Flux(&'a str),
    Registry(&'a Module),
}

impl Supplier<'_> {
    /// Two sources of one module may have different credentials, so each has its own name.
    fn name(self) -> String {
        match self {
            Self::Flux(url) => url.to_owned(),
            Self::Registry(module) => module.repository.id.to_string(),
        }
    }
}

struct FailedLoad {
    supplier: String,
    ended: Instant,
    error: Arc<Error>,
}

impl CachedTree {
    fn size(&self) -> u64 {
        self.entry.tree.get().map_or(0, |tree| tree.size())
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.entry) > 1
            || self.entry.tree.get().is_some_and(|tree| Arc::strong_count(tree) > 1)
    }
}

impl Artifacts {
    pub fn new(http: reqwest::Client, directory: PathBuf, limits: Limits) -> Self {
        Self { http, directory, limits, trees: Arc::default(), added: Notify::new() }
    }

    /// Whether the artifact is cached, or being fetched.
    pub fn has(&self, artifact: &Artifact) -> bool {
        let digest = artifact.digest.parse::<Digest>();
        digest.is_ok_and(|digest| lock(&self.trees.by_digest).contains_key(&digest))
    }

    /// Returns the verified tree of an artifact. It stays on disk for as long as it is held.
    pub async fn fetch(&self, artifact: &Artifact, timeout: Duration) -> Result<Arc<Tree>, Error> {
        self.get(Supplier::Flux(&artifact.url), &artifact.digest.parse()?, timeout).await
    }

    /// Returns the tree of an artifact once it is cached, and does nothing to get it there.
    pub async fn until_fetched(&self, artifact: &Artifact) -> Arc<Tree> {
        let cached = || {
            let trees = lock(&self.trees.by_digest);
            trees.get(&artifact.digest.parse().ok()?)?.entry.tree.get().cloned()
        };
        loop {
            let added = self.added.notified();
            if let Some(tree) = cached() {
                return tree;
            }
            added.await;
        }
    }

    /// Does the same as [`Self::fetch`] for all the layers of a Timoni module.
    pub async fn fetch_module(
        &self,
        module: &Module,
        timeout: Duration,
    ) -> Result<Arc<Tree>, Error> {
        self.get(Supplier::Registry(module), &module.repository.digest, timeout).await
    }

    async fn get(
        &self,
        from: Supplier<'_>,
        digest: &Digest,
        timeout: Duration,
    ) -> Result<Arc<Tree>, Error> {
        let entry = self.trees.touch(digest);
        if let Some(tree) = entry.tree.get() {
            return Ok(Arc::clone(tree));
        }
        let asked = Instant::now();
        let loaded = entry.tree.get_or_try_init(|| self.fill(&entry, from, digest, asked));
        let tree = tokio::time::timeout(timeout, loaded).await.map(|tree| tree.map(Arc::clone));
        self.added.notify_waiters();
        // While the entry is held, a failed download would count as in use and stay in the map.
        drop(entry);
        self.trees.shrink_to(self.limits.cache.0).await;
        tree.unwrap_or(Err(Error::Timeout(timeout)))
    }

    /// Those who have waited for a download share its failure. If each tried in turn, the last of many
    /// would report it very late.
    async fn fill(
        &self,
        entry: &Entry,
        from: Supplier<'_>,
        digest: &Digest,
        asked: Instant,
    ) -> Result<Arc<Tree>, Error> {
        if let Some(failed) = &*lock(&entry.last_failure)
            && failed.supplier == from.name()
            && failed.ended > asked
        {
            return Err(Error::Shared(Arc::clone(&failed.error)));
        }
        let mut loaded = self.load(from, digest).await;
        if matches!(&loaded, Err(Error::Store(error)) if is_disk_full(error)) {
            self.trees.shrink_to(0).await;
            loaded = self.load(from, digest).await;
        }
        loaded.map_err(|error| {
            let error = Arc::new(error);
            let failed = FailedLoad {
                supplier: from.name(),
                ended: Instant::now(),
                error: Arc::clone(&error),
            };
            *lock(&entry.last_failure) = Some(failed);
            Error::Shared(error)
        })
    }

    async fn load(&self, from: Supplier<'_>, digest: &Digest) -> Result<Arc<Tree>, Error> {
        let directory = self.directory.clone();
        let limits = self.limits;
        let archives = match from {
            Supplier::Flux(url) => {
                let url = locate(url, |name| std::env::var(name).ok())?;
                let from = Location { http: &self.http, url, headers: HeaderMap::new() };
                vec![download(&from, digest, limits.packed, &directory).await?]
            }
            Supplier::Registry(module) => {
                Box::pin(module.layers(limits.packed, &directory)).await?
            }
        };
        let tree =
            tokio::task::spawn_blocking(move || extract(archives, &directory, &limits)).await;
        let tree = tree.map_err(|error| Error::Store(error.into()))??;
        Ok(Arc::new(tree.cached_in(Arc::downgrade(&self.trees))))
    }
}

impl Trees {
    /// Removes the least recently used trees from the disk, until the rest fit or are in use.
    pub async fn shrink_to(&self, size: u64) {
        let _removal = self.removal.lock().await;
        let evicted = self.evict(size);
        // Dropping a tree removes its files, which takes a while.
        blocking(move || drop(evicted)).await;
    }

    /// Returns the entry for a digest, and marks it as used just now.
    fn touch(&self, digest: &Digest) -> Arc<Entry> {
        let now = Instant::now();
        let mut trees = lock(&self.by_digest);
        let cached = trees
            .entry(digest.clone())
            .or_insert_with(|| CachedTree { entry: Arc::default(), last_used: now });
        cached.last_used = now;
        Arc::clone(&cached.entry)
    }

    fn evict(&self, limit: u64) -> Vec<CachedTree> {
        let mut trees = lock(&self.by_digest);
        trees.retain(|_, cached| cached.entry.tree.initialized() || cached.is_in_use());
        let mut size: u64 = trees.values().map(CachedTree::size).sum();
        let mut evicted = Vec::new();
        while size > limit {
            let idle = trees.iter().filter(|(_, cached)| !cached.is_in_use());
            let oldest =
                idle.min_by_key(|(_, cached)| cached.last_used).map(|(digest, _)| digest.clone());
            let Some(cached) = oldest.and_then(|digest| trees.remove(&digest)) else { break };
            size = size.saturating_sub(cached.size());
            evicted.push(cached);
        }
        evicted
    }
}
