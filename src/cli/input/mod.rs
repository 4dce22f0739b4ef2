//! What a command reads from its flags and from the user's files.

mod advice;
pub mod policies;
mod request;
mod terraform;

pub use advice::advice;
pub use request::{BuildRequest, documents, home, is_ours, parse_spec};
