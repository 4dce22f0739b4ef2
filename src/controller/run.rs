//! One run of an instance, as a short list of stages.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::{
    Context,
    references::refused,
    session::Session,
    worker::{Next, State, When},
};
use crate::{
    api::{ConditionKind, Instance, Inventory, Reason, Target},
    apply::{
        Applier, ApplyEnv, ApplyOptions, ApplySummary, HealthCheckResult, LiveCache, Owner,
        Supervisor,
    },
    cluster::Cluster,
    failure::{Abort, Failure, Retry},
    instances::Dependencies,
    report::{Event, Outcome, Stage, conclude},
    runtime::{Slot, any_of},
    source::Revision,
    text::list,
};

/// A dependency that is ready within this time is not worth a Ready=False and an event.
const DEPENDENCY_GRACE: Duration = Duration::from_secs(3);

/// How far a run has come.
#[derive(Default)]
struct Progress {
    inventory: Inventory,
    findings: ApplySummary,
    triggers: Vec<crate::runtime::Trigger>,
    is_judged: bool,
    is_applying: bool,
}

pub async fn reconcile(
    cx: &Arc<Context>,
    instance: Arc<Instance>,
    slot: Slot,
    state: &mut State,
) -> Next {
    let start = Instant::now();
    let mut session = Session::new(cx, Arc::clone(&instance), slot);
    if let Some(problem) = &instance.bad_status {
        tracing::error!(
            error = problem,
            "the status cannot be read, so the instance is left alone; repair or remove it"
        );
        return session.close(When::Retry(Retry::RetryInterval), Vec::new(), Vec::new()).await.0;
    }
    if instance.spec.suspend {
        return suspend(session, state).await;
    }
    let mut progress = Progress {
        inventory: instance.status.inventory.clone().unwrap_or_default(),
        ..Progress::default()
    };
    session.may_give_way = !state.gave_way;
    let result = Box::pin(converge(&mut session, state, &mut progress)).await;
    state.gave_way = session.gave_way;
    session.set_inventory(&progress.inventory);
    cx.metrics.reconciled(&instance.name, start.elapsed());
    let failure = match result {
        Ok(()) => None,
        Err(Abort::Failed(failure)) => {
            Some(Failure { message: session.secrets.redact(&failure.message), ..failure })
        }
        Err(Abort::Superseded)
            if progress.findings.health == HealthCheckResult::Interrupted
                && !cx.shutdown.is_cancelled()
                && session.ledger.status.ready().is_none() =>
        {
            Some(Failure::new(
                Reason::HealthCheckCanceled,
                Retry::Backoff,
                "the wait for health gave way to a newer revision, spec or request",
            ))
        }
        Err(_) => return session.close(When::Now, Vec::new(), Vec::new()).await.0,
    };
    finish(session, state, progress, failure, start.elapsed()).await
}

async fn converge(
    session: &mut Session<'_>,
    state: &mut State,
    progress: &mut Progress,
) -> Result<(), Abort> {
    let (cx, instance) = (session.cx, Arc::clone(&session.instance));
    let is_fresh = state.served != Some((instance.generation(), instance.requested_at().cloned()));
    admit(session, is_fresh).await?;
    let artifact = session.artifact(is_fresh).await?;
    session.attempt = Some(Revision::from(&artifact));
    if is_new(&instance, &artifact.revision) {
        session
            .ledger
            .conditions()
            .progressing(&format!("Reconciling revision {}", artifact.revision));
    }
    let missing = || refused("the Secret of spec.kubeConfig was not found".into());
    let mut cluster = session.cluster().await?.ok_or_else(missing)?;
    Box::pin(session.build(&artifact, &mut cluster, &mut state.built)).await?;
    let Some(built) = &mut state.built else { return Err(Abort::StaleRead) };
    if is_fresh {
        state.memory.invalidate();
        built.admitted = None;
    }

    session.leave_slot_if_remote();
    let target =
        retarget(session, &mut cluster, &mut progress.inventory, &mut state.memory).await?;
    let env = ApplyEnv { settings: &cx.settings, store: &cx.directory, evaluator: &cx.evaluator };
    let options = ApplyOptions::new(&instance.spec, &instance.name.namespace);
    let applier =
        Applier::new(env, cluster, target, Owner::of(&instance, Some(&artifact.revision)), options);
    let claimed =
        applier.claim(&built.compiled.desired, std::mem::take(&mut progress.inventory)).await;
    progress.inventory = claimed.inventory;
    claimed.result?;
    session.set_inventory(&progress.inventory);
    session.ledger.status.last_built_revision = Some(artifact.revision.clone());

    session.judge(built, &mut state.verdicts).await?;
    progress.is_judged = true;
    let validated = built.compiled.pass(&built.validation)?;
    if built.admitted.as_ref() != Some(&artifact.revision) {
        let has_waited = await_dependencies(
            session,
            &artifact.revision,
            &progress.inventory,
            &mut progress.triggers,
        )
        .await?;
        if has_waited && built.is_provisional {
            return Err(Abort::StaleRead);
        }
        built.admitted = Some(artifact.revision.clone());
    }
    progress.is_applying = true;
    let start = Instant::now();
    let report = applier
        .apply(validated, std::mem::take(&mut progress.inventory), &mut state.memory, session)
        .await;
    progress.inventory = report.inventory;
    progress.findings = report.summary;
    progress.triggers = report.triggers;
    let result = report.result;
    cx.metrics.stage(Stage::Apply, start.elapsed());
    result
}

/// Checks the spec, and makes sure that the instance cannot go before its objects do.
async fn admit(session: &mut Session<'_>, is_fresh: bool) -> Result<(), Abort> {
    let (cx, instance) = (session.cx, Arc::clone(&session.instance));
    let invalid =
        |problem: String| Failure::new(Reason::ReconciliationFailed, Retry::Stalled, problem);
    if let Some(problem) = &instance.bad_spec {
        return Err(invalid(format!("the spec cannot be read: {problem}")).into());
    }
    instance.spec.timing().map_err(|error| invalid(error.to_string()))?;
    session.check_access()?;
    session.ledger.set_finalizer(true).await?;
    if is_fresh || instance.status.condition(ConditionKind::Stalled).is_some() {
        session
            .await_other(cx.evaluator.check_spec(&instance.name.namespace, &instance.spec))
            .await??;
    }
    Ok(())
}

/// Only something new makes Ready Unknown, so that it never flaps at rest or between retries.
fn is_new(instance: &Instance, revision: &str) -> bool {
    let ready = instance
        .status
        .condition(ConditionKind::Ready)
        .filter(|ready| ready.observed_generation == Some(instance.generation()));
    ready.is_none_or(|ready| {
        let is_retry = ready.reason == Reason::ArtifactFailed.to_string();
        ready.reason == Reason::HealthCheckCanceled.to_string()
            || (!is_retry && instance.status.last_attempted_revision.as_deref() != Some(revision))
    })
}

/// An inventory means nothing in another cluster, so it starts anew there.
async fn retarget(
    session: &mut Session<'_>,
    cluster: &mut Cluster,
    inventory: &mut Inventory,
    memory: &mut LiveCache,
) -> Result<Target, Abort> {
    let target = session.await_other(cluster.with_timeout().target()).await??;
    if let Some(old) = session.ledger.status.target.clone().filter(|old| !old.is(&target)) {
        let left = list(std::mem::take(inventory).entries.keys());
        *memory = LiveCache::default();
        session.ledger.status.target = Some(target.clone());
        session.save_inventory(inventory).await?;
        if !left.is_empty() {
            session.send(Event::error(
                Reason::PruneFailed,
                format!(
                    "The instance now applies to another cluster. Left behind in {}: {left}",
                    old.server
                ),
            ));
        }
    }
    // Replicas may reach one cluster by different URLs, and must not rewrite it in turns.
    if session.ledger.status.target.as_ref().is_none_or(|old| old.uid.is_none()) {
        session.ledger.status.target = Some(target.clone());
    }
    Ok(target)
}

/// Returns whether there was anything to wait for.
async fn await_dependencies(
    session: &mut Session<'_>,
    revision: &str,
    inventory: &Inventory,
    triggers: &mut Vec<crate::runtime::Trigger>,
) -> Result<bool, Abort> {
    let (cx, instance, end) =
        (session.cx, Arc::clone(&session.instance), Instant::now() + DEPENDENCY_GRACE);
    let mut has_waited = false;
    while !instance.spec.depends_on.is_empty() {
        let (own, tenant) = (
            cx.clusters.own(session.timing.timeout).with_timeout(),
            session.local()?.with_timeout(),
        );
        let dependencies = Dependencies {
            instance: &instance,
            revision,
            store: &cx.directory,
            evaluator: &cx.evaluator,
            own,
            tenant,
        };
        let Some(crate::instances::NotReady { failure, trigger: waker }) =
            session.await_other(dependencies.first_not_ready()).await??
        else {
            break;
        };
        if Instant::now() >= end || session.ledger.status.ready() == Some(false) {
            triggers.push(waker);
            return Err(failure.into());
        }
        has_waited = true;
        session
            .wait(
                inventory,
                &format!("Waiting: {}", failure.message),
                any_of([waker, sleep_until(end).boxed()]).boxed(),
            )
            .await?;
    }
    Ok(has_waited)
}

async fn finish(
    mut session: Session<'_>,
    state: &mut State,
    progress: Progress,
    failure: Option<Failure>,
    took: Duration,
) -> Next {
    let (cx, instance) = (session.cx, Arc::clone(&session.instance));
    let built = state.built.as_ref().filter(|_| progress.is_judged);
    let outcome = Outcome {
        failure: failure.as_ref(),
        attempt: session.attempt.as_ref(),
        is_judged: built.is_some(),
        verdict: built.map(|built| &*built.validation).filter(|result| result.has_policy),
        applied: built
            .filter(|_| progress.is_applying)
            .map(|built| built.compiled.desired.digest()),
        findings: &progress.findings,
        secrets: &session.secrets,
        was_requested: instance
            .requested_at()
            .is_some_and(|at| instance.status.last_handled_reconcile_at.as_ref() != Some(at)),
        has_warned: session.has_warned,
        took,
        interval: session.timing.interval,
    };
    let mut said = state.said;
    let events = conclude(&mut session.ledger.status, instance.generation(), &outcome, &mut said);
    if let Some(requested_at) = instance.requested_at() {
        session.ledger.status.last_handled_reconcile_at = Some(requested_at.clone());
    }
    if let Some(built) = built {
        cx.metrics.violations(&instance.name, built.validation.violations.len());
    }
    let wakers = progress.triggers;
    let ApplySummary { prune_pending, drifted, .. } = progress.findings;
    if progress.is_applying {
        cx.metrics.drifted(&instance.name, drifted.len());
    }
    let when = match &failure {
        Some(failure) if failure.reason == Reason::HealthCheckCanceled => When::Now,
        Some(failure) => When::Retry(failure.retry),
        None if !prune_pending.is_empty() || built.is_some_and(|built| built.is_volatile) => {
            When::Interval
        }
        None => When::IfNeeded(Arc::clone(&instance)),
    };
    match &failure {
        Some(Failure { message, quiet: true, .. }) if said != state.said => {
            tracing::info!("{message}");
        }
        failure => tracing::debug!(
            ?took,
            error = failure.as_ref().map(|failure| &failure.message),
            "run finished"
        ),
    }
    let (next, is_stored) = session.close(when, wakers, events).await;
    if is_stored {
        state.said = said;
        // A full check is owed until a run has got as far as making it.
        state.served = progress
            .is_judged
            .then(|| (instance.generation(), instance.requested_at().cloned()))
            .or(state.served.take());
    }
    next
}

async fn suspend(mut session: Session<'_>, state: &mut State) -> Next {
    let (instance, status) = (&session.instance, &mut session.ledger.status);
    state.memory = LiveCache::default();
    status.last_handled_reconcile_at =
        instance.requested_at().cloned().or(status.last_handled_reconcile_at.take());
    if status.ready() == Some(true) {
        status.observed_generation = Some(instance.generation());
    }
    tracing::info!("reconciliation is suspended");
    session.close(When::Retry(Retry::Stalled), Vec::new(), Vec::new()).await.0
}
