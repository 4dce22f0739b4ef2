//! The commands of `flux-cue`, a file for each.

pub mod apply;
pub mod build;
pub mod check;
pub mod complete;
pub mod control;
pub mod diff;
pub mod init;
pub mod inspect;
pub mod install;
pub mod trace;
pub mod vet;
