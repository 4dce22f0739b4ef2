//! Turning an artifact and its inputs into objects.

mod command;
mod inputs;
mod sops;
mod sources;
