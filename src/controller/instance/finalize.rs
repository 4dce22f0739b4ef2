//! One reconcile of an instance that is being deleted. The finalizer goes only when the objects are
//! gone, or are meant to stay, or can no longer be reached. Its releases go in any case.

use std::time::Duration;

use super::{
    clusters,
    conclude::{self, Progress},
    inputs,
    release::storage,
    requeue::{Finished, Requeue},
    state::InstanceState,
    successor,
    supervisor::InstanceSupervisor,
};
use crate::{
    api::{Reason, Target},
    apply::Owner,
    cluster::Cluster,
    failure::{Abort, Failure, Retry},
    object::ObjectId,
    report::Event,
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
        if instance.has_finalizer() {
            match (supervisor.status.inventory().entries.is_empty(), orphans) {
                (true, _) => {}
                (false, true) => orphan_objects(&mut supervisor).await?,
                (false, false) => delete_objects(&mut supervisor).await?,
            }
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

/// Orphaning is the way out of a deletion that fails, so it must not fail itself.
async fn orphan_objects(supervisor: &mut InstanceSupervisor<'_>) -> Result<(), Abort> {
    let passing = async {
        if successor::exists(supervisor).await?
            && let Some((cluster, _)) = reach_cluster(supervisor).await?
        {
            successor::pass_objects(supervisor, &cluster).await?;
        }
        Ok(())
    };
    match passing.await {
        Err(Abort::Failed(failure)) => {
            tracing::warn!(
                "cannot pass the objects to a Kustomization: {}",
                supervisor.events.secrets.redact(&failure.message)
            );
            Ok(())
        }
        other => other,
    }
}

async fn delete_objects(supervisor: &mut InstanceSupervisor<'_>) -> Result<(), Abort> {
    let InstanceSupervisor { cx, instance, .. } = *supervisor;
    let Some((cluster, target)) = reach_cluster(supervisor).await? else { return Ok(()) };
    let has_successor = successor::exists(supervisor).await?;
    if instance.status.ready_reason() != Some(Reason::PruneFailed) {
        let work = if has_successor { "Passing its objects on" } else { "Deleting its objects" };
        supervisor.status.progressing(work);
    }
    let mut inventory = supervisor.status.inventory();
    if has_successor {
        successor::pass_objects(supervisor, &cluster).await?;
        inventory = Box::pin(successor::take_back_unlisted(supervisor, &cluster)).await?;
        if inventory.entries.is_empty() {
            return Ok(());
        }
    }
    // The siblings are held against the source, whose watch may lag.
    inputs::newest_revision(supervisor).await;
    let applier = cx.applier(instance, Owner::of(instance, None), cluster, target);
    let report = applier.delete_all(inventory, supervisor).await;
    supervisor.status.set_inventory(report.inventory);
    report.result
}

/// Objects that are out of reach for good are left behind with an event, and that is no failure.
async fn reach_cluster(
    supervisor: &mut InstanceSupervisor<'_>,
) -> Result<Option<(Cluster, Target)>, Abort> {
    let InstanceSupervisor { cx, instance, .. } = *supervisor;
    let cluster = match clusters::target_cluster_if_any(supervisor).await? {
        Ok(cluster) => cluster,
        Err(missing) => {
            leave_behind(supervisor, &format!("{missing} is gone"));
            return Ok(None);
        }
    };
    let api = cluster.without_impersonation().with_timeout();
    let target = supervisor.await_cluster(api.target()).await?;
    if !instance.may_target(&target) {
        leave_behind(supervisor, "spec.kubeConfig now leads to another cluster");
        return Ok(None);
    }
    if let Some(account) = clusters::account(cx, instance) {
        let id = ObjectId::service_account(&account);
        // If we may not read the account we cannot tell, and so try the deletion.
        if matches!(supervisor.await_answer(api.look_up(&id, "v1")).await?, Ok(None)) {
            leave_behind(supervisor, &format!("{id} is gone"));
            return Ok(None);
        }
    }
    Ok(Some((cluster, target)))
}

fn leave_behind(supervisor: &InstanceSupervisor<'_>, why: &str) {
    let objects = short_list(supervisor.status.inventory().entries.keys());
    let message = format!("Left behind, because {why}: {objects}");
    supervisor.send(Event::error(Reason::PruneFailed, message));
}
