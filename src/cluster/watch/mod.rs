//! Metadata watches that tell when an object is worth reading again. They only trigger reconciles:
//! nothing that they see is reported, so a tenant is told only what was read as that tenant.

mod fingerprint;
mod handle;
mod kind;
mod observed;
mod registry;
mod selection;

pub use handle::{FirstListed, ObjectWatch, next_look};
pub use observed::Version;
pub use registry::Watches;
pub use selection::SelectionWatch;
