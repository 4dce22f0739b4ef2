//! A CuePolicy's status. Every shard loads the same source and counts the same instances, so their
//! writes agree and need no resourceVersion.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use kube::api::Patch;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{load::TIMEOUT, watch::api};
use crate::{
    api::{ConditionKind, PolicySpec, PolicyStatus, Reason},
    cluster::Error,
    controller::{Context, patch_options},
    instances::InstanceStore,
    policy::{Exemptions, Loaded},
    report::{Conditions, Event},
    runtime::Trigger,
    text::short_list,
};

/// The violating instances are counted no more often than this.
const RECOUNT: Duration = Duration::from_secs(1);

/// Returns the status after a load, and an event if that is news. Every commit to the source is
/// loaded, but only a change between success and failure, or a new failure, is worth an event.
///
/// The schema of the revision `in_force` is the one that judges, whatever this load has given.
pub fn after_load(
    stored: &PolicyStatus,
    generation: Option<i64>,
    loaded: &Loaded,
    in_force: Option<String>,
    notes: &str,
) -> (PolicyStatus, Option<Event>) {
    let mut status = PolicyStatus {
        observed_generation: generation,
        revision: in_force.clone(),
        ..stored.clone()
    };
    let mut conditions = Conditions::new(&mut status.conditions, generation.unwrap_or(0));
    let before = stored.conditions.first();
    let had_reason = |reason| before.is_some_and(|ready| ready.reason.parse() == Ok(reason));
    let event = match &loaded.schema {
        Ok(_) => {
            let message = format!("Loaded revision: {}{notes}", in_force.unwrap_or_default());
            let reason = Reason::ReconciliationSucceeded;
            conditions.mark_true(ConditionKind::Ready, reason, &message);
            (!had_reason(reason)).then(|| Event::info(reason, message))
        }
        Err(failure) => {
            let kept = in_force.map(|revision| format!("\nRevision {revision} stays in force."));
            let text = format!("{}{}", failure.message, kept.unwrap_or_default());
            conditions.mark_false(ConditionKind::Ready, failure.reason, &text);
            let message = status.conditions.first().map(|ready| &ready.message);
            let is_same =
                had_reason(failure.reason) && before.map(|ready| &ready.message) == message;
            (!is_same).then(|| Event::error(failure.reason, text))
        }
    };
    (status, event)
}

/// Returns what Ready adds about the parts of a spec that have no effect.
pub fn notes(spec: &PolicySpec, unserved: &[String]) -> String {
    let kinds = (!unserved.is_empty()).then(|| {
        format!("; this cluster does not serve {}, so check spec.kinds", short_list(unserved))
    });
    let exemptions = Exemptions::problems(&spec.exemptions);
    exemptions.map(|problem| format!("; {problem}, so it exempts nothing")).chain(kinds).collect()
}

pub fn count_violating(instances: &InstanceStore, policy: &str) -> Option<i64> {
    instances.select(|instance| instance.status.violates(policy)).len().try_into().ok()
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
