//! The API types and their parsing. No I/O.

#[cfg(test)]
mod crd;
mod duration;
mod failure;
mod instance;
mod inventory;
mod manifest;
mod policy;
mod redact;
mod spec;
mod status;
mod stored;

pub use duration::{GoDuration, Pretty};
pub use failure::{Failure, Retry, describe, list};
pub use instance::Instance;
pub use inventory::{Entry, GroupKind, Inventory, ObjectId, State};
pub use manifest::{Control, MAX_DEPTH, Manifest, Name, is_name, split_api_version};
pub use policy::{CuePolicy, Labels, PolicySpec, PolicyStatus};
pub use redact::Redactor;
pub use spec::*;
pub use status::*;
pub use stored::{Stored, version_of};

pub const GROUP: &str = "cue.contrib.flux.io";
pub const API_VERSION: &str = "cue.contrib.flux.io/v1alpha1";
pub const KIND: &str = "CueInstance";
pub const POLICY_KIND: &str = "CuePolicy";

/// The field manager of applied objects, and the source of events.
pub const CONTROLLER: &str = "cue-controller";
pub const FINALIZER: &str = "finalizers.fluxcd.io";
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
pub const OWNER_NAME: &str = "cue.contrib.flux.io/name";
pub const OWNER_NAMESPACE: &str = "cue.contrib.flux.io/namespace";
pub const WAVE: &str = "cue.contrib.flux.io/wave";
