//! Temporary directories that are never removed on a thread of the async runtime.

use std::{
    io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// A private directory for one child process.
///
/// It may hold decrypted files, so blocking code calls [`remove`](Self::remove) as soon as the child
/// has ended. If it is dropped instead, as when a build is cancelled, it is removed in the background.
pub struct TempTree {
    path: PathBuf,
    directory: Option<TempDir>,
}

impl TempTree {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::tempdir_in(parent)?;
        Ok(Self { path: directory.path().to_owned(), directory: Some(directory) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Blocks until the directory is gone.
    pub fn remove(mut self) {
        self.directory = None;
    }
}

impl Drop for TempTree {
    fn drop(&mut self) {
        let Some(directory) = self.directory.take() else { return };
        // Without a runtime, or with one that is shutting down, the directory is dropped right here.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(directory));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_tree_dropped_on_the_runtime_is_removed_by_a_blocking_thread() {
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let tree = TempTree::new_in(&std::env::temp_dir()).unwrap();
        let path = tree.path().to_owned();
        runtime.block_on(async {
            let (release, released) = mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || released.recv());
            drop(tree);
            assert!(path.exists(), "the only blocking thread is busy");
            drop(release);
            tokio::task::spawn_blocking(|| ()).await.unwrap();
            assert!(!path.exists());
        });
    }
}
