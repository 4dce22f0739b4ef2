//! Checking objects against CUE schemas.

mod cluster_policy;
mod policy;
