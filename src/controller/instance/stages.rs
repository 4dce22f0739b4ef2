//! One reconcile of an instance that is not being deleted. [`run_stages`] is the whole of it, and
//! whichever way that ends, [`reconcile`] stores the status once more and reports.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    build::{self, CachedBuild},
    inputs,
    requeue::{Finished, Repeatable, Requeue, requeue},
    state::{Depth, InstanceState},
    supervisor::InstanceSupervisor,
};
use crate::{
    api::{ConditionKind, Instance, Reason},
    apply::{Applier, ApplyOptions, ApplyReport, HealthCheckResult, LiveCache, Owner, Validated},
    cluster::Cluster,
    failure::{Abort, Failure, Retry},
    instances::{Dependencies, NotReady},
    report::{Applied, Event, Reached, Stage},
    runtime::{Trigger, any_of, at},
    source::{Artifact, ReadFrom, Revision},
    text::short_list,
};

/// A dependency that is ready within this time is not worth a Ready=False and an event.
const DEPENDENCY_GRACE: Duration = Duration::from_secs(3);

/// What the stages have produced so far. It is kept outside them, so that a failure can be reported.
struct Progress {
    reached: Reached,
    /// Each ends when it is worth going through the stages again.
    triggers: Vec<Trigger>,
}

async fn run_stages(
    supervisor: &mut InstanceSupervisor<'_>,
    state: &mut InstanceState,
    progress: &mut Progress,
) -> Result<(), Abort> {
    let depth = state.depth(supervisor.instance);
    preflight(supervisor, depth).await?;

    let artifact = read_source(supervisor, depth).await?;
    let revision = Revision::from(&artifact);
    progress.reached = Reached::Source(revision.clone());

    let cluster = inputs::target_cluster(supervisor).await?;
    let build = build::build(supervisor, &artifact, &cluster, &mut state.build).await?;
    if depth == Depth::Full {
        state.live.invalidate();
        build.dependencies_met_at = None;
    }

    // The claim comes before anything that can hold this build up, as siblings wait for it.
    let applier = applier(supervisor, cluster, &revision, &mut state.live).await?;
    claim(supervisor, &applier, build, &revision).await?;

    let validation = build::validate(supervisor, build, &mut state.validations).await?;
    progress.reached = Reached::Validated(revision.clone(), Arc::clone(&validation));
    let compiled = Arc::clone(&build.compiled);
    let validated = compiled.pass(&validation)?;

    if let Some(not_ready) = await_dependencies(supervisor, build, &revision).await? {
        progress.triggers.push(not_ready.trigger);
        return Err(not_ready.failure.into());
    }

    let report = apply(supervisor, &applier, validated, &mut state.live).await;
    let result = Applied { digest: compiled.desired.digest().into(), summary: report.summary };
    *progress = Progress {
        reached: Reached::Applied(revision, validation, result),
        triggers: report.triggers,
    };
    supervisor.status.set_inventory(report.inventory);
    report.result
}

pub async fn reconcile(
    mut supervisor: InstanceSupervisor<'_>,
    state: &mut InstanceState,
) -> Finished {
    let instance = supervisor.instance;
    if let Some(problem) = &instance.bad_status {
        tracing::error!(
            error = problem,
            "the status cannot be read, so the instance is left alone; repair or remove it"
        );
        return supervisor.leave(Requeue::Failed(Retry::RetryInterval)).await;
    }
    if instance.spec.suspend {
        state.live = LiveCache::default();
        supervisor.status.suspended(instance);
        tracing::info!("reconciliation is suspended");
        return supervisor.leave(Requeue::OnTrigger).await;
    }

    let start = Instant::now();
    let mut progress = Progress { reached: Reached::Nothing, triggers: Vec::new() };
    supervisor.preemption = state.preemption;
    let result = run_stages(&mut supervisor, state, &mut progress).await;
    state.preemption = supervisor.preemption.next();
    supervisor.cx.metrics.reconciled(&instance.name, start.elapsed());

    let failure = match result {
        Ok(()) => None,
        Err(Abort::Failed(failure)) => Some(failure),
        Err(Abort::Superseded) if has_cancelled_health_check(&supervisor, &progress.reached) => {
            let message = "the wait for health gave way to a newer revision, spec or request";
            Some(Failure::new(Reason::HealthCheckCanceled, Retry::Backoff, message))
        }
        Err(Abort::Superseded | Abort::OutdatedRead) => {
            return supervisor.leave(Requeue::Now).await;
        }
    };
    report(supervisor, state, progress, failure.as_ref(), start.elapsed()).await
}

/// Checks the spec, and makes sure that the instance cannot go before its objects do.
async fn preflight(supervisor: &mut InstanceSupervisor<'_>, depth: Depth) -> Result<(), Abort> {
    let cx = supervisor.cx;
    let instance = supervisor.instance;
    let invalid = |problem| Failure::new(Reason::ReconciliationFailed, Retry::Stalled, problem);
    if let Some(problem) = &instance.bad_spec {
        return Err(invalid(format!("the spec cannot be read: {problem}")).into());
    }
    instance.spec.timing().map_err(|error| invalid(error.to_string()))?;
    inputs::check_access(cx, instance)?;
    supervisor.status.add_finalizer().await?;
    if depth == Depth::Full || instance.status.condition(ConditionKind::Stalled).is_some() {
        supervisor
            .await_answer(cx.evaluator.check_spec(&instance.name.namespace, &instance.spec))
            .await??;
    }
    Ok(())
}

async fn read_source(
    supervisor: &mut InstanceSupervisor<'_>,
    depth: Depth,
) -> Result<Artifact, Failure> {
    let from = if depth == Depth::Full { ReadFrom::Server } else { ReadFrom::Cache };
    let artifact = inputs::artifact(supervisor, from).await?;
    supervisor.events.set_revision(&Revision::from(&artifact));
    if is_new_work(supervisor.instance, &artifact.revision) {
        supervisor.status.progressing(&format!("Reconciling revision {}", artifact.revision));
    }
    Ok(artifact)
}

/// Ready turns Unknown only for a new spec or revision, so it never flaps at rest or between retries.
fn is_new_work(instance: &Instance, revision: &str) -> bool {
    let status = &instance.status;
    let ready = status.condition(ConditionKind::Ready);
    if ready.is_none_or(|ready| ready.observed_generation != Some(instance.generation())) {
        return true;
    }
    match status.ready_reason() {
        Some(Reason::HealthCheckCanceled) => true,
        // A revision that cannot be fetched never counts as attempted, so this is a retry.
        Some(Reason::ArtifactFailed) => false,
        _ => status.last_attempted_revision.as_deref() != Some(revision),
    }
}

/// Sets up the applier. An inventory means nothing in another cluster, so it starts anew there.
async fn applier<'a>(
    supervisor: &mut InstanceSupervisor<'a>,
    cluster: Cluster,
    revision: &Revision,
    cache: &mut LiveCache,
) -> Result<Applier<'a>, Abort> {
    let target = supervisor.await_cluster(cluster.with_timeout().target()).await?;
    if let Some(old) = supervisor.status.current().target.clone().filter(|old| !old.is(&target)) {
        let left = short_list(supervisor.status.inventory().entries.keys());
        *cache = LiveCache::default();
        supervisor.status.retargeted(&target);
        supervisor.status.flush().await?;
        if !left.is_empty() {
            let server = old.server;
            let message = format!(
                "The instance now applies to another cluster. Left behind in {server}: {left}"
            );
            supervisor.send(Event::error(Reason::PruneFailed, message));
        }
    }
    supervisor.status.targeted(&target);
    let instance = supervisor.instance;
    let owner = Owner::of(instance, Some(&revision.revision));
    let options = ApplyOptions::new(&instance.spec, &instance.name.namespace);
    Ok(Applier::new(supervisor.cx.apply_env(), cluster, target, owner, options))
}

async fn claim(
    supervisor: &mut InstanceSupervisor<'_>,
    applier: &Applier<'_>,
    build: &CachedBuild,
    revision: &Revision,
) -> Result<(), Abort> {
    let report = applier.claim(&build.compiled.desired, supervisor.status.inventory()).await;
    supervisor.status.set_inventory(report.inventory);
    report.result?;
    supervisor.status.built(&revision.revision);
    Ok(())
}

/// Waits a little for the dependencies, and then returns the first that is still not ready. They
/// are asked once for each build and revision, so one that breaks later does not stop drift
/// from being corrected.
async fn await_dependencies(
    supervisor: &mut InstanceSupervisor<'_>,
    build: &mut CachedBuild,
    Revision { revision, .. }: &Revision,
) -> Result<Option<NotReady>, Abort> {
    let cx = supervisor.cx;
    let instance = supervisor.instance;
    if instance.spec.depends_on.is_empty() || build.dependencies_met_at.as_ref() == Some(revision) {
        return Ok(None);
    }
    let grace_ends = Instant::now() + DEPENDENCY_GRACE;
    let mut has_waited = false;
    loop {
        let dependencies = Dependencies {
            instance,
            revision,
            store: &cx.instances,
            evaluator: &cx.evaluator,
            own: cx.clusters.own(supervisor.timing.timeout).with_timeout(),
            tenant: inputs::local_cluster(supervisor)?.with_timeout(),
        };
        let Some(not_ready) = supervisor.await_answer(dependencies.first_not_ready()).await??
        else {
            break;
        };
        if Instant::now() >= grace_ends || supervisor.status.current().ready() == Some(false) {
            return Ok(Some(not_ready));
        }
        has_waited = true;
        let message = format!("Waiting: {}", not_ready.failure.message);
        supervisor.wait_for(any_of([not_ready.trigger, at(grace_ends)]), &message, None).await?;
    }
    // A dependency may have brought the CRD of a kind whose scope the build had to assume.
    if has_waited && build.compiled.reads.assumed_scope {
        return Err(Abort::OutdatedRead);
    }
    build.dependencies_met_at = Some(revision.clone());
    Ok(None)
}

async fn apply(
    supervisor: &mut InstanceSupervisor<'_>,
    applier: &Applier<'_>,
    validated: Validated<'_>,
    cache: &mut LiveCache,
) -> ApplyReport {
    let start = Instant::now();
    let report = applier.apply(validated, supervisor.status.inventory(), cache, supervisor).await;
    supervisor.cx.metrics.stage(Stage::Apply, start.elapsed());
    report
}

/// Whether a wait for health was interrupted while the status shows it. The status would otherwise
/// go on saying that the instance waits.
fn has_cancelled_health_check(supervisor: &InstanceSupervisor<'_>, reached: &Reached) -> bool {
    let health = reached.applied().map(|applied| applied.summary.health);
    health == Some(HealthCheckResult::Interrupted)
        && !supervisor.cx.shutdown.is_cancelled()
        && supervisor.status.current().ready().is_none()
}

/// Turns the outcome into the final status, events and metrics.
async fn report(
    mut supervisor: InstanceSupervisor<'_>,
    state: &mut InstanceState,
    Progress { reached, triggers }: Progress,
    failure: Option<&Failure>,
    took: Duration,
) -> Finished {
    let instance = supervisor.instance;
    let metrics = &supervisor.cx.metrics;
    if let Some(validation) = reached.validation() {
        metrics.violations(&instance.name, validation.violations.len());
    }
    if let Some(applied) = reached.applied() {
        metrics.drifted(&instance.name, applied.summary.drifted.len());
    }
    let (events, notified) = supervisor.summarize(&reached, failure, took, state.notified);
    let error = failure.map(|failure| supervisor.events.secrets.redact(&failure.message));
    match error {
        // A quiet failure sends no event, and would otherwise leave no trace in the log.
        Some(error)
            if failure.is_some_and(|failure| failure.quiet) && notified != state.notified =>
        {
            tracing::info!("{error}");
        }
        error => tracing::debug!(?took, error, "run finished"),
    }
    if let Err(requeue) = supervisor.store(events).await {
        return supervisor.finish(requeue, triggers);
    }
    state.notified = notified;
    // A reconcile that has failed before validation may not have cleared the caches, so the next
    // one must be a full check too.
    if reached.validation().is_some() {
        state.note_handled(instance);
    }
    let is_volatile = state.build.as_ref().is_some_and(|build| build.compiled.reads.time_or_chance);
    let build = if is_volatile { Repeatable::No } else { Repeatable::Yes };
    supervisor.finish(requeue(&reached, failure, build), triggers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::instance, report::Conditions};

    #[test]
    fn ready_turns_unknown_only_for_a_new_spec_or_revision() {
        // The instance is at generation 2, and has last attempted the revision `a`.
        for (ready, revision, expected) in [
            (None, "a", true),
            (Some((1, Reason::ReconciliationSucceeded)), "a", true),
            (Some((2, Reason::ReconciliationSucceeded)), "a", false),
            (Some((2, Reason::ReconciliationSucceeded)), "b", true),
            (Some((2, Reason::BuildFailed)), "a", false),
            (Some((2, Reason::ArtifactFailed)), "b", false),
            (Some((2, Reason::HealthCheckCanceled)), "a", true),
        ] {
            let mut instance = instance("us", &[]);
            instance.metadata.generation = Some(2);
            instance.status.last_attempted_revision = Some("a".into());
            if let Some((generation, reason)) = ready {
                let mut conditions = Conditions::new(&mut instance.status.conditions, generation);
                conditions.mark_false(ConditionKind::Ready, reason, "");
            }
            assert_eq!(is_new_work(&instance, revision), expected, "{ready:?} {revision}");
        }
    }
}
