//! The process's private working directory.
//!
//! It may hold decrypted files, so only its owner can read it, and it does not outlast a restart.

use std::{
    fs::{self, DirEntry, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

const PREFIX: &str = "cue-controller-work-";

/// The directory is removed when this is dropped. If the process is killed, the next one removes it.
pub struct Scratch {
    path: PathBuf,
    /// Tells other processes that the directory is in use.
    _lock: File,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let parent = fs::canonicalize(std::env::temp_dir())?;
        remove_abandoned(&parent)?;
        let path = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        // The lock gets its name only once it is held. Otherwise another process could find it
        // free, and remove the directory as abandoned.
        let lock = File::create(path.join("new"))?;
        lock.lock()?;
        fs::rename(path.join("new"), path.join("lock"))?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes the working directories whose lock nobody holds. A pod's temporary volume outlives a
/// killed container, with whatever plaintext was in use.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        if !entry.file_name().to_string_lossy().starts_with(PREFIX) || !is_directory(&entry) {
            continue;
        }
        let Ok(lock) = File::open(entry.path().join("lock")) else { continue };
        if lock.try_lock().is_ok() {
            remove(&entry.path());
        }
    }
    Ok(())
}

/// Removes a tree as far as it can. `cue` makes the directories of its module cache read-only, so
/// they are made writable where that is needed.
fn remove(directory: &Path) {
    if fs::remove_dir_all(directory).is_ok() {
        return;
    }
    if fs::set_permissions(directory, Permissions::from_mode(0o700)).is_err() {
        return;
    }
    for entry in fs::read_dir(directory).into_iter().flatten().flatten().filter(is_directory) {
        remove(&entry.path());
    }
    let _ = fs::remove_dir_all(directory);
}

/// A symbolic link to a directory does not count, so that removal never leaves the tree.
fn is_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}
