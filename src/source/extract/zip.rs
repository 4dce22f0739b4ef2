//! Reads a zip archive, which is what `cue mod publish` packs.

use std::{
    cell::Cell,
    io::{self, BufReader, Read, Seek},
};

use zip::{
    CompressionMethod::{Deflated, Stored},
    ZipArchive,
    result::ZipError,
};

use super::{Bounded, Error, Kind, Unpacker};

/// `zip` holds the whole index in memory. It may read this much for each file that the limit allows.
const INDEX_ENTRY: u64 = 512;
/// Finding the index, or reading an entry's own header, takes less than this.
const SEARCH: u64 = 1 << 20;

pub fn unpack(archive: impl Read + Seek, unpacker: &mut Unpacker) -> Result<(), Error> {
    let limits = unpacker.limits;
    let allowance =
        Cell::new(INDEX_ENTRY.saturating_mul(limits.files as u64).saturating_add(SEARCH));
    let too_many = Error::TooManyFiles(limits.files);
    let mut archive =
        match ZipArchive::new(Bounded { reader: BufReader::new(archive), allowance: &allowance }) {
            Ok(archive) => archive,
            Err(_) if allowance.get() == 0 => return Err(too_many),
            Err(error) => return Err(damaged(error)),
        };
    // Entries may overlap, and each could otherwise be the whole archive of empty blocks.
    allowance.set(limits.packed.0.saturating_add(SEARCH));
    for index in 0..archive.len() {
        let raw = archive.by_index_raw(index).map_err(damaged)?;
        let name = raw.name().map_err(damaged)?.into_owned();
        if raw.encrypted() || !matches!(raw.compression(), Stored | Deflated) {
            let problem = "is encrypted, or compressed by another method than Deflate";
            return Err(Error::Entry { name, problem });
        }
        drop(raw);
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let kind = match (entry.is_dir(), entry.is_symlink()) {
            (true, _) => Kind::Directory,
            (_, true) => Kind::Symlink,
            _ => Kind::File,
        };
        unpacker.add(name.as_ref(), kind, entry.size(), &mut entry)?;
    }
    Ok(())
}

fn damaged(error: ZipError) -> Error {
    Error::Archive(io::Error::from(error))
}
