//! Makes a private copy of some of a build's files, with its edits, for a child process.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::{overlay::Overlay, temp::TempTree};

/// How a file that the build has not edited gets into the copy.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    HardLink,
    Copy,
}

/// Puts the files and all edits into a new directory under `parent`. They may be shared with the tree.
pub fn read_only<'a>(
    overlay: &'a Overlay,
    files: impl Iterator<Item = &'a PathBuf>,
    parent: &Path,
) -> io::Result<TempTree> {
    // A hard link would touch a user's own file, by changing its link count and change time.
    let transfer =
        if overlay.tree.untracked().is_exact() { Transfer::HardLink } else { Transfer::Copy };
    lay_out(overlay, files, transfer, parent)
}

/// Does the same, and shares nothing with the tree.
pub fn writable<'a>(
    overlay: &'a Overlay,
    files: impl Iterator<Item = &'a PathBuf>,
    parent: &Path,
) -> io::Result<TempTree> {
    lay_out(overlay, files, Transfer::Copy, parent)
}

fn lay_out<'a>(
    overlay: &'a Overlay,
    files: impl Iterator<Item = &'a PathBuf>,
    transfer: Transfer,
    parent: &Path,
) -> io::Result<TempTree> {
    let copy = TempTree::new_in(parent)?;
    let top = copy.path();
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
            None => transfer.apply(&overlay.tree.locate(file), &target)?,
        }
    }
    Ok(copy)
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
