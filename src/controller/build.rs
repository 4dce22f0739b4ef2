//! The stages from an artifact to a plan, and the cache that spares them.

use std::time::Instant;

use serde_json::json;

use super::session::Session;
use crate::{
    api::{GoDuration, Mode, Reason, Spec},
    cluster::{Cluster, Scopes},
    failure::{Abort, Failure, Retry},
    pipeline::{self, Compiled, Driver, Step},
    policy::{MatchedPolicy, ValidationCache, ValidationResult},
    redact::Redactor,
    render::{self, Build, Inputs, References},
    report::{Cache, Event, Stage},
    source::{Artifact, Revision},
    text::list,
};
use std::sync::Arc;

pub struct Built {
    key: blake3::Hash,
    /// The revisions, if the build has used them.
    revisions: Option<Revision>,
    /// Whether the same inputs may give another result next time.
    pub is_volatile: bool,
    /// Whether the scope of some kind had to be assumed.
    pub is_provisional: bool,
    pub compiled: Arc<Compiled>,
    pub validation: Arc<ValidationResult>,
    validated_by: Option<Vec<MatchedPolicy>>,
    /// The revision at which its dependencies let it pass.
    pub admitted: Option<String>,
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
        let announced = cache.take().map(|built| built.compiled.implicit_files.clone());

        let start = Instant::now();
        cx.metrics.cache(Cache::Artifact, cx.artifacts.has(artifact));
        let tree = self
            .await_other(cx.artifacts.fetch(artifact, self.timing.timeout))
            .await?
            .map_err(Failure::from)?;
        self.ledger.status.last_attempted_revision = Some(revisions.revision.clone());
        cx.metrics.stage(Stage::Fetch, start.elapsed());

        let inputs = Inputs::gather(
            spec,
            &instance.name,
            &revisions.revision,
            revisions.origin_revision.as_deref(),
            &references,
            &mut self.secrets,
        )
        .map_err(Failure::from)?;
        let request = pipeline::Request {
            render: render::Request { tree, spec, inputs: &inputs, timeout: self.timing.timeout },
            namespace: &instance.name.namespace,
            owner: &instance.name,
            early_kinds: &cx.settings.early_kinds,
        };
        let mut secrets = Redactor::default();
        let compiled =
            pipeline::compile(&cx.renderer, &request, &mut InSlots(self, cluster), &mut secrets)
                .await;
        self.secrets.extend(&secrets);
        let (build, _) = compiled?;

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
        *cache = Some(Built {
            key,
            revisions: build.reads.revision.then_some(revisions),
            is_volatile: build.reads.time_or_chance,
            is_provisional: build.reads.assumed_scope,
            compiled: build,
            validation: Arc::default(),
            validated_by: None,
            admitted: None,
            secrets: self.secrets.clone(),
        });
        Ok(())
    }

    pub async fn judge(
        &mut self,
        built: &mut Built,
        cache: &mut ValidationCache,
    ) -> Result<(), Abort> {
        let (cx, timeout) = (self.cx, self.timing.timeout);
        let namespaces = &built.compiled.namespaces;
        let policies = self
            .await_other(cx.policies.select(namespaces, cx.clusters.own(timeout)))
            .await?
            .map_err(|problem| {
                Failure::new(
                    Reason::ValidationFailed,
                    Retry::Backoff,
                    format!("nothing is applied until the CuePolicies are known: {problem}"),
                )
            })?;
        self.triggers.selection = Some((Arc::clone(namespaces), policies.clone()));
        if built.validated_by.as_ref() == Some(&policies) {
            return Ok(());
        }
        let validation =
            pipeline::validate(&cx.renderer, &built.compiled, &policies, cache, timeout);
        let start = Instant::now();
        let result = if policies.is_empty() {
            validation.await
        } else {
            let result = self.compute(validation).await?;
            cx.metrics.stage(Stage::Policy, start.elapsed());
            result
        };
        for ignored in result.violations.iter().filter(|found| found.mode == Mode::Ignore) {
            tracing::info!(
                violation = self.secrets.redact(&ignored.to_string()),
                "policy violation ignored"
            );
        }
        built.validated_by = result.is_complete().then_some(policies);
        built.validation = result.into();
        Ok(())
    }
}

struct InSlots<'a, 's>(&'a mut Session<'s>, &'a Cluster);

impl Driver for InSlots<'_, '_> {
    type Error = Abort;

    async fn run<T: Send>(
        &mut self,
        step: Step,
        work: impl Future<Output = T> + Send,
    ) -> Result<T, Abort> {
        let start = Instant::now();
        let result = self.0.compute(work).await?;
        let stage = match step {
            Step::Build => Stage::Build,
            Step::Validate => Stage::Policy,
        };
        self.0.cx.metrics.stage(stage, start.elapsed());
        Ok(result)
    }

    async fn scopes(&mut self, build: &Build) -> Result<Scopes, Abort> {
        let manifests: Vec<_> = build.objects.iter().map(|object| &object.manifest).collect();
        self.0.leave_slot_if_remote();
        Ok(self.0.await_other(Scopes::discover(&self.1.with_timeout(), &manifests)).await??)
    }

    fn explain(&self, error: render::Error) -> Abort {
        Failure::from(error).into()
    }
}
