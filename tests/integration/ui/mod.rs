//! The web page of `flux-cue ui`, in a real browser.

mod access;
mod actions;
mod safety;
mod sample;
mod updates;
