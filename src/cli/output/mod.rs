//! The formats that commands write.

pub mod terraform;
