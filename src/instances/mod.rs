//! What CueInstances know of each other: who lists which object, and who waits for whom.
//!
//! The *peers* of an instance are the other instances that apply to the same cluster. Its
//! *siblings* are the peers that also have the same source.

mod awaited;
mod claims;
mod dependencies;
mod graph;
mod instance;
mod last_checks;
mod parents;
mod peers;
mod references;
mod siblings;
mod soaks;
mod store;

pub use awaited::Awaited;
pub use claims::Claims;
pub use dependencies::{Dependencies, NotReady};
pub use graph::{DeletionOrder, shortest_cycle};
pub use instance::Instance;
pub use last_checks::LastChecks;
pub use parents::{ancestors, going_with, may_yet_change};
pub use peers::{PeerSnapshot, Peers};
pub use references::{ReferenceDigest, ReferenceDigests};
pub use store::InstanceStore;
