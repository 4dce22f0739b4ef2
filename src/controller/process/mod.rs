//! What the controller needs as a process: its flags, logs, probes and lease.

pub mod flags;
pub mod leader;
pub mod logs;
pub mod server;
