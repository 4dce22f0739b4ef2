//! Which objects an instance owns, and when it deletes them.

mod containers;
mod deletion;
mod marks;
mod model;
mod moves;
mod ownership;
mod prune;
mod size;
mod teardown;
