//! Objects that a Flux Kustomization applies too, or has applied until now.

mod compare;
mod kustomizations;
mod transfer;

pub use compare::differences;
pub(super) use kustomizations::Kustomizations;
pub use transfer::{Heir, transfer};

const CONCURRENT_REQUESTS: usize = 8;
