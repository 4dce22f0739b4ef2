//! `flux-cue diff`: shows what a directory would change, in a cluster or since a Git ref.

mod base;
mod cluster;

use std::path::Path;

use crate::{
    cli::{
        Result,
        args::{Diff, Global},
    },
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Diff, scratch: &Scratch) -> Result {
    let first = args.name.as_deref().unwrap_or(".");
    if let Some(reference) = &args.base {
        // There is no instance to name, so the first argument is the directory.
        base::run(global, args, Path::new(first), reference, scratch).await
    } else {
        let directory = args.directory.as_deref().unwrap_or(Path::new("."));
        cluster::run(global, args, first, directory, scratch).await
    }
}
