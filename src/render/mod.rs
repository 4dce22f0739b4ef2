//! From a tree and inputs to objects, gate results and policy verdicts. Knows no cluster.

mod cluster_policy;
mod command;
mod cue;
mod documents;
mod error;
mod evaluate;
mod inputs;
mod lexer;
mod list_sums;
mod manifests;
mod module;
mod objects;
mod origin;
mod place;
mod policy;
mod program;
mod scan;
mod sops;
mod survey;
mod tags;
#[cfg(test)]
mod tests;
mod view;
mod weight;
mod yaml;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

pub use cluster_policy::Schema;
pub use error::{Empty, Error, MISSING_FILE_NOTE, Referrer};
pub use inputs::{Data, Inputs, References, Setting, data_of};
pub use origin::Origin;
pub use place::place;
pub use policy::Violation;
use tokio::task::block_in_place as blocking;

use self::{cue::Cue, module::Module, program::Program, sops::Sops, survey::Survey, view::View};
use crate::{
    api::{Spec, Subjects},
    object::{Manifest, ObjectDirective},
    redact::Redactor,
    sandbox::{self, Sandbox},
    source::Tree,
    text::Size,
};

pub struct Options {
    pub time: Duration,
    pub memory: Size,
    pub output: Size,
    /// For instances that name no registry, in the syntax of `CUE_REGISTRY`.
    pub registry: String,
    /// Where downloaded modules are kept, if they are to outlive the process.
    pub modules: Option<PathBuf>,
    pub sops_vault_addresses: Vec<String>,
    /// Lets `sops` use the process's own credentials.
    pub sops_own_identity: bool,
    pub allow_commands: bool,
}

pub struct Renderer {
    cue: PathBuf,
    sops: Option<PathBuf>,
    /// Holds private copies of trees, so it should be on the trees' file system.
    directory: PathBuf,
    options: Options,
}

pub struct Request<'a> {
    pub tree: Arc<Tree>,
    pub spec: &'a Spec,
    pub inputs: &'a Inputs,
    pub timeout: Duration,
}

#[derive(Debug)]
pub struct Declared {
    pub manifest: Manifest,
    pub origin: Origin,
    side: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Cue,
    File,
    Both,
}

#[derive(Default)]
pub struct Build {
    pub objects: Vec<Declared>,
    /// A sentence on each gate that is not open.
    pub closed_gates: Vec<String>,
    /// The files that the default rule for manifests added to objects from CUE.
    pub implicit_files: Vec<String>,
    /// The tag variables that the result depends on.
    pub variables: BTreeSet<String>,
    program: Option<Program>,
}

impl Build {
    fn subjects(&self, chosen: Subjects) -> Vec<&Manifest> {
        let is_subject = |object: &&Declared| {
            !matches!(
                (chosen, object.side),
                (Subjects::Yaml, Side::Cue) | (Subjects::Cue, Side::File)
            )
        };
        self.objects.iter().filter(is_subject).map(|object| &object.manifest).collect()
    }

    /// A warning, if `spec.validate` passes only because it looks at none of the objects.
    pub fn validation_warning(&self, spec: &Spec) -> Option<&'static str> {
        let is_blind =
            !self.objects.is_empty() && self.subjects(spec.validate.as_ref()?.subjects).is_empty();
        is_blind.then_some("spec.validate judges none of the objects; set its type to all")
    }
}

impl Renderer {
    /// `None` if there is no `cue` on the `PATH`.
    pub fn new(directory: PathBuf, options: Options) -> Option<Self> {
        Some(Self { cue: sandbox::find("cue")?, sops: sandbox::find("sops"), directory, options })
    }

    /// `secrets` learns every secret value that the build meets, also when it fails.
    pub async fn build(
        &self,
        request: &Request<'_>,
        secrets: &mut Redactor,
    ) -> Result<Build, Error> {
        let (spec, inputs, cue) =
            (request.spec, request.inputs, self.cue(request.spec, request.inputs, request.timeout));
        let sops = Sops { renderer: self, inputs, deadline: cue.deadline };
        let mut view = View::new(Arc::clone(&request.tree), spec)?;
        let module = Module::open(&mut view)?;
        let survey = survey(&mut view, &module, spec, &sops, secrets).await?;
        let files = manifests::choose(&view, spec, survey.as_ref().map(|survey| &survey.embedded))?;
        let mut build = Build::default();
        if let Some(survey) = survey.filter(|_| uses_cue(spec)) {
            let program = blocking(|| {
                Program::new(view.clone(), module, survey, inputs, spec.command.is_some())
            })?;
            let mut evaluated = evaluate::evaluate(&cue, &program).await?;
            if let Some(name) = &spec.command {
                evaluated.objects = command::run(&cue, &program, name).await?;
            }
            (build.objects, build.closed_gates) = (evaluated.objects, evaluated.closed_gates);
            (build.variables, build.program) = (program.variables.clone(), Some(program));
        }
        let from_cue = build.objects.len();
        let mut weight =
            build.objects.iter().map(|object| weight::of(object.manifest.value())).sum();
        for file in files {
            let (name, before) = (file.display().to_string(), build.objects.len());
            let mut bytes = view.read(&file)?;
            if blocking(|| sops::detect(&bytes).is_some() && !sops::is_exempt(&bytes)) {
                bytes = sops.decrypt(&name, &bytes, secrets).await?.into();
            }
            for document in blocking(|| documents::read(&name, &bytes))? {
                weight += weight::of(&document.value);
                weight::check("the build", weight)?;
                objects::in_document(document, &file, &mut build.objects)?;
            }
            if spec.manifests.is_none() && from_cue > 0 && build.objects.len() > before {
                build.implicit_files.push(name);
            }
        }
        for object in &mut build.objects {
            let is_secret = object.manifest.id().kind.kind == "Secret";
            if !ObjectDirective::DecryptDisabled.is_set_on(object.manifest.value()) {
                if is_secret {
                    sops.decrypt_data(object, secrets).await?;
                }
                sops::refuse_ciphertext(object)?;
            }
            if is_secret {
                secrets.add_secret(object.manifest.value());
            }
        }
        match (spec.expressions.is_empty(), from_cue, build.objects.len()) {
            _ if spec.allow_empty || !build.closed_gates.is_empty() => Ok(build),
            (_, 0, _) if spec.command.is_some() => Err(Error::Empty(Empty::Command)),
            (false, 0, _) => Err(Error::Empty(Empty::Expressions)),
            (_, _, 0) => Err(Error::Empty(Empty::Files)),
            _ => Ok(build),
        }
    }

    /// Judges the build's objects, once they are placed, by `spec.validate`.
    pub async fn validate(
        &self,
        request: &Request<'_>,
        build: &Build,
    ) -> Result<Vec<Violation>, Error> {
        let (Some(validate), Some(program)) = (&request.spec.validate, &build.program) else {
            return Ok(Vec::new());
        };
        let subjects = build.subjects(validate.subjects);
        policy::judge(
            &self.cue(request.spec, request.inputs, request.timeout),
            program,
            &validate.schema,
            &subjects,
        )
        .await
    }

    fn cue<'a>(&'a self, spec: &'a Spec, inputs: &'a Inputs, timeout: Duration) -> Cue<'a> {
        Cue {
            renderer: self,
            spec,
            inputs,
            deadline: Instant::now() + timeout.min(self.options.time),
        }
    }

    async fn run(
        &self,
        program: &'static str,
        sandbox: Sandbox,
        input: &[u8],
        deadline: Instant,
    ) -> Result<sandbox::Output, Error> {
        let Options { time, memory, output, .. } = self.options;
        let limits = sandbox::Limits {
            time: deadline.saturating_duration_since(Instant::now()),
            memory: memory.0,
            output: output.0,
        };
        sandbox.run(input, limits).await.map_err(|error| match error {
            sandbox::Error::Time => Error::Time { program, limit: time },
            sandbox::Error::Memory => Error::Memory { program, limit: memory },
            sandbox::Error::Output => Error::Output { program, limit: output },
            sandbox::Error::Io { .. } => Error::Spawn(error),
        })
    }
}

/// The process's own `CUE_REGISTRY`. Unlike `cue`, we call no registry that nobody has named.
pub fn own_registry() -> String {
    std::env::var("CUE_REGISTRY").ok().filter(|text| !text.is_empty()).unwrap_or("none".into())
}

/// Reads a YAML or JSON file as manifests are read.
pub fn documents(name: &str, bytes: &[u8]) -> Result<Vec<serde_json::Value>, Error> {
    Ok(documents::read(name, bytes)?.into_iter().map(|document| document.value).collect())
}

/// Whether a file holds the word, in whatever encoding.
pub fn mentions(bytes: &[u8], word: &str) -> bool {
    documents::decode(bytes).is_ok_and(|text| text.contains(word))
}

fn uses_cue(spec: &Spec) -> bool {
    !spec.expressions.is_empty()
        || spec.command.is_some()
        || !spec.gates.is_empty()
        || spec.validate.is_some()
}

/// `None` if no CUE package is in play. Encrypted files are decrypted as they are met, since what
/// they import is not known before.
async fn survey(
    view: &mut View,
    module: &Module,
    spec: &Spec,
    sops: &Sops<'_>,
    secrets: &mut Redactor,
) -> Result<Option<Survey>, Error> {
    if !uses_cue(spec) && spec.package.is_empty() {
        let has_cue = view.within(&view.path).iter().any(|file| view::extension(file) == "cue");
        return Ok(has_cue
            .then(|| blocking(|| Survey::of(view, module, spec, sops.inputs)).ok())
            .flatten());
    }
    loop {
        match blocking(|| Survey::of(view, module, spec, sops.inputs)) {
            Err(Error::Encrypted(name)) => {
                let plain = sops.decrypt(&name, &view.read(name.as_ref())?, secrets).await?;
                view.write(name.into(), plain);
            }
            result => return result.map(Some),
        }
    }
}
