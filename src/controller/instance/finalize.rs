//! One reconcile of an instance that is being deleted. The finalizer goes only when the objects are
//! gone, or are meant to stay, or can no longer be reached. Its releases go in any case.

use std::time::Duration;

use super::{
    conclude::{self, Progress},
    inputs,
    release::storage,
    requeue::{Finished, Requeue},
    state::InstanceState,
    supervisor::InstanceSupervisor,
};
use crate::{
    api::Reason,
    apply::{
        Owner,
        decide::adoption::succeeds,
        flux::{Heir, transfer},
    },
    failure::{Abort, Failure, Retry},
    object::ObjectId,
    report::Event,
    source::ReadFrom,
    text::short_list,
};

pub async fn finalize(
    mut supervisor: InstanceSupervisor<'_>,
    state: &mut InstanceState,
) -> Finished {
    let instance = supervisor.instance;
    let orphans = !instance.deletes_its_objects();
    if instance.bad_status.is_some() && !orphans {
        tracing::error!(
            "the status cannot be read; repair it, or set spec.deletionPolicy to Orphan"
        );
        return conclude::without_outcome(supervisor, Requeue::Failed(Retry::RetryInterval)).await;
    }
    let result = async {
        if !orphans && !supervisor.status.inventory().entries.is_empty() {
            delete_objects(&mut supervisor).await?;
        }
        if instance.has_finalizer() {
            storage::remove_all(&mut supervisor).await?;
        }
        supervisor.events.send_recorded(supervisor.status.stored());
        supervisor.status.remove_finalizer().await
    };
    let failure = match result.await {
        Ok(()) => return conclude::without_write(supervisor, Requeue::OnTrigger, Vec::new()),
        Err(Abort::Superseded | Abort::OutdatedRead) => {
            return conclude::without_outcome(supervisor, Requeue::Now).await;
        }
        Err(Abort::Failed(failure)) => failure,
    };
    let way_out = "to delete the instance and leave its objects, set spec.deletionPolicy to Orphan";
    let message = format!("{}\n{way_out}", failure.message);
    let failure = Failure::new(Reason::PruneFailed, Retry::Backoff, message);
    conclude::with_outcome(supervisor, state, Progress::none(), Some(&failure), Duration::ZERO)
        .await
}

/// Objects that are out of reach for good are left behind with an event, and that is no failure.
async fn delete_objects(supervisor: &mut InstanceSupervisor<'_>) -> Result<(), Abort> {
    let cx = supervisor.cx;
    let instance = supervisor.instance;
    let Some(cluster) = inputs::target_cluster_if_any(supervisor).await? else {
        leave_behind(supervisor, "the Secret of spec.kubeConfig is gone");
        return Ok(());
    };
    let api = cluster.without_impersonation().with_timeout();
    let target = supervisor.await_cluster(api.target()).await?;
    if !instance.may_target(&target) {
        leave_behind(supervisor, "spec.kubeConfig now leads to another cluster");
        return Ok(());
    }
    if let Some(account) = inputs::account(cx, instance) {
        let id = ObjectId::service_account(&account);
        // If we may not read the account we cannot tell, and so try the deletion.
        if matches!(supervisor.await_answer(api.look_up(&id, "v1")).await?, Ok(None)) {
            leave_behind(supervisor, &format!("{id} is gone"));
            return Ok(());
        }
    }
    if has_successor(supervisor).await? {
        let inventory = supervisor.status.inventory();
        let giving = transfer(&cluster, &instance.name, &inventory, Heir::Kustomization);
        supervisor.await_work(Box::pin(giving)).await??;
        let message = format!(
            "Its objects pass to Kustomization {}, which builds the same folder; if that is still \
             suspended by the hand-over, `flux-cue migrate --revert` resumes it",
            instance.name
        );
        supervisor.send(Event::info(Reason::Progressing, message));
        return Ok(());
    }
    if instance.status.ready_reason() != Some(Reason::PruneFailed) {
        supervisor.status.progressing("Deleting its objects");
    }
    // The siblings are held against the source, whose watch may lag. A newer revision must not
    // interrupt the deletion, so no trigger is left on it.
    let watched = supervisor.triggers.inputs.clone();
    let _ = inputs::artifact(supervisor, ReadFrom::Server).await;
    supervisor.triggers.inputs = watched;
    let applier = cx.applier(instance, Owner::of(instance, None), cluster, target);
    let report = applier.delete_all(supervisor.status.inventory(), supervisor).await;
    supervisor.status.set_inventory(report.inventory);
    report.result
}

/// A parent applies the Kustomization that replaces an instance before it prunes that.
async fn has_successor(supervisor: &mut InstanceSupervisor<'_>) -> Result<bool, Abort> {
    let InstanceSupervisor { cx, instance, .. } = *supervisor;
    if instance.spec.kustomize.is_none() {
        return Ok(false);
    }
    let own = cx.clusters.own(supervisor.timing.timeout).with_timeout();
    let id = ObjectId::kustomization(&instance.name);
    let live = supervisor.await_answer(own.look_up(&id, "v1")).await??;
    Ok(live.is_some_and(|live| succeeds(&live, &instance.spec, &instance.name.namespace)))
}

fn leave_behind(supervisor: &InstanceSupervisor<'_>, why: &str) {
    let objects = short_list(supervisor.status.inventory().entries.keys());
    let message = format!("Left behind, because {why}: {objects}");
    supervisor.send(Event::error(Reason::PruneFailed, message));
}
