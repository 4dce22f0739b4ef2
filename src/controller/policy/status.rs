//! A CuePolicy's status. Every shard loads the same source and counts the same instances, so their
//! writes agree and need no resourceVersion.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use kube::api::Patch;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{load::TIMEOUT, watch::api};
use crate::{
    api::{ConditionKind, PolicyStatus, Reason},
    cluster::Error,
    controller::{Context, patch_options},
    instances::{Instance, InstanceStore},
    policy::Loaded,
    report::{Conditions, Event},
    runtime::Trigger,
};

/// The violating instances are counted no more often than this.
const RECOUNT: Duration = Duration::from_secs(1);

/// Returns the status after a load, and an event if that is news. Every commit to the source is
/// loaded, but only a change between success and failure, or a new failure, is worth an event.
pub fn after_load(
    stored: &PolicyStatus,
    generation: Option<i64>,
    loaded: &Loaded,
) -> (PolicyStatus, Option<Event>) {
    let mut status =
        PolicyStatus { observed_generation: generation, revision: None, ..stored.clone() };
    let mut conditions = Conditions::new(&mut status.conditions, generation.unwrap_or(0));
    let before = stored.conditions.first();
    let had_reason = |reason| before.is_some_and(|ready| ready.reason.parse() == Ok(reason));
    let event = match &loaded.schema {
        Ok(_) => {
            let revision = loaded.revision.as_ref().map(|loaded| loaded.revision.clone());
            let message = format!("Loaded revision: {}", revision.as_deref().unwrap_or_default());
            let reason = Reason::ReconciliationSucceeded;
            conditions.mark_true(ConditionKind::Ready, reason, &message);
            status.revision = revision;
            (!had_reason(reason)).then(|| Event::info(reason, message))
        }
        Err(failure) => {
            conditions.mark_false(ConditionKind::Ready, failure.reason, &failure.message);
            let message = status.conditions.first().map(|ready| &ready.message);
            let is_same =
                had_reason(failure.reason) && before.map(|ready| &ready.message) == message;
            (!is_same).then(|| Event::error(failure.reason, failure.message.clone()))
        }
    };
    (status, event)
}

pub fn count_violating(instances: &InstanceStore, policy: &str) -> Option<i64> {
    let violates = |instance: &Instance| {
        instance.status.violated_policies.iter().flatten().any(|name| name == policy)
    };
    instances.select(violates).len().try_into().ok()
}

/// Ends when the count of violating instances is no longer this one.
pub fn count_differs(cx: &Arc<Context>, policy: &str, count: Option<i64>) -> Trigger {
    let cx = Arc::clone(cx);
    let policy = policy.to_owned();
    let mut changes = cx.instances.changes();
    async move {
        loop {
            sleep(RECOUNT).await;
            if count_violating(&cx.instances, &policy) != count || changes.changed().await.is_err()
            {
                return;
            }
        }
    }
    .boxed()
}

pub async fn store(cx: &Context, name: &str, status: &PolicyStatus) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"status": status}));
    let written = timeout(TIMEOUT, api(cx).patch_status(name, &patch_options(), &patch)).await;
    match written {
        Ok(answer) => Ok(answer.map(drop)?),
        Err(_) => Err(Error::Timeout(TIMEOUT)),
    }
}
