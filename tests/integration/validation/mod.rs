//! Checking objects against CUE schemas.

mod across_objects;
mod cluster_policy;
mod operating;
mod policy;
