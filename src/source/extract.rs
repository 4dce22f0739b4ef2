//! Unpacks an archive that anyone may have made.
//!
//! Only directories and regular files are created, all inside the new tree and within the limits.
//! After an error nothing is left on disk.

use std::{
    cell::Cell,
    collections::HashSet,
    fs,
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::{Error, Limits, Tree};

/// The least space that a file or directory takes on disk.
const BLOCK: u64 = 4096;
const MAX_COMPONENTS: usize = 128;
/// The most bytes that may come between two files' contents. `tar` holds a long name in memory, so
/// without this a small archive could exhaust it.
const MAX_HEADER: u64 = 1 << 20;

/// Unpacks directories and regular files into a new directory under `parent`. No link is ever
/// made, so nothing in the tree can lead out of it.
pub fn extract(archive: impl Read, parent: &Path, limits: &Limits) -> Result<Tree, Error> {
    let directory = tempfile::tempdir_in(parent).map_err(Error::Store)?;
    let allowance = Cell::new(MAX_HEADER);
    let mut archive =
        tar::Archive::new(Bounded { reader: MultiGzDecoder::new(archive), allowance: &allowance });
    let mut files = Vec::new();
    let mut links = Vec::new();
    let mut directories = HashSet::new();
    let mut count = 0;
    let mut bytes = 0u64;
    for entry in archive.entries().map_err(Error::Archive)? {
        let mut entry = entry.map_err(Error::Archive)?;
        let name = entry.path().map_err(Error::Archive)?.into_owned();
        let refuse = |problem| Error::Entry { name: name.display().to_string(), problem };
        bytes = bytes.saturating_add(entry.size());
        if bytes > limits.unpacked.0 {
            return Err(Error::UnpacksTooLarge(limits.unpacked));
        }
        allowance.set(entry.size().saturating_add(MAX_HEADER));
        count += 1;
        let path = relative_path(&name).map_err(refuse)?;
        let kind = entry.header().entry_type();
        let deepest = if kind.is_dir() { Some(&*path) } else { path.parent() };
        // Directories that the archive only implies count towards the file limit too.
        for directory in deepest.into_iter().flat_map(Path::ancestors) {
            if !directories.insert(directory.to_owned()) {
                break;
            }
        }
        if count.max(files.len() + directories.len()) > limits.files {
            return Err(Error::TooManyFiles(limits.files));
        }
        let stored = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists
            | io::ErrorKind::NotADirectory
            | io::ErrorKind::IsADirectory => refuse("is both a file and a directory"),
            io::ErrorKind::InvalidFilename | io::ErrorKind::InvalidInput => {
                refuse("has an unusable name")
            }
            _ => Error::Store(error),
        };
        fs::create_dir_all(directory.path().join(deepest.unwrap_or(Path::new(""))))
            .map_err(stored)?;
        match kind {
            EntryType::Directory | EntryType::XGlobalHeader => {}
            EntryType::Symlink => links.push(path),
            EntryType::Regular | EntryType::Continuous => {
                let file = fs::File::create(directory.path().join(&path)).map_err(stored)?;
                copy(entry.size(), &mut entry, file)?;
                files.push(path);
            }
            _ => return Err(refuse("is a hard link or a special file; pack plain files")),
        }
    }
    // The checksum at the end of the stream is what shows that nothing was cut off.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Error::Archive)?;
    let size = bytes + BLOCK * (files.len() + directories.len()) as u64;
    Ok(Tree::new(directory, files, links, size))
}

/// Returns an entry's path within the tree. The error says what is wrong with its name.
fn relative_path(name: &Path) -> Result<PathBuf, &'static str> {
    if name.as_os_str().is_empty() || name.as_os_str().as_encoded_bytes().contains(&b'\\') {
        return Err("has an unusable name");
    }
    if name.components().count() > MAX_COMPONENTS {
        return Err("lies more than 128 directories deep");
    }
    let parts = name.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| matches!(part, Component::Normal(_)).then_some(part))
        .collect::<Option<_>>()
        .ok_or("leads out of the artifact")
}

/// Does what `io::copy` does, but gives different errors for a bad archive and a full disk.
fn copy(size: u64, from: &mut impl Read, mut to: fs::File) -> Result<(), Error> {
    let mut buffer = [0; 8192];
    let mut copied = 0;
    loop {
        match from.read(&mut buffer).map_err(Error::Archive)? {
            0 if copied < size => return Err(Error::Archive(io::ErrorKind::UnexpectedEof.into())),
            0 => return Ok(()),
            length => {
                to.write_all(&buffer[..length]).map_err(Error::Store)?;
                copied += length as u64;
            }
        }
    }
}

/// A reader that fails once its allowance is spent.
struct Bounded<'a, R> {
    reader: R,
    /// The bytes that may still be read. It is shared, because `tar` owns the reader.
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is larger than 1Mi"))?);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;
    use crate::text::Size;

    const LIMITS: Limits =
        Limits { packed: Size(1 << 20), unpacked: Size(4 << 20), files: 10, cache: Size(1) };

    fn archive(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, kind, content) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(content.len() as u64);
            header.set_link_name("/etc").unwrap();
            header.set_cksum();
            builder.append(&header, *content).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    fn refusal(bytes: &[u8]) -> String {
        let parent = tempfile::tempdir().unwrap();
        let error = extract(bytes, parent.path(), &LIMITS).err().unwrap();
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0, "something was left behind");
        crate::text::describe(&error)
    }

    #[test]
    fn files_are_unpacked_and_symlinks_only_noted() {
        let bytes = archive(&[
            (".", EntryType::Directory, b""),
            ("link", EntryType::Symlink, b""),
            ("./link/passwd", EntryType::Regular, b"ours"),
        ]);
        let tree = extract(&*bytes, &std::env::temp_dir(), &LIMITS).unwrap();
        assert_eq!(fs::read(tree.path().join("link/passwd")).unwrap(), b"ours");
        assert!(!tree.path().join("link").is_symlink());
        assert_eq!(tree.links(), [Path::new("link")]);
    }

    #[test]
    fn entries_that_could_do_harm_are_refused() {
        let file = EntryType::Regular;
        let large = vec![b'a'; 5 << 20];
        for (entries, cause) in [
            (vec![("../out", file, &b""[..])], "leads out"),
            (vec![("/etc/out", file, b"")], "leads out"),
            (vec![("a\\b", file, b"")], "unusable name"),
            (vec![("a", EntryType::Link, b"")], "hard link"),
            (vec![("a", EntryType::Fifo, b"")], "special file"),
            (vec![("a", file, b""), ("a/b", file, b"")], "both a file and a directory"),
            (vec![("a", file, &large)], "--artifact-unpacked-limit"),
            (vec![("a", EntryType::GNULongName, &large)], "header is larger"),
            (vec![("a", file, b""); 11], "--artifact-file-limit"),
            (vec![("a/b/c/d/e/f/g/h/i/j/k/l", file, b"")], "--artifact-file-limit"),
        ] {
            let message = refusal(&archive(&entries));
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_archive_cut_off_anywhere_is_refused() {
        let bytes =
            archive(&[("a", EntryType::Regular, b"one"), ("b", EntryType::Regular, b"two")]);
        for length in 0..bytes.len() {
            assert!(refusal(&bytes[..length]).contains("cut off"), "{length}");
        }
    }
}
