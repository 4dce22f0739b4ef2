//! A Flux-compatible Kubernetes GitOps controller for CUE.
//!
//! This library exists for the crate's own binaries. Data flows one way through its modules:
//! `source`, `render`, `cluster`, `report`, with `controller` on top.

mod api;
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

pub use controller::main as controller_main;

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
