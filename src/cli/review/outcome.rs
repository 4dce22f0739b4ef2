//! Builds one instance of a review, and says what came of it.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    Layout,
    catalog::Catalog,
    declaration::{BuildContext, Declaration, Place},
    expand::Candidate,
};
use crate::{
    api::Spec,
    cli::{
        Result,
        build_error::BuildError,
        builder::{Builder, Compilation},
        input::{BuildRequest, Mismatch, module_above, read_tree, spec_of},
        kube::{Kube, text},
    },
    object::ObjectId,
    openapi::Definition,
    pipeline::Compiled,
    redact::Redactor,
    render::Blame,
    runtime::blocking,
    source::Tree,
};

pub enum Outcome {
    Built(Built),
    /// The spec cannot be read.
    Invalid(Mismatch),
    Failed(Failed),
    /// This says what it would take to build the instance here.
    NotChecked(String),
}

pub struct Built {
    pub compiled: Arc<Compiled>,
    pub context: Arc<BuildContext>,
    pub objects: Vec<Arc<Declaration>>,
    /// The kinds that its CRDs define.
    pub definitions: Vec<Arc<Definition>>,
    pub warnings: Vec<String>,
    pub secrets: Redactor,
}

pub struct Failed {
    pub message: String,
    pub place: Option<Place>,
    /// The field of the spec that is at fault.
    pub field: Option<&'static str>,
}

/// All that one build depends on.
pub struct Job {
    request: BuildRequest,
    declaration: Option<Arc<Declaration>>,
    directory: PathBuf,
    tree: Arc<Tree>,
    /// Whether the repository was taken for a GitRepository without being told so.
    is_source_assumed: bool,
}

/// Lists each source once, by its folder and its ignore rules.
#[derive(Default)]
pub struct Trees(HashMap<(PathBuf, String), Arc<Tree>>);

impl Trees {
    /// `source` is the Flux source as the repository declares it.
    pub async fn get(
        &mut self,
        folder: &Path,
        source: Option<&Arc<Declaration>>,
    ) -> Result<Arc<Tree>> {
        let ignore = source.map_or("", |source| text(&source.object["spec"]["ignore"]));
        match self.0.entry((folder.to_owned(), ignore.to_owned())) {
            Entry::Occupied(known) => Ok(Arc::clone(known.get())),
            Entry::Vacant(new) => {
                let (folder, ignore) = new.key().clone();
                let tree = blocking(move || read_tree(&folder, &ignore)).await?;
                Ok(Arc::clone(new.insert(Arc::new(tree))))
            }
        }
    }
}

impl Outcome {
    pub fn built(&self) -> Option<&Built> {
        if let Self::Built(built) = self { Some(built) } else { None }
    }

    pub fn failed(message: String) -> Self {
        Self::Failed(Failed { message, place: None, field: None })
    }

    /// Whether the instance would fail in a cluster too.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Failed(_))
    }

    /// A Kustomization may fill in an instance's variables before it is applied, and nothing does here.
    pub fn unless_unfilled(self, declaration: Option<&Declaration>) -> Self {
        let in_file = declaration.filter(|declaration| declaration.build.is_none());
        let spec = in_file.and_then(|declaration| declaration.object["spec"].as_object());
        // These two hold the variables of the instance's own build.
        let mut fields = spec
            .into_iter()
            .flatten()
            .filter(|(key, _)| !matches!(&***key, "kustomize" | "postBuild"));
        match fields.find(|(_, value)| has_variable(value)) {
            Some((key, _)) if self.is_failure() => {
                Self::NotChecked(format!("spec.{key} has a variable that nothing here fills in"))
            }
            _ => self,
        }
    }
}

pub fn has_variable(value: &Value) -> bool {
    value.to_string().contains("${")
}

impl Job {
    /// The inner error is the outcome of an instance that cannot be built.
    pub async fn new(
        candidate: &Candidate,
        builder: &Builder<'_>,
        layout: &Layout,
        catalog: &Catalog,
        trees: &mut Trees,
    ) -> Result<std::result::Result<Self, Outcome>> {
        let Candidate { id, declaration, .. } = candidate;
        let near = declaration.as_deref();
        let spec = match (&candidate.refusal, near.map(read_spec).transpose()) {
            (Some(refusal), _) => return Ok(Err(Outcome::failed(refusal.clone()))),
            (None, Err(outcome)) => return Ok(Err(outcome)),
            (None, Ok(spec)) => spec,
        };
        let mut request = match BuildRequest::of(id.name.clone(), spec, builder.args) {
            Ok(request) => request,
            Err(error) => return Ok(Err(Outcome::failed(error.0))),
        };
        let source = request.spec.source_ref.id(&id.name.namespace);
        let directory = match layout.folder_of(&source) {
            Ok(directory) => directory.to_owned(),
            Err(why) => return Ok(Err(Outcome::NotChecked(why))),
        };
        let declared_source = catalog.find(&source, &id.cluster, near).filter(|_| layout.is_all);
        let tree = trees.get(&directory, declared_source).await?;
        let references = catalog.references(id, &request.spec, near);
        request.data = references.iter().map(|it| it.object.clone()).collect();
        let is_source_assumed = layout.is_all && directory == layout.directory;
        Ok(Ok(Self {
            request,
            declaration: declaration.clone(),
            directory,
            tree,
            is_source_assumed,
        }))
    }

    /// Two jobs with the same key have the same outcome, as have those of one file in two clusters.
    pub fn key(&self) -> blake3::Hash {
        let BuildRequest { name, spec, data, .. } = &self.request;
        let origin = self.declaration.as_ref().map(|it| {
            it.canonical_place().map_or_else(|| it.origin.to_string(), |place| place.to_string())
        });
        let tree = format!("{:p}", self.tree);
        blake3::hash(json!([name.to_string(), spec, data, origin, tree]).to_string().as_bytes())
    }

    pub async fn run(mut self, builder: &Builder<'_>, layout: &Layout) -> Outcome {
        let mut builder = builder.clone();
        let is_local = self.request.spec.kube_config.is_none();
        builder.cluster = builder.kube.filter(|_| is_local).map(Kube::read_only);
        let above = module_above(&self.directory, &self.request.spec);
        let owner = self.request.name.clone();
        match builder.compile(&mut self.request, Arc::clone(&self.tree), &owner).await {
            Ok(compilation) => {
                builder.warnings.extend(above);
                Outcome::Built(self.finish(compilation, builder))
            }
            Err(error) if error.is_out_of_reach && layout.is_all => {
                Outcome::NotChecked(builder.secrets.redact(&error.message))
            }
            Err(error) => {
                let mut failed = self.explain(error, above);
                failed.message = builder.secrets.redact(&failed.message);
                Outcome::Failed(failed)
            }
        }
    }

    fn explain(
        &self,
        BuildError { message, blame, .. }: BuildError,
        note: Option<String>,
    ) -> Failed {
        let (place, field) = match blame {
            Some(Blame::Line(file, line)) => (Place::of(&self.directory, &file, line), None),
            Some(Blame::Spec(field)) => (None, Some(field)),
            None => (None, None),
        };
        let ObjectId { kind, name, .. } = self.request.spec.source_ref.id("");
        let elsewhere =
            (self.is_source_assumed && matches!(field, Some("root" | "path"))).then(|| {
                format!(
                    "if {0}/{name} is another repository, pass --source {0}/{name}=DIR",
                    kind.kind
                )
            });
        let notes = note.into_iter().chain(elsewhere).map(|note| format!("\nnote: {note}"));
        Failed { message: message + &notes.collect::<Vec<_>>().concat(), place, field }
    }

    fn finish(self, compilation: Compilation, builder: Builder<'_>) -> Built {
        let Compilation { compiled, origins, inputs, cue } = compilation;
        let Self { request, declaration: instance, directory, tree, .. } = self;
        let context =
            Arc::new(BuildContext { directory, instance, tree, spec: request.spec, inputs, cue });
        // Both are sorted by id.
        let objects = compiled.desired.manifests().into_iter().zip(origins);
        let objects = objects.map(|(manifest, (id, origin))| {
            let build = Some(Arc::clone(&context));
            Arc::new(Declaration { id, object: manifest.into_value(), origin, build })
        });
        let objects: Vec<_> = objects.collect();
        let crds = objects.iter().filter(|it| it.id.kind.is_crd());
        let definitions = crds.flat_map(|crd| Definition::all_in(&crd.object)).collect();
        let Builder { warnings, secrets, .. } = builder;
        Built { compiled, context, objects, definitions, warnings, secrets }
    }
}

fn read_spec(declaration: &Declaration) -> std::result::Result<Spec, Outcome> {
    let spec = &declaration.object["spec"];
    if declaration.is_encrypted() && spec.to_string().contains("ENC[") {
        return Err(Outcome::NotChecked("its spec is encrypted with SOPS".into()));
    }
    spec_of(&declaration.object).map_err(Outcome::Invalid)
}
