//! One commit may move an instance's folder and change its spec or values, or remove both. The
//! instance sees the commit before its parent has applied it, and a failure in between is no cause
//! for alarm.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::supervisor::InstanceSupervisor;
use crate::{
    failure::{Abort, Failure},
    instances::{Instance, may_yet_change},
    source::Revision,
};

/// A failure is told after this time, however far the parent has got and whatever else has changed.
const GRACE: Duration = Duration::from_secs(30);

/// Waits until a parent of the same source has applied the revision, and gives way if that or
/// anything else has changed what the instance builds. `grace_ends` outlasts such a reconcile.
pub async fn wait_for_cure(
    supervisor: &mut InstanceSupervisor<'_>,
    Revision { revision, .. }: &Revision,
    failure: &Failure,
    grace_ends: &mut Option<Instant>,
) -> Result<(), Abort> {
    let instance = supervisor.instance;
    let store = &supervisor.cx.instances;
    let id = instance.id();
    let parent = instance.labelled_owner().and_then(|name| store.get(&name)).filter(|parent| {
        parent.name != instance.name
            && parent.source() == instance.source()
            && parent.entry(&id).is_some()
    });
    // An alarm that has been raised goes on, and what may pass by itself must be retried soon.
    let Some(parent) =
        parent.filter(|_| !instance.status.is_failing() && !failure.retry.may_pass())
    else {
        return Ok(());
    };
    let deadline = *grace_ends.get_or_insert(Instant::now() + GRACE);
    if Instant::now() >= deadline {
        return Ok(());
    }
    let revision = revision.clone();
    let may_cure = move |parent: &Instance| may_yet_change(parent, &id, &revision);
    if may_cure(&parent) {
        let done = store.until(&parent.name, move |now| !now.is_some_and(&may_cure));
        let _ = supervisor.wait_silently(timeout_at(deadline, done)).await?;
        // The watch may not have brought the spec that the parent has just written.
        let _ = supervisor.await_answer(store.read(&instance.name)).await?;
    }
    supervisor.triggers.any().now_or_never().map_or(Ok(()), |()| Err(Abort::Superseded))
}
