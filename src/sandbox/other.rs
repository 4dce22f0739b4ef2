//! Outside Linux a child has its deadline, its output cap and its cleared environment.

use std::{io, path::Path};

use super::{Access, Child, Limits};

pub fn confine(_: &Path, _: &Access) -> io::Result<bool> {
    Ok(false)
}

pub fn cap(_: &Child, _: Limits) -> io::Result<()> {
    Ok(())
}

pub fn forbid_processes_and_sockets() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
