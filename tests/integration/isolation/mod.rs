//! What keeps one tenant's repository from harming others.

mod limits;
mod secrets;
mod tenancy;
