//! The shipped Deployment, running as a pod on a real node and deploying real pods.
//!
//! These tests need root, so they are marked as ignored, and `make e2e` runs them under `isolate`.
//! They share one node and one controller, and each has a namespace of its own.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cases;
mod rig;
