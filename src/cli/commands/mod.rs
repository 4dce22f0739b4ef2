//! The commands of `flux-cue`, a file for each. Code that several share lives one level up.

pub mod apply;
pub mod approve;
pub mod build;
pub mod check;
pub mod complete;
pub mod completion;
pub mod delete;
pub mod diff;
pub mod events;
pub mod get;
pub mod history;
pub mod init;
pub mod install;
pub mod migrate;
pub mod plan;
pub mod reconcile;
pub mod resume;
pub mod rollback;
pub mod schemas;
pub mod suspend;
pub mod trace;
pub mod tree;
pub mod ui;
pub mod unpin;
pub mod vet;
pub mod violations;
