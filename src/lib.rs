//! A Flux-compatible Kubernetes GitOps controller for CUE.
//!
//! This library exists for the crate's own binaries. Data flows one way through its modules:
//! `source`, `render`, `cluster`, `report`, with `controller` and `cli` on top.

mod api;
mod cli;
mod cluster;
mod controller;
mod render;
mod report;
mod sandbox;
mod scratch;
mod selector;
mod size;
mod slots;
mod source;
mod tree;
mod watching;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cli::main as cli_main;
pub use controller::main as controller_main;

/// Both programs start themselves as a child, for work that must be confined.
fn serve_as_child() -> Option<std::process::ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        cluster::cel::ARGUMENT => Some(cluster::cel::serve()),
        sandbox::JAIL => Some(sandbox::enter_jail()),
        _ => None,
    }
}

/// Locks a mutex even after a panic, which must stay one run's problem.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes property tests quick and repeatable.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
