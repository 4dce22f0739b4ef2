//! Drives the shared pipeline on a directory, with the user's flags, files and credentials. Every
//! message that leaves here is redacted.

use std::{path::Path, sync::Arc};

use super::{
    Error, Result,
    args::{BuildArgs, Global},
    input::{BuildRequest, FileReader, advice, home, module_above, policies::Policies},
    kube::Kube,
    term,
};
use crate::{
    api::{KIND, Mode},
    apply::Validated,
    cluster::{Cluster, Scopes},
    object::{GROUP, NamespacedName},
    pipeline::{self, CompileStep, Compiled, Driver, Origins},
    policy::{ValidationCache, ValidationResult},
    redact::Redactor,
    render::{self, Build, Renderer},
    runtime::{Scratch, blocking},
    source,
    text::{Size, short_list},
};

pub struct Builder<'a> {
    pub renderer: Renderer,
    /// It tells which kinds are namespaced.
    pub cluster: Option<Cluster>,
    pub policies: Policies,
    /// This is the source's `spec.ignore`.
    pub ignore: String,
    pub secrets: Redactor,
    global: &'a Global,
    args: &'a BuildArgs,
    /// It supplies ConfigMaps, Secrets and the labels of namespaces.
    kube: Option<&'a Kube>,
}

pub struct Built {
    pub origins: Origins,
    pub validation: ValidationResult,
    compiled: Arc<Compiled>,
}

pub fn renderer(global: &Global, scratch: &Scratch) -> Result<Renderer> {
    let options = render::Options {
        time: global.timeout,
        time_setting: "--timeout",
        // One's own machine and files need no more protection than against a runaway.
        memory: Size(16 << 30),
        output: Size(1 << 30),
        registry: render::own_registry(),
        modules: home("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("flux-cue")),
        sops_vault_addresses: std::env::var("VAULT_ADDR").into_iter().collect(),
        sops_own_identity: true,
        allow_commands: true,
        trusts_source: true,
    };
    let renderer = Renderer::new(scratch.path().into(), options);
    Ok(renderer.ok_or("cue is not on the PATH; install it from cuelang.org")?)
}

impl<'a> Builder<'a> {
    pub fn new(
        global: &'a Global,
        args: &'a BuildArgs,
        kube: Option<&'a Kube>,
        scratch: &Scratch,
    ) -> Result<Self> {
        Ok(Self {
            renderer: renderer(global, scratch)?,
            cluster: None,
            policies: Policies::default(),
            ignore: String::new(),
            secrets: Redactor::default(),
            global,
            args,
            kube,
        })
    }

    /// Sets up a build that stands for no instance of the cluster, and may have no cluster at all.
    pub async fn standalone(
        global: &'a Global,
        args: &'a BuildArgs,
        kube: Option<&'a Kube>,
        scratch: &Scratch,
    ) -> Result<(Self, BuildRequest)> {
        let namespace = kube.map_or("default", |kube| &kube.namespace);
        let builder = Self::new(global, args, kube, scratch)?;
        let request =
            BuildRequest::new(global, args, None, namespace, None, &builder.renderer).await?;
        let cluster = kube.filter(|_| request.spec.kube_config.is_none()).map(Kube::read_only);
        Ok((Self { cluster, ..builder }, request))
    }

    /// `owner` is the name in the objects' owner labels.
    pub async fn run(
        &mut self,
        request: &mut BuildRequest,
        directory: &Path,
        owner: &NamespacedName,
    ) -> Result<Built> {
        let result = self.compile_and_validate(request, directory, owner).await;
        result.map_err(|error| self.redact(error))
    }

    pub fn redact(&self, Error(message): Error) -> Error {
        Error(self.secrets.redact(&message))
    }

    /// Tells of closed gates and violations. Returns what the controller would go on to apply.
    pub fn pass<'b>(&self, built: &'b Built) -> Option<Validated<'b>> {
        for gate in &built.compiled.closed_gates {
            term::fail(&self.secrets.redact(gate));
        }
        for violation in &built.validation.violations {
            let mode = violation.mode;
            let line = format!("{} [{mode}]", self.secrets.redact(&violation.to_string()));
            match mode {
                Mode::Fail => term::fail(&line),
                Mode::Drop | Mode::Audit => term::warn(&line),
                Mode::Ignore => {}
            }
        }
        built.compiled.pass(&built.validation).ok()
    }

    async fn compile_and_validate(
        &mut self,
        request: &mut BuildRequest,
        directory: &Path,
        owner: &NamespacedName,
    ) -> Result<Built> {
        let path = directory.to_owned();
        let ignore = self.ignore.clone();
        let tree = blocking(move || source::local::read(&path, &ignore))
            .await
            .map_err(|error| format!("cannot read {}: {error}", directory.display()))?;
        if let Some(warning) = module_above(directory, &request.spec) {
            term::warn(&warning);
        }
        if let (Some(cluster), Some(_)) = (&self.cluster, &request.spec.timoni) {
            request.kubernetes_version = Some(cluster.with_timeout().server_version().await?);
        }
        let timeout = self.global.timeout;
        let files = FileReader { renderer: &self.renderer, timeout };
        let inputs = request.inputs(self.args, self.kube, files, &mut self.secrets).await?;
        let render =
            render::Request { tree: Arc::new(tree), spec: &request.spec, inputs: &inputs, timeout };
        let namespace = &request.name.namespace;
        let compile = pipeline::Request { render, namespace, owner, early_kinds: &[] };
        let mut driver = Local { args: self.args, request, cluster: self.cluster.as_ref() };
        let (compiled, origins) =
            pipeline::compile(&self.renderer, &compile, &mut driver, &mut self.secrets).await?;

        for warning in &compiled.warnings {
            term::warn(&self.secrets.redact(&warning.message));
        }

        let policies = self.policies.select(&compiled.namespaces, request, self.kube).await?;
        let cache = &mut ValidationCache::default();
        let validation =
            pipeline::validate(&self.renderer, &compiled, &policies, cache, timeout).await;
        match &validation.failed_closed {
            Some(error) => Err(error.to_string().into()),
            None => Ok(Built { origins, validation, compiled }),
        }
    }
}

/// Runs each step of the pipeline at once, and speaks of flags where the controller speaks of fields.
struct Local<'a> {
    args: &'a BuildArgs,
    request: &'a BuildRequest,
    cluster: Option<&'a Cluster>,
}

impl Driver for Local<'_> {
    type Error = Error;

    async fn run<T: Send>(
        &mut self,
        _: CompileStep,
        work: impl Future<Output = std::result::Result<T, render::Error>> + Send,
    ) -> Result<T> {
        work.await.map_err(|error| self.explain(error))
    }

    fn review(&mut self, build: &Build) -> Result<()> {
        let spec = &self.request.spec;
        // An instance that lies beside the CUE most likely describes the build, and is no part of it.
        let objects = build.objects.iter();
        let mut instances =
            objects.filter(|object| object.manifest.id().kind.pair() == (GROUP, KIND));
        if self.request.is_from_flags
            && spec.manifests.is_none()
            && spec.kustomize.is_none()
            && let Some((file, _)) = instances.find_map(|object| object.origin.file_and_line())
        {
            return Err(format!(
                "{} holds a CueInstance; build by it with -f, leave it out with --manifests '', \
                 or take it as an object with --manifests GLOB",
                file.display()
            )
            .into());
        }
        if let Some(warning) = build.validation_warning(spec) {
            term::warn(warning);
        }
        if let Some(left_out) = build.left_out() {
            term::warn(&left_out.to_string());
        }
        if !build.implicit_files.is_empty() {
            let files = short_list(&build.implicit_files);
            term::warn(&format!("also taking {files}; --manifests '' takes only CUE's objects"));
        }
        Ok(())
    }

    async fn scopes(&mut self, build: &Build) -> Result<Scopes> {
        let manifests: Vec<_> = build.objects.iter().map(|object| &object.manifest).collect();
        Ok(match self.cluster {
            Some(cluster) => Scopes::discover(&cluster.with_timeout(), &manifests).await?,
            None => Scopes::without_cluster(&manifests),
        })
    }

    fn explain(&self, error: render::Error) -> Error {
        advice(&error, self.args).into()
    }
}
