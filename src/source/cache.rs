//! Keeps unpacked artifacts on disk, by digest.
//!
//! An artifact is downloaded and unpacked once, however many instances ask for it at a time. A tree
//! is never evicted while it is in use.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::OnceCell;

use super::{Artifact, Error, Tree, digest::Digest, download::download, extract::extract};
use crate::{runtime::lock, text::Size};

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
    trees: Mutex<HashMap<Digest, CachedTree>>,
}

struct CachedTree {
    /// It is empty until a download has succeeded. Each fetch in progress holds a clone.
    tree: Arc<OnceCell<Arc<Tree>>>,
    last_used: Instant,
}

impl CachedTree {
    fn size(&self) -> u64 {
        self.tree.get().map_or(0, |tree| tree.size())
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.tree) > 1
            || self.tree.get().is_some_and(|tree| Arc::strong_count(tree) > 1)
    }
}

impl Artifacts {
    pub fn new(http: reqwest::Client, directory: PathBuf, limits: Limits) -> Self {
        Self { http, directory, limits, trees: Mutex::default() }
    }

    /// Whether the artifact is cached, or being fetched.
    pub fn has(&self, artifact: &Artifact) -> bool {
        artifact.digest.parse().is_ok_and(|digest: Digest| lock(&self.trees).contains_key(&digest))
    }

    /// Returns the verified tree of an artifact. It stays on disk for as long as it is held.
    pub async fn fetch(&self, artifact: &Artifact, timeout: Duration) -> Result<Arc<Tree>, Error> {
        let digest: Digest = artifact.digest.parse()?;
        let cell = self.touch(&digest);
        if let Some(tree) = cell.get() {
            return Ok(Arc::clone(tree));
        }
        let loaded = cell.get_or_try_init(|| self.load(&artifact.url, &digest));
        let tree = tokio::time::timeout(timeout, loaded).await.map(|tree| tree.map(Arc::clone));
        // While the cell is held, a failed download would count as in use and stay in the map.
        drop(cell);
        let evicted = self.evict();
        // Dropping a tree removes its files, which takes a while.
        tokio::task::spawn_blocking(move || drop(evicted));
        tree.unwrap_or(Err(Error::Timeout(timeout)))
    }

    /// Returns the cell for a digest, and marks it as used just now.
    fn touch(&self, digest: &Digest) -> Arc<OnceCell<Arc<Tree>>> {
        let now = Instant::now();
        let mut trees = lock(&self.trees);
        let cached = trees
            .entry(digest.clone())
            .or_insert_with(|| CachedTree { tree: Arc::default(), last_used: now });
        cached.last_used = now;
        Arc::clone(&cached.tree)
    }

    async fn load(&self, url: &str, digest: &Digest) -> Result<Arc<Tree>, Error> {
        let directory = self.directory.clone();
        let limits = self.limits;
        let archive = download(&self.http, url, digest, limits.packed, &directory).await?;
        let tree = tokio::task::spawn_blocking(move || extract(archive, &directory, &limits)).await;
        tree.map_err(|error| Error::Store(error.into()))?.map(Arc::new)
    }

    /// Takes out the least recently used trees until the rest fit.
    fn evict(&self) -> Vec<CachedTree> {
        let mut trees = lock(&self.trees);
        trees.retain(|_, cached| cached.tree.initialized() || cached.is_in_use());
        let mut size: u64 = trees.values().map(CachedTree::size).sum();
        let mut evicted = Vec::new();
        while size > self.limits.cache.0 {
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
