//! CuePolicies: how each is loaded, which objects it selects, and what it finds in them.

mod result;
mod select;
mod validate;

use std::sync::Arc;

pub use result::PolicyViolation;
pub use select::{MatchedPolicy, TargetNamespaces};
pub use validate::{ValidationCache, enforce};

use crate::{api::PolicySpec, render::Schema};

pub struct Policy {
    pub name: String,
    pub spec: PolicySpec,
    /// The error says why it cannot be loaded.
    pub schema: Result<Arc<Schema>, String>,
}
