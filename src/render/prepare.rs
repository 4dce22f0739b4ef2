//! The first step of a build, which decides what each engine will read.
//!
//! When it is done, every file that `cue` will load has been decrypted. That matters because `cue`
//! skips an encrypted source file without an error.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    Error,
    cue::{ImportGraph, Module, Program},
    files,
    job::Job,
    overlay::{Overlay, extension},
    sops,
};
use crate::{api::Spec, redact::Redactor, runtime::blocking, source::Tree};

pub struct Prepared {
    pub overlay: Overlay,
    /// The CUE to run, or `None` if the spec needs none.
    pub program: Option<Program>,
    /// The manifest files to read.
    pub manifests: BTreeSet<PathBuf>,
}

/// The plain content of the files that have been decrypted so far.
type Decrypted = BTreeMap<PathBuf, Arc<[u8]>>;

enum Attempt {
    Done(Box<Prepared>),
    NeedsDecryption { name: String, content: Arc<[u8]> },
}

/// Starts again after each encrypted file, because only its plain text tells what it imports.
pub async fn prepare(
    job: &Job,
    tree: &Arc<Tree>,
    secrets: &mut Redactor,
) -> Result<Prepared, Error> {
    let mut decrypted = Decrypted::new();
    loop {
        let work = {
            let job = job.clone();
            let tree = Arc::clone(tree);
            let decrypted = decrypted.clone();
            move || attempt(&job, tree, decrypted)
        };
        match blocking(work).await? {
            Attempt::Done(prepared) => return Ok(*prepared),
            Attempt::NeedsDecryption { name, content } => {
                let plain = sops::decrypt(job, &name, content, secrets).await?;
                decrypted.insert(name.into(), plain.into());
            }
        }
    }
}

fn attempt(job: &Job, tree: Arc<Tree>, decrypted: Decrypted) -> Result<Attempt, Error> {
    let spec = &job.spec;
    let mut overlay = Overlay::new(tree, spec)?;
    let module = Module::open(&mut overlay)?;
    overlay.edits.extend(decrypted);

    let import_graph = || ImportGraph::of(&overlay, &module, spec, &job.inputs);
    let graph = if runs_cue(spec) || !spec.package.is_empty() {
        match import_graph() {
            Err(Error::Encrypted(name)) => {
                let content = overlay.read(name.as_ref())?;
                return Ok(Attempt::NeedsDecryption { name, content });
            }
            graph => Some(graph?),
        }
    } else if overlay.within(&overlay.path).iter().any(|file| extension(file) == "cue") {
        // The spec does not ask for this package. It only affects which files are manifests, so a
        // fault in it must not fail the build. A fault of the disk must, or some would be left out.
        match import_graph() {
            Err(error) if error.is_transient() => return Err(error),
            graph => graph.ok(),
        }
    } else {
        None
    };

    let manifests = files::choose(&overlay, spec, graph.as_ref().map(|graph| &graph.embedded))?;
    let program = match graph {
        Some(graph) if runs_cue(spec) => {
            Some(Program::new(overlay.clone(), module, graph, spec, &job.inputs)?)
        }
        _ => None,
    };
    Ok(Attempt::Done(Box::new(Prepared { overlay, program, manifests })))
}

fn runs_cue(spec: &Spec) -> bool {
    !spec.expressions.is_empty()
        || spec.command.is_some()
        || !spec.gates.is_empty()
        || spec.validate.is_some()
}
