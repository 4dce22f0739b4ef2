//! A tree that notes what is read of it. A build gets its files in no other way, so its
//! [`Footprint`] cannot lack any.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use super::{FileType, Footprint, Tree, footprint::Read};
use crate::runtime::lock;

/// Its clones add to the same footprint.
#[derive(Clone)]
pub struct TrackedTree {
    tree: Arc<Tree>,
    footprint: Arc<Mutex<Footprint>>,
}

impl TrackedTree {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, footprint: Arc::default() }
    }

    /// Returns all that has been read so far.
    pub fn footprint(&self) -> Footprint {
        lock(&self.footprint).clone().compact()
    }

    /// Whatever is learnt through this may go into a message, but never into an object.
    pub fn untracked(&self) -> &Arc<Tree> {
        &self.tree
    }

    pub fn has_file(&self, file: &Path) -> bool {
        self.note(Read::File(file.to_owned()));
        self.tree.has_file(file)
    }

    /// Returns where a file is on disk.
    pub fn locate(&self, file: &Path) -> PathBuf {
        self.note(Read::File(file.to_owned()));
        self.tree.path().join(file)
    }

    pub fn has_directory(&self, directory: &Path) -> bool {
        self.note(Read::Directory(directory.to_owned()));
        self.tree.has_directory(directory)
    }

    pub fn has_files_below(&self, directory: &Path) -> bool {
        self.note(Read::Directory(directory.to_owned()));
        !self.tree.files(directory).is_empty()
    }

    /// Returns the files of a type directly in a directory.
    pub fn within(
        &self,
        directory: &Path,
        kind: FileType,
    ) -> impl Iterator<Item = &PathBuf> + use<'_> {
        self.note(Read::Within(directory.to_owned(), kind));
        self.tree.within(directory, kind)
    }

    /// Returns the files at any depth below a directory.
    pub fn below(&self, directory: &Path) -> &[PathBuf] {
        self.note(Read::Below(directory.to_owned()));
        self.tree.files(directory)
    }

    fn note(&self, read: Read) {
        lock(&self.footprint).add(read);
    }
}
