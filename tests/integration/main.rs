//! The controller against a real API server, `cue` and `sops`. Run them with `make test`.

#![expect(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod alerts;
mod apply;
mod deletion;
mod dependencies;
mod drift;
mod fixtures;
mod health;
mod inputs;
mod lifecycle;
mod model;
mod ownership;
mod policy;
mod process;
mod prune;
mod sources;
