//! Which objects an instance owns, and when it deletes them.

mod deletion;
mod model;
mod ownership;
mod prune;
