//! Unpacks an archive that anyone may have made.
//!
//! Only directories and regular files are created, all inside the new tree and within the limits.
//! After an error nothing is left on disk.

mod tar;
mod zip;

use std::{
    cell::Cell,
    collections::{BTreeMap, HashSet},
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Component, Path, PathBuf},
};

use tempfile::TempDir;

use super::{Error, Limits, Tree};

/// The least space that a file or directory takes on disk.
const BLOCK: u64 = 4096;
const MAX_COMPONENTS: usize = 128;

/// Unpacks archives, one over the other, into a new directory under `parent`. Each is a zip or a
/// gzip-compressed tar. No link is ever made, so nothing in the tree can lead out of it.
pub fn extract(
    archives: Vec<impl Read + Seek>,
    parent: &Path,
    limits: &Limits,
) -> Result<Tree, Error> {
    let mut unpacker = Unpacker {
        directory: tempfile::tempdir_in(parent).map_err(Error::Store)?,
        limits: *limits,
        files: BTreeMap::new(),
        links: Vec::new(),
        directories: HashSet::new(),
        count: 0,
        bytes: 0,
    };
    for mut archive in archives {
        let mut magic = [0; 2];
        archive.read_exact(&mut magic).and_then(|()| archive.rewind()).map_err(Error::Archive)?;
        match &magic {
            b"PK" => zip::unpack(archive, &mut unpacker)?,
            _ => tar::unpack(archive, &mut unpacker)?,
        }
    }
    let Unpacker { directory, files, links, directories, bytes, .. } = unpacker;
    let size = bytes + BLOCK * (files.len() + directories.len()) as u64;
    Ok(Tree::unpacked(directory, files, directories, links, size))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Directory,
    File,
    Symlink,
    /// It describes the archive, and makes nothing.
    Comment,
    Special,
}

/// Makes the entries of any archive, and holds them to the limits.
struct Unpacker {
    directory: TempDir,
    limits: Limits,
    files: BTreeMap<PathBuf, blake3::Hash>,
    links: Vec<PathBuf>,
    directories: HashSet<PathBuf>,
    count: usize,
    bytes: u64,
}

impl Unpacker {
    /// `size` is what the archive claims for the content.
    fn add(
        &mut self,
        name: &Path,
        kind: Kind,
        size: u64,
        content: &mut impl Read,
    ) -> Result<(), Error> {
        let refuse = |problem| Error::Entry { name: name.display().to_string(), problem };
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > self.limits.unpacked.0 {
            return Err(Error::UnpacksTooLarge(self.limits.unpacked));
        }
        self.count += 1;
        let path = relative_path(name).map_err(refuse)?;
        let deepest = if kind == Kind::Directory { Some(&*path) } else { path.parent() };
        // Directories that the archive only implies count towards the file limit too.
        for directory in deepest.into_iter().flat_map(Path::ancestors) {
            if !self.directories.insert(directory.to_owned()) {
                break;
            }
        }
        if self.count.max(self.files.len() + self.directories.len()) > self.limits.files {
            return Err(Error::TooManyFiles(self.limits.files));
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
        let top = self.directory.path();
        fs::create_dir_all(top.join(deepest.unwrap_or(Path::new("")))).map_err(stored)?;
        match kind {
            Kind::Directory | Kind::Comment => {}
            Kind::Symlink => self.links.push(path),
            Kind::File => {
                let file = fs::File::create(top.join(&path)).map_err(stored)?;
                let hash = copy(size, &mut content.take(size), file)?;
                // Reading to the end also has a zip check the entry's checksum.
                if content.read(&mut [0]).map_err(Error::Archive)? > 0 {
                    return Err(refuse("is larger than its header says"));
                }
                self.files.insert(path, hash);
            }
            Kind::Special => {
                return Err(refuse("is a hard link or a special file; pack plain files"));
            }
        }
        Ok(())
    }
}

/// Returns an entry's path within the tree. The error says what is wrong with its name.
fn relative_path(name: &Path) -> Result<PathBuf, &'static str> {
    if name.as_os_str().is_empty() {
        return Err("has an unusable name");
    }
    if name.as_os_str().as_encoded_bytes().contains(&b'\\') {
        return Err(
            "has an unusable name, with a backslash; rename it, or list it in .sourceignore",
        );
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
/// Returns the hash of the content.
fn copy(size: u64, from: &mut impl Read, mut to: fs::File) -> Result<blake3::Hash, Error> {
    let mut hasher = blake3::Hasher::new();
    let mut buffer = [0; 8192];
    let mut copied = 0;
    loop {
        match from.read(&mut buffer).map_err(Error::Archive)? {
            0 if copied < size => return Err(Error::Archive(io::ErrorKind::UnexpectedEof.into())),
            0 => return Ok(hasher.finalize()),
            length => {
                to.write_all(&buffer[..length]).map_err(Error::Store)?;
                hasher.update(&buffer[..length]);
                copied += length as u64;
            }
        }
    }
}

/// A reader that fails once its allowance is spent.
struct Bounded<'a, R> {
    reader: R,
    /// The bytes that may still be read. It is shared, because the archive owns the reader.
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.unwrap_or(0));
        left.map(|_| length).ok_or_else(|| io::Error::other("a header is larger than any real one"))
    }
}

impl<R: Seek> Seek for Bounded<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use ::tar::EntryType;
    use ::zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};
    use flate2::{Compression, write::GzEncoder};

    use super::*;
    use crate::text::Size;

    const LIMITS: Limits =
        Limits { packed: Size(1 << 20), unpacked: Size(4 << 20), files: 10, cache: Size(1) };

    fn archive(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
        let mut builder = ::tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, kind, content) in entries {
            let mut header = ::tar::Header::new_gnu();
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
        let error = extract(vec![Cursor::new(bytes)], parent.path(), &LIMITS).err().unwrap();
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
        let tree = extract(vec![Cursor::new(bytes)], &std::env::temp_dir(), &LIMITS).unwrap();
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
            (vec![("a\\b", file, b"")], "unusable name, with a backslash; rename it"),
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

    fn zipped(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        for (name, content) in entries {
            if *name == "link" {
                writer.add_symlink(*name, "/etc", options).unwrap();
            } else {
                writer.start_file(*name, options).unwrap();
                writer.write_all(content).unwrap();
            }
        }
        writer.finish().unwrap().into_inner()
    }

    /// Overwrites a field of the first entry, by its offset in the zip's central directory.
    fn forged(mut zip: Vec<u8>, offset: usize, bytes: &[u8]) -> Vec<u8> {
        let at = zip.windows(4).position(|it| it == b"PK\x01\x02").unwrap() + offset;
        zip[at..at + bytes.len()].copy_from_slice(bytes);
        zip
    }

    #[test]
    fn archives_of_both_formats_are_laid_over_each_other_within_one_limit() {
        let lower =
            archive(&[("a", EntryType::Regular, b"lower"), ("b", EntryType::Regular, b"b")]);
        let upper = zipped(&[("a", b"up"), ("link", b""), ("link/passwd", b"ours"), ("d/", b"")]);
        let layers = |count| [&lower, &upper].repeat(count).into_iter().map(Cursor::new).collect();
        let tree = extract(layers(1), &std::env::temp_dir(), &LIMITS).unwrap();
        let files = [("a", "up"), ("b", "b"), ("link/passwd", "ours")];
        assert_eq!(
            kit::read_tree(tree.path()),
            files.map(|(name, text)| (name.into(), text.into()))
        );
        assert_eq!(tree.links(), [Path::new("link")]);
        let twice = extract(layers(2), &std::env::temp_dir(), &LIMITS);
        assert!(matches!(twice, Err(Error::TooManyFiles(_))));
    }

    #[test]
    fn a_zip_that_could_do_harm_is_refused() {
        let large = vec![b'a'; 5 << 20];
        let small = || zipped(&[("a", b"content")]);
        let names: Vec<_> = (0..20_000).map(|index| format!("{index:0100}")).collect();
        let empty_files =
            |count| zipped(&names[..count].iter().map(|it| (&**it, &b""[..])).collect::<Vec<_>>());
        for (bytes, cause) in [
            (zipped(&[("../out", b"")]), "leads out"),
            (zipped(&[("/etc/out", b"")]), "leads out"),
            (zipped(&[("..\\out", b"")]), "unusable name"),
            (zipped(&[("a", b""), ("a/b", b"")]), "both a file and a directory"),
            (zipped(&[("a", &large)]), "--artifact-unpacked-limit"),
            (empty_files(11), "--artifact-file-limit"),
            (empty_files(20_000), "--artifact-file-limit"),
            (forged(zipped(&[("a", &large)]), 24, &[1, 0, 0, 0]), "larger than"),
            (forged(small(), 16, b"crc!"), "checksum"),
            (forged(small(), 8, &[1]), "is encrypted"),
            (forged(small(), 10, &[12]), "is encrypted, or compressed"),
        ] {
            let message = refusal(&bytes);
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }

    #[test]
    fn an_archive_cut_off_anywhere_is_refused() {
        let tar = archive(&[("a", EntryType::Regular, b"one"), ("b", EntryType::Regular, b"two")]);
        for bytes in [tar, zipped(&[("a", b"one"), ("b", b"two")])] {
            for length in 0..bytes.len() {
                assert!(refusal(&bytes[..length]).contains("cut off"), "{length}");
            }
        }
    }
}
