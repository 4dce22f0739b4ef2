//! Puts a program's files on disk for one run of `cue`.
//!
//! The shared tree is never written to. A program that differs from it gets a private copy.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::Program;
use crate::{
    render::{copy, overlay::Overlay, temp::TempTree},
    source::FileType,
};

pub struct Workspace {
    /// The directory that stands for the top of the tree.
    pub top: PathBuf,
    /// The directory of `spec.path`, in which `cue` runs.
    pub working: PathBuf,
    copy: Option<TempTree>,
}

impl Workspace {
    /// Returns the shared tree itself, if the program does not differ from it. This does not block.
    ///
    /// We do not know what a dependency imports, so a module that has any sees only the files that
    /// its footprint includes.
    pub fn shared(program: &Program) -> Option<Self> {
        let Program { overlay, module, .. } = program;
        let tree = overlay.tree.untracked();
        let is_same = overlay.edits.is_empty()
            && !overlay.excludes_any()
            && tree.is_exact()
            && !module.has_dependencies;
        let top = tree.path();
        is_same.then(|| Self { top: top.to_owned(), working: top.join(&overlay.path), copy: None })
    }

    /// Returns the shared tree if that will do. Otherwise it lays out the files that `cue` may open,
    /// in a new directory under `parent`.
    pub fn read_only(program: &Program, parent: &Path) -> io::Result<Self> {
        if let Some(shared) = Self::shared(program) {
            return Ok(shared);
        }
        let overlay = &program.overlay;
        let module_files = overlay.within(&program.module.directory.join("cue.mod"), FileType::Cue);
        let files = program.reachable.iter().chain(module_files);
        Ok(Self::in_copy(overlay, copy::read_only(overlay, files, parent)?))
    }

    /// Copies all of `spec.root` into a new directory under `parent`, for a command to write in.
    pub fn writable(program: &Program, parent: &Path) -> io::Result<Self> {
        let overlay = &program.overlay;
        Ok(Self::in_copy(overlay, copy::writable(overlay, overlay.below(&overlay.root), parent)?))
    }

    /// Blocks until the private copy, if there is one, is gone.
    pub fn remove(self) {
        if let Some(copy) = self.copy {
            copy.remove();
        }
    }

    fn in_copy(overlay: &Overlay, copy: TempTree) -> Self {
        let top = copy.path().to_owned();
        Self { working: top.join(&overlay.path), top, copy: Some(copy) }
    }
}
