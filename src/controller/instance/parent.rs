//! One commit may move an instance's folder and change its spec, or remove both. The instance sees
//! the commit before its parent has applied it, and a failure in between is no cause for alarm.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::timeout;

use super::supervisor::InstanceSupervisor;
use crate::{
    failure::Abort,
    instances::{Instance, may_yet_change},
    source::Revision,
};

/// A failure is told after this time, however far the parent has got.
const GRACE: Duration = Duration::from_secs(30);

/// Waits until a parent of the same source has applied a revision that is new to the instance. A
/// new spec or a deletion ends the reconcile meanwhile.
pub async fn wait_for_revision(
    supervisor: &mut InstanceSupervisor<'_>,
    Revision { revision, .. }: &Revision,
) -> Result<(), Abort> {
    let instance = supervisor.instance;
    let is_new = instance.status.last_attempted_revision.as_ref() != Some(revision);
    let Some(parent) = instance.labelled_owner().filter(|name| is_new && *name != instance.name)
    else {
        return Ok(());
    };
    let (id, source, revision) = (instance.id(), instance.source(), revision.clone());
    let may_cure = move |parent: &Instance| {
        parent.source() == source
            && parent.entry(&id).is_some()
            && may_yet_change(parent, &id, &revision)
    };
    let store = &supervisor.cx.instances;
    if store.get(&parent).is_some_and(|parent| may_cure(&parent)) {
        let done = store.until(&parent, move |now| !now.is_some_and(&may_cure));
        let _ = supervisor.wait_silently(timeout(GRACE, done)).await?;
        // The watch may not have brought the spec that the parent has just written.
        let _ = supervisor.await_answer(store.read(&instance.name)).await?;
        if supervisor.triggers.cancelled().now_or_never().is_some() {
            return Err(Abort::Superseded);
        }
    }
    Ok(())
}
