//! A source's files on disk: what `source` gives and `render` takes.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A directory of plain files that nobody changes. It is removed when dropped.
pub struct Tree {
    directory: TempDir,
    files: Vec<PathBuf>,
    links: Vec<PathBuf>,
    size: u64,
}

impl Tree {
    pub fn new(
        directory: TempDir,
        mut files: Vec<PathBuf>,
        links: Vec<PathBuf>,
        size: u64,
    ) -> Self {
        files.sort();
        files.dedup();
        Self { directory, files, links, size }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The files at any depth below `directory`, relative to the tree, in order.
    pub fn files(&self, directory: &Path) -> &[PathBuf] {
        let from = &self.files[self.files.partition_point(|file| file.as_path() < directory)..];
        &from[..from.partition_point(|file| file.starts_with(directory))]
    }

    /// The symlinks that were left out.
    pub fn links(&self) -> &[PathBuf] {
        &self.links
    }

    /// Bytes on disk.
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
