//! The controller's stages from a tree to a plan, on a directory.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use super::{
    Error, Result,
    args::{BuildArgs, Global},
    input::{BuildRequest, advice, home, policies::Policies},
    kube::Kube,
    term,
};
use crate::{
    api::{KIND, Mode},
    apply::DesiredState,
    cluster::{Cluster, Scopes},
    object::{GROUP, NamespacedName, ObjectId},
    policy::{PolicyViolation, TargetNamespaces, ValidationCache},
    redact::Redactor,
    render::{self, Origin, Renderer, Request},
    runtime::Scratch,
    source,
    text::{Size, list},
};

pub struct Pipeline<'a> {
    pub renderer: Renderer,
    pub global: &'a Global,
    pub build_args: &'a BuildArgs,
    /// Supplies ConfigMaps, Secrets and the labels of namespaces.
    pub kube: Option<&'a Kube>,
    /// Tells which kinds are namespaced.
    pub cluster: Option<Cluster>,
    pub policies: Policies,
    /// The source's `spec.ignore`.
    pub ignore: String,
    pub secrets: Redactor,
}

pub struct Outcome {
    pub plan: DesiredState,
    pub dropped: std::collections::BTreeSet<ObjectId>,
    /// Where each object is declared.
    pub origins: BTreeMap<ObjectId, Origin>,
    pub closed_gates: Vec<String>,
    /// `None` if no policy applies.
    pub breaches: Option<Vec<PolicyViolation>>,
}

impl Outcome {
    pub fn validated(&self) -> crate::apply::Validated<'_> {
        crate::apply::Validated { desired: &self.plan, dropped: &self.dropped }
    }
}

impl<'a> Pipeline<'a> {
    pub fn new(
        global: &'a Global,
        build_args: &'a BuildArgs,
        kube: Option<&'a Kube>,
        scratch: &Scratch,
    ) -> Result<Self> {
        let options = render::Options {
            time: global.timeout,
            // One's own machine and files need no more protection than against a runaway.
            memory: Size(16 << 30),
            output: Size(1 << 30),
            registry: render::own_registry(),
            modules: home("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("flux-cue")),
            sops_vault_addresses: std::env::var("VAULT_ADDR").into_iter().collect(),
            sops_own_identity: true,
            allow_commands: true,
        };
        let renderer = Renderer::new(scratch.path().into(), options)
            .ok_or("cue is not on the PATH; install it from cuelang.org")?;
        Ok(Self {
            renderer,
            global,
            build_args,
            kube,
            cluster: None,
            policies: Policies::default(),
            ignore: String::new(),
            secrets: Redactor::default(),
        })
    }

    /// For a build that stands for no instance of the cluster, and may have no cluster at all.
    pub fn standalone(
        global: &'a Global,
        build_args: &'a BuildArgs,
        kube: Option<&'a Kube>,
        scratch: &Scratch,
    ) -> Result<(Self, BuildRequest)> {
        let request = BuildRequest::new(
            global,
            build_args,
            None,
            kube.map_or("default", |kube| &kube.namespace),
            None,
        )?;
        let cluster = kube.filter(|_| request.spec.kube_config.is_none()).map(Kube::read_only);
        Ok((Self { cluster, ..Self::new(global, build_args, kube, scratch)? }, request))
    }

    /// `owner` is the name in the objects' owner labels.
    pub async fn run(
        &mut self,
        request: &mut BuildRequest,
        directory: &Path,
        owner: &NamespacedName,
    ) -> Result<Outcome> {
        let result = self.stages(request, directory, owner).await;
        result.map_err(|error| self.redact(error))
    }

    pub fn redact(&self, Error(message): Error) -> Error {
        Error(self.secrets.redact(&message))
    }

    async fn stages(
        &mut self,
        request: &mut BuildRequest,
        directory: &Path,
        owner: &NamespacedName,
    ) -> Result<Outcome> {
        let tree = source::local::read(directory, &self.ignore)
            .map_err(|error| format!("cannot read {}: {error}", directory.display()))?;
        let inputs = request.inputs(self.build_args, self.kube, &mut self.secrets).await?;
        let (spec, timeout) = (&request.spec, self.global.timeout);
        let inner = Request { tree: Arc::new(tree), spec, inputs: &inputs, timeout };
        let build_args = self.build_args;
        let advise = |error| advice(&error, build_args);
        let mut build = self.renderer.build(&inner, &mut self.secrets).await.map_err(advise)?;
        let is_instance = |object: &&render::Declared| {
            object.manifest.id().kind.pair() == (GROUP, KIND)
                && request.is_from_flags
                && spec.manifests.is_none()
        };
        if let Some((file, _)) = build
            .objects
            .iter()
            .filter(is_instance)
            .find_map(|object| object.origin.file_and_line())
        {
            let file = file.display();
            return Err(format!("{file} holds a CueInstance; build by it with -f, leave it out with --manifests '', or take it as an object with --manifests GLOB").into());
        }
        build.validation_warning(spec).into_iter().for_each(term::warn);
        if !build.implicit_files.is_empty() {
            term::warn(&format!(
                "also taking {}; --manifests '' takes only CUE's objects",
                list(&build.implicit_files)
            ));
        }
        let declared: Vec<_> = build.objects.iter().map(|object| &object.manifest).collect();
        let scopes = match &mut self.cluster {
            Some(cluster) => Scopes::discover(cluster, &declared).await?,
            None => Scopes::without_cluster(&declared),
        };
        build.objects = render::place(build.objects, spec, |kind| scopes.is_namespaced(kind))
            .map_err(advise)?;
        let mut breaches = PolicyViolation::own(
            self.renderer.validate(&inner, &build).await.map_err(advise)?,
            spec,
        );
        let origins = build
            .objects
            .iter()
            .map(|object| (object.manifest.id().clone(), object.origin.clone()))
            .collect();
        let manifests: Vec<_> = build.objects.into_iter().map(|object| object.manifest).collect();
        let selection = self
            .policies
            .select(
                &TargetNamespaces::new(&request.name.namespace, manifests.iter()),
                request,
                self.kube,
            )
            .await?;
        breaches.extend(
            crate::policy::enforce(
                &self.renderer,
                &selection,
                &manifests,
                &mut ValidationCache::default(),
                timeout,
            )
            .await?,
        );
        let plan = DesiredState::new(manifests, owner, &spec.ignore, &[])?;
        let dropped = breaches.iter().filter_map(PolicyViolation::dropped).cloned().collect();
        let breaches = (spec.validate.is_some() || self.policies.are_given()).then_some(breaches);
        Ok(Outcome { plan, dropped, origins, closed_gates: build.closed_gates, breaches })
    }

    /// Tells of gates and violations. Returns whether the controller would go on to apply.
    pub fn passes(&self, outcome: &Outcome) -> bool {
        outcome.closed_gates.iter().for_each(|gate| term::fail(&self.secrets.redact(gate)));
        for breach in outcome.breaches.iter().flatten().filter(|breach| breach.mode != Mode::Ignore)
        {
            let say = if breach.mode == Mode::Fail { term::fail } else { term::warn };
            say(&format!("{} [{:?}]", self.secrets.redact(&breach.to_string()), breach.mode));
        }
        outcome.closed_gates.is_empty()
            && outcome.breaches.iter().flatten().all(|breach| breach.mode != Mode::Fail)
    }
}
