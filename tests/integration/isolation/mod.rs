//! What keeps one tenant's repository from harming others.

mod limits;
mod quoting;
mod secrets;
mod tenancy;
