//! What the CueInstances know of each other.

mod dependencies;
mod store;

pub use dependencies::Dependencies;
pub use store::InstanceStore;
