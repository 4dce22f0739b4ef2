//! The rules for writing and deleting, as plain functions with tables of tests. Nothing here does
//! I/O or reads a clock, so an apply, a teardown and a diff all get the same answers.

pub mod adoption;
pub mod drift;
pub mod force;
pub mod inventory;
pub mod ownership;
pub mod prune;
pub mod release;
pub mod repair;
pub mod size;
pub mod succession;
pub mod teardown;
pub mod waves;
