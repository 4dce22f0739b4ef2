//! The formats that commands write, beyond plain YAML and JSON. Nothing here prints.

pub mod diff;
pub mod terraform;
