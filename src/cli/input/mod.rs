//! What a command reads from its flags and from the user's files.

pub mod policies;
pub mod request;
