//! The stages from an artifact to a plan, and the cache that spares them.

use std::time::Instant;

use serde_json::json;

use super::{judge::Case, session::Session};
use crate::{
    api::{GoDuration, Reason, Spec},
    apply::DesiredState,
    cluster::{Cluster, Scopes},
    failure::{Abort, Failure},
    redact::Redactor,
    render::{self, Inputs, References, Request},
    report::{Cache, Event, Revision, Stage},
    source::Artifact,
    text::list,
};

pub struct Built {
    key: blake3::Hash,
    /// The revisions, if the build has used them.
    revisions: Option<Revision>,
    /// Whether the same inputs may give another result next time.
    pub is_volatile: bool,
    /// Whether the scope of some kind had to be assumed.
    pub is_provisional: bool,
    pub plan: DesiredState,
    pub closed_gates: Vec<String>,
    pub case: Case,
    pub dropped: std::collections::BTreeSet<crate::object::ObjectId>,
    /// The revision at which its dependencies let it pass.
    pub admitted: Option<String>,
    implicit_files: Vec<String>,
    secrets: Redactor,
}

/// Of everything that decides the result, revisions aside.
fn key(spec: &Spec, artifact: &Artifact, references: &References) -> blake3::Hash {
    let spec = Spec {
        interval: GoDuration::default(),
        retry_interval: None,
        timeout: None,
        suspend: false,
        ..spec.clone()
    };
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(serde_json::to_string(&spec).unwrap_or_default().as_bytes())
        .update(artifact.digest.as_bytes());
    for ((kind, name), data) in references {
        let digests: Vec<_> =
            data.iter().map(|(key, value)| (key, blake3::hash(value).to_string())).collect();
        hasher.update(json!([kind, name, digests]).to_string().as_bytes());
    }
    hasher.finalize()
}

impl Session<'_> {
    /// Leaves a current build in `cache`, or none.
    pub async fn build(
        &mut self,
        artifact: &Artifact,
        cluster: &mut Cluster,
        cache: &mut Option<Built>,
    ) -> Result<(), Abort> {
        let (cx, instance, references) = (self.cx, self.instance.clone(), self.references().await?);
        let (spec, key) = (&instance.spec, key(&instance.spec, artifact, &references));
        let revisions = Revision::from(artifact);
        let is_current = |built: &&Built| {
            built.key == key
                && !built.is_volatile
                && !built.is_provisional
                && built.revisions.as_ref().is_none_or(|used| *used == revisions)
        };
        let hit = cache.as_ref().filter(is_current);
        cx.metrics.cache(Cache::Build, hit.is_some());
        if let Some(built) = hit {
            self.secrets.extend(&built.secrets);
            self.ledger.status.last_attempted_revision = Some(revisions.revision);
            return Ok(());
        }
        let announced = cache.take().map(|built| built.implicit_files);

        let start = Instant::now();
        cx.metrics.cache(Cache::Artifact, cx.artifacts.has(artifact));
        let tree = self
            .await_other(cx.artifacts.fetch(artifact, self.timing.timeout))
            .await?
            .map_err(Failure::from)?;
        self.ledger.status.last_attempted_revision = Some(revisions.revision.clone());
        cx.metrics.stage(Stage::Fetch, start.elapsed());

        let start = Instant::now();
        let inputs = Inputs::gather(
            spec,
            &instance.name,
            &revisions.revision,
            revisions.origin_revision.as_deref(),
            &references,
            &mut self.secrets,
        )
        .map_err(Failure::from)?;
        let (request, mut secrets) = (
            Request { tree, spec, inputs: &inputs, timeout: self.timing.timeout },
            Redactor::default(),
        );
        let build = self.compute(cx.renderer.build(&request, &mut secrets)).await;
        self.secrets.extend(&secrets);
        let mut build = build?.map_err(Failure::from)?;
        cx.metrics.stage(Stage::Build, start.elapsed());

        self.leave_slot_if_remote();
        let scopes = self
            .await_other(Scopes::discover(
                cluster,
                &build.objects.iter().map(|object| &object.manifest).collect::<Vec<_>>(),
            ))
            .await??;
        build.objects = render::place(build.objects, spec, |kind| scopes.is_namespaced(kind))
            .map_err(Failure::from)?;

        let mut breaches = None;
        if spec.validate.is_some() {
            let start = Instant::now();
            breaches = Some(crate::policy::PolicyViolation::own(
                self.compute(cx.renderer.validate(&request, &build))
                    .await?
                    .map_err(Failure::from)?,
                spec,
            ));
            cx.metrics.stage(Stage::Policy, start.elapsed());
        }

        // After a restart they were announced before, if this generation has been Ready.
        let is_news = announced
            .map_or(instance.status.observed_generation != Some(instance.generation()), |old| {
                old != build.implicit_files
            });
        if is_news && !build.implicit_files.is_empty() {
            let message = format!(
                "Also applying {}, as spec.manifests is unset; set it to [] to apply only CUE's objects",
                list(&build.implicit_files)
            );
            self.send(Event::info(Reason::Progressing, message));
        }
        let uses = |names: [&str; 2]| names.iter().any(|name| build.variables.contains(*name));
        let is_own = |name: &str| spec.tag_vars.iter().any(|variable| variable.name == name);
        let is_volatile =
            ["now", "rand"].iter().any(|name| build.variables.contains(*name) && !is_own(name));
        let revisions = uses(["revision", "originRevision"]).then_some(revisions);
        let caveat = build.validation_warning(spec);
        let manifests: Vec<_> = build.objects.into_iter().map(|object| object.manifest).collect();
        let case = Case::new(&instance.name.namespace, &manifests, breaches, caveat);
        *cache = Some(Built {
            plan: tokio::task::block_in_place(|| {
                DesiredState::new(manifests, &instance.name, &spec.ignore, &cx.settings.early_kinds)
            })?,
            is_provisional: scopes.has_unknown,
            closed_gates: build.closed_gates,
            implicit_files: build.implicit_files,
            admitted: None,
            dropped: std::collections::BTreeSet::new(),
            secrets: self.secrets.clone(),
            key,
            revisions,
            is_volatile,
            case,
        });
        Ok(())
    }
}
