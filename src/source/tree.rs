//! A source's files on disk, which `source` produces and `render` reads.
//!
//! A tree never changes, so any number of builds can share it. Its list of files is sorted, which
//! makes the files below any directory one slice.

use std::{
    path::{Path, PathBuf},
    sync::Weak,
};

use tempfile::TempDir;

use super::cache::Trees;

/// A directory of regular files.
pub struct Tree {
    path: PathBuf,
    /// If we created the directory, this removes it when the tree is dropped.
    owned: Option<TempDir>,
    files: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// A borrowed directory has these files too, and Flux's default rules ignore them.
    ignored: Vec<PathBuf>,
    size: u64,
    /// The cache that holds the tree, if one does.
    cache: Weak<Trees>,
}

impl Tree {
    /// Takes over a directory that holds exactly `files`.
    pub fn new(
        directory: TempDir,
        mut files: Vec<PathBuf>,
        links: Vec<PathBuf>,
        size: u64,
    ) -> Self {
        files.sort();
        files.dedup();
        Self {
            path: directory.path().to_owned(),
            owned: Some(directory),
            files,
            links,
            ignored: Vec::new(),
            size,
            cache: Weak::new(),
        }
    }

    /// Refers to a user's directory. Only `files` belong to the tree, and nothing is ever removed.
    pub fn borrowed(
        path: PathBuf,
        mut files: Vec<PathBuf>,
        links: Vec<PathBuf>,
        ignored: Vec<PathBuf>,
    ) -> Self {
        files.sort();
        files.dedup();
        Self { path, owned: None, files, links, ignored, size: 0, cache: Weak::new() }
    }

    pub(super) fn cached_in(self, cache: Weak<Trees>) -> Self {
        Self { cache, ..self }
    }

    /// Removes the cached trees that nobody uses, for a build that has found the disk full. Returns
    /// false if the tree is not from a cache.
    pub async fn make_room(&self) -> bool {
        let Some(cache) = self.cache.upgrade() else { return false };
        cache.shrink_to(0).await;
        true
    }

    /// Whether the directory holds exactly the tree's files.
    pub fn is_exact(&self) -> bool {
        self.owned.is_some()
    }

    /// Whether the tree has the directory. In a borrowed tree, one without files does not count.
    pub fn has_directory(&self, directory: &Path) -> bool {
        let is_there = self.is_exact() && self.path.join(directory).is_dir();
        is_there
            || directory.as_os_str().is_empty()
            || self.files(directory).first().is_some_and(|file| file != directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the files at any depth below `directory`, relative to the tree, in order.
    pub fn files(&self, directory: &Path) -> &[PathBuf] {
        let from = &self.files[self.files.partition_point(|file| file.as_path() < directory)..];
        &from[..from.partition_point(|file| file.starts_with(directory))]
    }

    /// Returns the paths of the symlinks that were left out.
    pub fn links(&self) -> &[PathBuf] {
        &self.links
    }

    /// Returns what is known to be missing although no rule of the user's says so.
    pub fn left_out(&self) -> impl Iterator<Item = &PathBuf> {
        self.links.iter().chain(&self.ignored)
    }

    /// Returns the bytes that the tree takes on disk, or zero if it is borrowed.
    pub fn size(&self) -> u64 {
        self.size
    }

    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> std::sync::Arc<Self> {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = directory.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        Self::new(directory, files.iter().map(|(name, _)| name.into()).collect(), vec![], 0).into()
    }
}
