//! Reads a gzip-compressed tar archive, which is what Flux packs.

use std::{
    cell::Cell,
    io::{self, Read},
};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::{Bounded, Error, Kind, Unpacker};

/// The most bytes that may come between two files' contents. `tar` holds a long name in memory, so
/// without this a small archive could exhaust it.
const MAX_HEADER: u64 = 1 << 20;

pub fn unpack(archive: impl Read, unpacker: &mut Unpacker) -> Result<(), Error> {
    let allowance = Cell::new(MAX_HEADER);
    let mut archive =
        tar::Archive::new(Bounded { reader: MultiGzDecoder::new(archive), allowance: &allowance });
    for entry in archive.entries().map_err(Error::Archive)? {
        let mut entry = entry.map_err(Error::Archive)?;
        let name = entry.path().map_err(Error::Archive)?.into_owned();
        allowance.set(entry.size().saturating_add(MAX_HEADER));
        let kind = match entry.header().entry_type() {
            EntryType::Directory => Kind::Directory,
            EntryType::XGlobalHeader => Kind::Comment,
            EntryType::Symlink => Kind::Symlink,
            EntryType::Regular | EntryType::Continuous => Kind::File,
            _ => Kind::Special,
        };
        unpacker.add(&name, kind, entry.size(), &mut entry)?;
    }
    // The checksum at the end of the stream is what shows that nothing was cut off.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Error::Archive)?;
    Ok(())
}
