//! Bringing a cluster to the desired state, and keeping it there.

mod actions;
mod apply;
mod dependencies;
mod drift;
mod force;
mod health;
mod ignore;
mod pods;
mod quirks;
mod refusals;
mod remote;
mod repair;
