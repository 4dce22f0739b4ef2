//! The run of an instance that is being deleted.

use std::{sync::Arc, time::Duration};

use super::{
    Context,
    session::Session,
    worker::{Next, State, When},
};
use crate::{
    api::{DeletionPolicy, Instance, Inventory, Reason},
    apply::{Applier, ApplyEnv, ApplyOptions, ApplySummary, Owner},
    failure::{Abort, Failure, Retry},
    object::ObjectId,
    report::{Event, Outcome, conclude},
    runtime::Slot,
    text::list,
};

pub async fn finalize(
    cx: &Arc<Context>,
    instance: Arc<Instance>,
    slot: Slot,
    state: &mut State,
) -> Next {
    let mut session = Session::new(cx, Arc::clone(&instance), slot);
    let mut inventory = instance.status.inventory.clone().unwrap_or_default();
    let orphans =
        !instance.has_finalizer() || instance.spec.on_deletion() == DeletionPolicy::Orphan;
    if instance.bad_status.is_some() && !orphans {
        tracing::error!(
            "the status cannot be read; repair it, or set spec.deletionPolicy to Orphan"
        );
        return session.close(When::Retry(Retry::RetryInterval), Vec::new(), Vec::new()).await.0;
    }
    let mut result = if orphans || inventory.entries.is_empty() {
        Ok(())
    } else {
        tear_down(&mut session, &mut inventory).await
    };
    if result.is_ok() {
        session.send_news();
        result = session.ledger.set_finalizer(false).await;
    }
    let Err(stop) = result else {
        return Next {
            when: When::Retry(Retry::Stalled),
            triggers: session.triggers,
            wakers: Vec::new(),
        };
    };
    session.set_inventory(&inventory);
    let Abort::Failed(failure) = stop else {
        return session.close(When::Now, Vec::new(), Vec::new()).await.0;
    };
    let message = format!(
        "{}\nto delete the instance and leave its objects, set spec.deletionPolicy to Orphan",
        session.secrets.redact(&failure.message)
    );
    let failure = Failure::new(Reason::PruneFailed, Retry::Backoff, message);
    let (took, interval) = (Duration::ZERO, session.timing.interval);
    let outcome = Outcome {
        failure: Some(&failure),
        attempt: None,
        is_judged: false,
        verdict: None,
        applied: None,
        findings: &ApplySummary::default(),
        secrets: &session.secrets,
        was_requested: false,
        has_warned: false,
        took,
        interval,
    };
    let events =
        conclude(&mut session.ledger.status, instance.generation(), &outcome, &mut state.said);
    session.close(When::Retry(Retry::Backoff), Vec::new(), events).await.0
}

async fn tear_down(session: &mut Session<'_>, inventory: &mut Inventory) -> Result<(), Abort> {
    let (cx, instance) = (session.cx, Arc::clone(&session.instance));
    let leave = |session: &Session, why: &str| {
        session.send(Event::error(
            Reason::PruneFailed,
            format!("Left behind, because {why}: {}", list(inventory.entries.keys())),
        ));
        Ok(())
    };
    let Some(cluster) = session.cluster().await? else {
        return leave(session, "the Secret of spec.kubeConfig is gone");
    };
    session.leave_slot_if_remote();
    let target = session.await_other(cluster.with_timeout().target()).await??;
    if !instance.may_target(&target) {
        return leave(session, "spec.kubeConfig now leads to another cluster");
    }
    if let Some(account) = session.account() {
        let id = ObjectId::new("", "ServiceAccount", &account.namespace, &account.name);
        // Someone who may not read it cannot tell, and tries the deletion.
        if matches!(
            session
                .await_other(cluster.without_impersonation().with_timeout().look_up(&id, "v1"))
                .await?,
            Ok(None)
        ) {
            return leave(session, &format!("{id} is gone"));
        }
    }
    // The source matters only to siblings that may be taking objects over, and its changes not at all.
    let revision = session.artifact(true).await.ok().map(|artifact| artifact.revision);
    session.triggers.source = None;
    if instance.status.ready() != Some(false) {
        session.ledger.conditions().progressing("Deleting its objects");
    }
    let env = ApplyEnv { settings: &cx.settings, store: &cx.directory, evaluator: &cx.evaluator };
    let options = ApplyOptions::new(&instance.spec, &instance.name.namespace);
    let applier =
        Applier::new(env, cluster, target, Owner::of(&instance, revision.as_deref()), options);
    let report = applier.delete_all(std::mem::take(inventory), session).await;
    *inventory = report.inventory;
    report.result
}
