//! The `flux-cue` program.

mod authoring;
mod cli_build;
mod cli_cluster;
mod cli_releases;
mod terraform;
