//! The process's private working directory.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

const PREFIX: &str = "cue-controller-work-";

/// Removed when dropped, or else by the next process to start.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let parent = fs::canonicalize(std::env::temp_dir())?;
        // A pod's temporary volume outlives a killed container, with whatever plaintext was in use.
        for entry in fs::read_dir(&parent)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
        {
            let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_directory
                && File::open(entry.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                remove(&entry.path());
            }
        }
        let path = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        // It gets its name only once it is held, so that nobody takes it for a dead one's.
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

/// `cue` makes the directories of its module cache read-only.
fn remove(directory: &Path) {
    if fs::remove_dir_all(directory).is_err()
        && fs::set_permissions(directory, Permissions::from_mode(0o700)).is_ok()
    {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| remove(&entry.path()));
        let _ = fs::remove_dir_all(directory);
    }
}
