//! Bringing a cluster to the desired state, and keeping it there.

mod actions;
mod apply;
mod dependencies;
mod drift;
mod force;
mod health;
mod hidden_drift;
mod ignore;
mod parents;
mod pods;
mod quirks;
mod readiness;
mod refusals;
mod remote;
mod repair;
mod text;
