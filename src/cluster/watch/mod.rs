//! Metadata watches.

pub mod fingerprint;
pub mod registry;
