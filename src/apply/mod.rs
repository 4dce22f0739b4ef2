//! Brings a cluster in line with a desired state.

mod claim;
pub mod desired;
mod inspect;
mod live_cache;
mod preview;
mod prune;
mod replace;
mod rollout;
pub mod ssa;
mod stage;
mod teardown;
mod wait;

pub use desired::DesiredState;
pub use live_cache::LiveCache;
pub use preview::Difference;
pub use rollout::{Action, Change, Findings, News, Rollout, Settings, Supervisor};
