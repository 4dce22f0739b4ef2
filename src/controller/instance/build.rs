//! Drives the shared pipeline for an instance, and caches what comes of it. A cached build is used
//! only while everything that could change it is the same.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{consent::InputDigests, fetch, inputs, lookups, supervisor::InstanceSupervisor};
use crate::{
    api::{GoDuration, HeldInputs, Mode, Reason, Spec},
    cluster::{Cluster, Scopes},
    failure::{Abort, Failure, Retry},
    object::NamespacedName,
    pipeline::{self, CompileStep, Compiled, Driver},
    policy::{MatchedPolicy, ValidationCache, ValidationResult},
    redact::Redactor,
    release::{Key, Signer},
    render::{self, Build, Inputs, References, TimeAndChance, Versions},
    report::{Cache, Event, Stage},
    runtime::on_the_clock,
    source::{Artifact, Revision},
    text::short_list,
};

pub struct CachedBuild {
    pub compiled: Arc<Compiled>,
    /// The dependencies have let this build pass at this revision, and are not asked again.
    pub dependencies_met_at: Option<String>,
    /// The references and lookups had these digests when they were last read.
    pub digests: InputDigests,
    pub secrets: Redactor,
    pub verdict: Option<Verdict>,
    /// With these, it would come out the same again even if it uses `now` or `rand`.
    pub inputs: HeldInputs,
    revision: Revision,
}

/// What a build takes from objects in a cluster.
struct Read {
    references: References,
    lookups: Vec<Option<Value>>,
}

/// These policies have given this result, and would give it again.
pub type Verdict = (Vec<MatchedPolicy>, Arc<ValidationResult>);

impl CachedBuild {
    fn is_valid_for(&self, inputs: &HeldInputs, revision: &Revision) -> bool {
        let reads = self.compiled.reads;
        self.inputs.digest == inputs.digest
            && (!reads.time_or_chance || self.inputs.now == inputs.now)
            && !reads.assumed_scope
            && (!reads.revision || self.revision == *revision)
    }
}

/// Returns the cached build if that is still valid, and else makes a new one in its place.
pub async fn build<'c>(
    supervisor: &mut InstanceSupervisor<'_>,
    artifact: &Artifact,
    cluster: &Cluster,
    cache: &'c mut Option<CachedBuild>,
) -> Result<&'c mut CachedBuild, Abort> {
    let (references, references_digest) = inputs::references(supervisor).await?;
    let found = lookups::read(supervisor, cluster).await?;
    let digests = InputDigests {
        references: references_digest,
        lookups: Some(found.digests).filter(|it| !it.is_empty()),
    };
    let read = Read { references, lookups: found.values };
    let key = inputs::key(supervisor).await?;
    let kubernetes = inputs::server_version(supervisor, cluster).await?;
    let versions = Versions {
        revision: &artifact.revision,
        origin_revision: artifact.origin_revision(),
        module: artifact.version(),
        kubernetes: kubernetes.as_deref(),
    };
    let digest = inputs_digest(key, &supervisor.instance.spec, artifact, versions, &read);
    let held = supervisor.status.current().held_inputs.clone().filter(|held| held.digest == digest);
    let inputs = held.unwrap_or_else(|| HeldInputs { digest, now: Timestamp::now().to_string() });
    let revision = Revision::from(artifact);
    let previous = cache.take();
    let is_hit = previous.as_ref().is_some_and(|cached| cached.is_valid_for(&inputs, &revision));
    supervisor.cx.metrics.cache(Cache::Build, is_hit);
    let announced = match previous {
        Some(cached) if is_hit => {
            supervisor.events.secrets.extend(&cached.secrets);
            supervisor.status.fetched(&revision.revision);
            return Ok(cache.insert(CachedBuild { digests, ..cached }));
        }
        // The old build is dropped here, so that two are never held at once.
        previous => previous.map(|cached| announcements(&cached.compiled)),
    };
    let given = time_and_chance(key, &supervisor.instance.name, &inputs);
    let compiled = compile(supervisor, artifact, cluster, versions, read, given).await?;
    announce(supervisor, announcements(&compiled), announced.as_deref());
    let secrets = supervisor.events.secrets.clone();
    let build = CachedBuild {
        compiled,
        dependencies_met_at: None,
        digests,
        inputs,
        revision,
        secrets,
        verdict: None,
    };
    Ok(cache.insert(build))
}

/// Checks the build against the CuePolicies that select it, unless these very ones have done so.
pub async fn validate(
    supervisor: &mut InstanceSupervisor<'_>,
    compiled: &Arc<Compiled>,
    verdict: &mut Option<Verdict>,
    cache: &mut ValidationCache,
) -> Result<Arc<ValidationResult>, Abort> {
    let cx = supervisor.cx;
    let timeout = supervisor.timing.timeout;
    let namespaces = &compiled.namespaces;
    let api = cx.clusters.own(timeout).with_timeout();
    let policies =
        supervisor.await_answer(cx.policies.select(namespaces, &api)).await?.map_err(|error| {
            let message = format!("nothing is applied until the CuePolicies are known: {error}");
            Failure::new(Reason::ValidationFailed, Retry::Backoff, message)
        })?;
    supervisor.triggers.note_policies(namespaces, &policies);
    if let Some((before, result)) = verdict
        && *before == policies
        && result.expires.is_none_or(|time| Timestamp::now() < time)
    {
        wake_at_expiry(supervisor, result);
        return Ok(Arc::clone(result));
    }
    let validation = pipeline::validate(&cx.renderer, compiled, &policies, cache, timeout);
    let mut result = if policies.is_empty() {
        validation.await
    } else {
        let start = Instant::now();
        let result = supervisor.run_in_slot(Box::pin(validation)).await?;
        cx.metrics.stage(Stage::Policy, start.elapsed());
        result
    };
    let signer = Signer::new(inputs::key(supervisor).await?, &supervisor.instance.name, None);
    result.build_digest = Some(signer.digest(compiled.content));
    wake_at_expiry(supervisor, &result);
    let result = Arc::new(result);
    for ignored in result.violations.iter().filter(|violation| violation.mode == Mode::Ignore) {
        let violation = supervisor.events.secrets.redact(&ignored.to_string());
        tracing::info!(violation, "policy violation ignored");
    }
    *verdict = result.is_complete().then(|| (policies, Arc::clone(&result)));
    Ok(result)
}

/// An exemption that expires changes the result, though nothing else has changed.
fn wake_at_expiry(supervisor: &mut InstanceSupervisor<'_>, result: &ValidationResult) {
    if let Some(time) = result.expires {
        supervisor.triggers.also(on_the_clock(time));
    }
}

async fn compile(
    supervisor: &mut InstanceSupervisor<'_>,
    artifact: &Artifact,
    cluster: &Cluster,
    versions: Versions<'_>,
    Read { references, lookups }: Read,
    given: TimeAndChance,
) -> Result<Arc<Compiled>, Abort> {
    let cx = supervisor.cx;
    let instance = supervisor.instance;
    let timeout = supervisor.timing.timeout;

    let start = Instant::now();
    cx.metrics.cache(Cache::Artifact, cx.artifacts.has(artifact));
    let tree = fetch::tree(supervisor, artifact).await?;
    supervisor.status.fetched(&artifact.revision);
    cx.metrics.stage(Stage::Fetch, start.elapsed());

    let mut secrets = Redactor::default();
    let compiled = async {
        let spec = &instance.spec;
        let inputs = Inputs::gather(spec, &instance.name, versions, &references, &mut secrets);
        let mut inputs = Inputs { time_and_chance: Some(given), ..inputs.map_err(Failure::from)? };
        for (lookup, found) in spec.lookups.iter().zip(lookups) {
            inputs.add_lookup(lookup, found).map_err(Failure::from)?;
        }
        let request = pipeline::Request {
            render: render::Request { tree, spec, inputs: &inputs, timeout },
            namespace: &instance.name.namespace,
            owner: &instance.name,
            early_kinds: &cx.settings.early_kinds,
        };
        let mut driver = InSlots { supervisor, cluster };
        pipeline::compile(&cx.renderer, &request, &mut driver, &mut secrets).await
    }
    .await;
    // A build that failed has met secrets too, and its error may quote them.
    supervisor.events.secrets.extend(&secrets);
    compiled.map(|(compiled, _origins)| compiled)
}

/// Runs the steps of the pipeline under the reconcile's supervisor.
struct InSlots<'a, 's> {
    supervisor: &'a mut InstanceSupervisor<'s>,
    cluster: &'a Cluster,
}

impl Driver for InSlots<'_, '_> {
    type Error = Abort;

    async fn run<T: Send>(
        &mut self,
        step: CompileStep,
        work: impl Future<Output = Result<T, render::Error>> + Send,
    ) -> Result<T, Abort> {
        let stage = match step {
            CompileStep::Build => Stage::Build,
            CompileStep::Validate => Stage::Policy,
        };
        let start = Instant::now();
        let output = self.supervisor.run_in_slot(work).await?.map_err(Failure::from)?;
        self.supervisor.cx.metrics.stage(stage, start.elapsed());
        Ok(output)
    }

    async fn scopes(&mut self, build: &Build) -> Result<Scopes, Abort> {
        let manifests: Vec<_> = build.objects.iter().map(|object| &object.manifest).collect();
        self.supervisor
            .await_cluster(Scopes::discover(&self.cluster.with_timeout(), &manifests))
            .await
    }

    fn explain(&self, error: render::Error) -> Abort {
        Failure::from(error).into()
    }
}

/// `rand` may serve as a secret, so it cannot be worked out from what the status shows.
fn time_and_chance(key: &Key, name: &NamespacedName, inputs: &HeldInputs) -> TimeAndChance {
    let bytes = key.sign(&[b"rand", name.to_string().as_bytes(), inputs.now.as_bytes()]);
    let rand = u128::from_be_bytes(bytes.first_chunk().copied().unwrap_or_default());
    TimeAndChance { now: inputs.now.clone(), rand }
}

/// The fields that say when to reconcile or to release are left out, since they change no build.
fn inputs_digest(
    key: &Key,
    spec: &Spec,
    artifact: &Artifact,
    versions: Versions,
    Read { references, lookups }: &Read,
) -> String {
    let spec = Spec {
        interval: GoDuration::default(),
        retry_interval: None,
        timeout: None,
        suspend: false,
        history_limit: None,
        approval: None,
        windows: Vec::new(),
        rollback: None,
        ..spec.clone()
    };
    let mut hasher = blake3::Hasher::new();
    hasher.update(serde_json::to_string(&spec).unwrap_or_default().as_bytes());
    hasher.update(artifact.digest.as_bytes());
    if spec.timoni.is_some() {
        // The artifact of a published module may stay the same from one version to the next.
        let module = json!([artifact.manifest_digest(), versions.module, versions.kubernetes]);
        hasher.update(module.to_string().as_bytes());
    }
    for ((kind, name), data) in references {
        let digests: Vec<_> =
            data.iter().map(|(key, value)| (key, blake3::hash(value).to_string())).collect();
        hasher.update(json!([kind, name, digests]).to_string().as_bytes());
    }
    for found in lookups {
        hasher.update(json!([found]).to_string().as_bytes());
    }
    hex::encode(&key.sign(&[b"inputs", hasher.finalize().as_bytes()])[..16])
}

/// Returns the events that tell of what a user may not expect of the build.
fn announcements(compiled: &Compiled) -> Vec<Event> {
    let files = (!compiled.implicit_files.is_empty()).then(|| {
        let message = format!(
            "Also applying {}, as spec.manifests is unset; set it to [] to apply only CUE's objects",
            short_list(&compiled.implicit_files)
        );
        Event::info(Reason::Progressing, message)
    });
    let warnings = compiled.warnings.iter().map(|it| Event::error(it.reason, it.message.clone()));
    files.into_iter().chain(warnings).collect()
}

/// `announced` holds the events of the previous build, if that was still cached.
fn announce(supervisor: &InstanceSupervisor<'_>, events: Vec<Event>, announced: Option<&[Event]>) {
    let instance = supervisor.instance;
    for event in events {
        let is_news = match announced {
            Some(announced) => announced.iter().all(|old| old.message != event.message),
            // A generation that has been Ready has announced them before.
            None => instance.status.observed_generation != Some(instance.generation()),
        };
        if is_news {
            supervisor.send(event);
        }
    }
}
