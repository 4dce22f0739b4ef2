//! One download and one extraction per digest, however many instances use it.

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
    pub packed: Size,
    pub unpacked: Size,
    pub files: usize,
    /// For all trees together. Those in use stay, so the cache may exceed it while they are.
    pub cache: Size,
}

pub struct Artifacts {
    http: reqwest::Client,
    directory: PathBuf,
    limits: Limits,
    slots: Mutex<HashMap<Digest, Slot>>,
}

struct Slot {
    tree: Arc<OnceCell<Arc<Tree>>>,
    used: Instant,
}

impl Slot {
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
        Self { http, directory, limits, slots: Mutex::default() }
    }

    pub fn has(&self, artifact: &Artifact) -> bool {
        artifact.digest.parse().is_ok_and(|digest: Digest| lock(&self.slots).contains_key(&digest))
    }

    pub async fn fetch(&self, artifact: &Artifact, timeout: Duration) -> Result<Arc<Tree>, Error> {
        let digest: Digest = artifact.digest.parse()?;
        let cell = {
            let (mut slots, used) = (lock(&self.slots), Instant::now());
            let slot = slots.entry(digest.clone()).or_insert(Slot { tree: Arc::default(), used });
            slot.used = used;
            Arc::clone(&slot.tree)
        };
        if let Some(tree) = cell.get() {
            return Ok(Arc::clone(tree));
        }
        let loaded = cell.get_or_try_init(|| self.load(&artifact.url, &digest));
        let tree = tokio::time::timeout(timeout, loaded).await.map(|tree| tree.map(Arc::clone));
        drop(cell);
        let evicted = self.evict();
        // Dropping a tree removes its files, which takes a while.
        tokio::task::spawn_blocking(move || drop(evicted));
        tree.unwrap_or(Err(Error::Timeout(timeout)))
    }

    async fn load(&self, url: &str, digest: &Digest) -> Result<Arc<Tree>, Error> {
        let (directory, limits) = (self.directory.clone(), self.limits);
        let archive = download(&self.http, url, digest, limits.packed, &directory).await?;
        let tree = tokio::task::spawn_blocking(move || extract(archive, &directory, &limits)).await;
        tree.map_err(|error| Error::Store(error.into()))?.map(Arc::new)
    }

    /// Takes out the least recently used trees until the rest fit.
    fn evict(&self) -> Vec<Slot> {
        let mut slots = lock(&self.slots);
        slots.retain(|_, slot| slot.tree.initialized() || slot.is_in_use());
        let mut size: u64 = slots.values().map(Slot::size).sum();
        let mut evicted = Vec::new();
        while size > self.limits.cache.0 {
            let idle = slots.iter().filter(|(_, slot)| !slot.is_in_use());
            let oldest = idle.min_by_key(|(_, slot)| slot.used).map(|(digest, _)| digest.clone());
            let Some(slot) = oldest.and_then(|digest| slots.remove(&digest)) else { break };
            size = size.saturating_sub(slot.size());
            evicted.push(slot);
        }
        evicted
    }
}
