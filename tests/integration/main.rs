//! The controller against a real API server, `cue` and `sops`. Run them with `make test`.

#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod alerts;
mod apply;
mod checkout;
mod cli_build;
mod cli_cluster;
mod cluster_policy;
mod command;
mod deletion;
mod dependencies;
mod drift;
mod examples;
mod fixtures;
mod health;
mod inputs;
mod install;
mod lifecycle;
mod limits;
mod migration;
mod model;
mod ownership;
mod policy;
mod process;
mod prune;
mod remote;
mod secrets;
mod sops;
mod sources;
mod tenancy;
mod terraform;
