//! Turning an artifact and its inputs into objects.

mod command;
mod downloads;
mod inputs;
mod mistakes;
mod sops;
mod sources;
