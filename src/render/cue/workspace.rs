//! Puts a program's files on disk for one run of `cue`.
//!
//! The shared tree is never written to. A program that differs from it gets a private copy.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::Program;
use crate::render::{overlay::Overlay, temp::TempTree};

pub struct Workspace {
    /// The directory that stands for the top of the tree.
    pub top: PathBuf,
    /// The directory of `spec.path`, in which `cue` runs.
    pub working: PathBuf,
    copy: Option<TempTree>,
}

/// How a file that the build has not edited gets into a private copy.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    HardLink,
    Copy,
}

impl Workspace {
    /// Returns the shared tree itself, if the program does not differ from it. This does not block.
    pub fn shared(program: &Program) -> Option<Self> {
        let overlay = &program.overlay;
        let is_same =
            overlay.edits.is_empty() && !overlay.excludes_any() && overlay.tree.is_exact();
        let top = overlay.tree.path();
        is_same.then(|| Self { top: top.to_owned(), working: top.join(&overlay.path), copy: None })
    }

    /// Returns the shared tree if that will do. Otherwise it lays out the files that `cue` may open,
    /// in a new directory under `parent`.
    pub fn read_only(program: &Program, parent: &Path) -> io::Result<Self> {
        if let Some(shared) = Self::shared(program) {
            return Ok(shared);
        }
        let overlay = &program.overlay;
        // A hard link would touch a user's own file, by changing its link count and change time.
        let transfer = if overlay.tree.is_exact() { Transfer::HardLink } else { Transfer::Copy };
        let module_files = overlay.below(&program.module.directory.join("cue.mod"));
        Self::lay_out(overlay, program.reachable.iter().chain(module_files), transfer, parent)
    }

    /// Copies all of `spec.root` into a new directory under `parent`, for a command to write in.
    pub fn writable(program: &Program, parent: &Path) -> io::Result<Self> {
        let overlay = &program.overlay;
        Self::lay_out(overlay, overlay.below(&overlay.root), Transfer::Copy, parent)
    }

    /// Blocks until the private copy, if there is one, is gone.
    pub fn remove(self) {
        if let Some(copy) = self.copy {
            copy.remove();
        }
    }

    fn lay_out<'a>(
        overlay: &'a Overlay,
        files: impl Iterator<Item = &'a PathBuf>,
        transfer: Transfer,
        parent: &Path,
    ) -> io::Result<Self> {
        let copy = TempTree::new_in(parent)?;
        let top = copy.path().to_owned();
        let files: BTreeSet<_> = files.chain(overlay.edits.keys()).collect();
        let directories: BTreeSet<_> =
            files.iter().filter_map(|file| file.parent()).chain([&*overlay.path]).collect();
        for directory in directories {
            fs::create_dir_all(top.join(directory))?;
        }
        for file in files {
            let target = top.join(file);
            match overlay.edits.get(file) {
                Some(content) => fs::write(target, content)?,
                None => transfer.apply(&overlay.tree.path().join(file), &target)?,
            }
        }
        Ok(Self { working: top.join(&overlay.path), top, copy: Some(copy) })
    }
}

impl Transfer {
    fn apply(self, from: &Path, to: &Path) -> io::Result<()> {
        match self {
            // Not every file system has hard links.
            Self::HardLink => fs::hard_link(from, to).or_else(|_| Self::Copy.apply(from, to)),
            Self::Copy => fs::copy(from, to).map(drop),
        }
    }
}
