//! The first step of a build, which decides what each engine will read.
//!
//! When it is done, every file that `cue` will load has been decrypted. That matters because `cue`
//! skips an encrypted source file without an error.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use indexmap::IndexSet;

use super::{
    Error,
    cue::{ImportGraph, Module, Program},
    files,
    job::Job,
    overlay::Overlay,
    sops,
};
use crate::{
    redact::Redactor,
    runtime::blocking,
    source::{FileType, TrackedTree},
};

pub struct Prepared {
    pub overlay: Overlay,
    /// The CUE to run, or `None` if the spec needs none.
    pub program: Option<Program>,
    /// The manifest files to read.
    pub manifests: BTreeSet<PathBuf>,
}

/// The content that stands in for some files of the tree, such as those that have been decrypted.
pub type Edits = BTreeMap<PathBuf, Arc<[u8]>>;

enum Attempt {
    Done(Box<Prepared>),
    NeedsDecryption(Vec<(PathBuf, Arc<[u8]>)>),
}

/// Starts again after decrypting, because only the plain text of a file tells what it imports.
pub async fn prepare(
    job: &Job,
    tree: &TrackedTree,
    mut edits: Edits,
    secrets: &mut Redactor,
) -> Result<Prepared, Error> {
    loop {
        let work = {
            let job = job.clone();
            let tree = tree.clone();
            let edits = edits.clone();
            move || attempt(&job, tree, edits)
        };
        match blocking(work).await? {
            Attempt::Done(prepared) => return Ok(*prepared),
            Attempt::NeedsDecryption(files) => {
                for (file, content) in files {
                    let plain =
                        sops::decrypt(job, &file.to_string_lossy(), content, secrets).await?;
                    edits.insert(file, plain.into());
                }
            }
        }
    }
}

fn attempt(job: &Job, tree: TrackedTree, edits: Edits) -> Result<Attempt, Error> {
    let spec = &job.spec;
    let mut overlay = Overlay::new(tree, spec)?;
    let asks_for_package = spec.runs_cue() || !spec.package.is_empty();
    if !asks_for_package
        && (!files::has_default(spec) || overlay.within(&overlay.path, FileType::Cue).is_empty())
    {
        overlay.edits.extend(edits);
        let manifests = files::choose(&overlay, spec, None)?;
        return Ok(Attempt::Done(Box::new(Prepared { overlay, program: None, manifests })));
    }
    let module = Module::open(&mut overlay)?;
    overlay.edits.extend(edits);

    let mut encrypted = IndexSet::new();
    let mut import_graph = || ImportGraph::of(&overlay, &module, spec, &job.inputs, &mut encrypted);
    let graph = if asks_for_package {
        let graph = import_graph();
        if !encrypted.is_empty() {
            let read = |file: PathBuf| overlay.read(&file).map(|content| (file, content));
            return encrypted
                .into_iter()
                .map(read)
                .collect::<Result<_, _>>()
                .map(Attempt::NeedsDecryption);
        }
        Some(graph?)
    } else {
        // The spec does not ask for this package. It only affects which files are manifests, so a
        // fault in it must not fail the build. A fault of the disk must, or some would be left out.
        match import_graph() {
            Err(error) if error.is_transient() => return Err(error),
            graph => graph.ok().filter(|_| encrypted.is_empty()),
        }
    };

    let manifests = files::choose(&overlay, spec, graph.as_ref().map(|graph| &graph.embedded))?;
    let program = match graph {
        Some(graph) if spec.runs_cue() => {
            Some(Program::new(overlay.clone(), module, graph, spec, &job.inputs)?)
        }
        _ => None,
    };
    Ok(Attempt::Done(Box::new(Prepared { overlay, program, manifests })))
}
