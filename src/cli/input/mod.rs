//! What a command reads from its flags and from the user's files.
//!
//! It all ends in the same `Spec` and `Inputs` that the controller builds from.

mod advice;
mod credentials;
mod cue_files;
mod files;
mod flags;
pub mod policies;
mod request;
mod skaffold;
mod strict;
mod terraform;

pub use advice::{advice, module_above};
pub use credentials::home;
pub use cue_files::{FileReader, is_cue};
pub use files::{documents, is_ours};
pub use request::BuildRequest;
pub use strict::parse_spec;
