//! What the status and the events say of a held plan and of a rollback.

use std::collections::BTreeSet;

use super::Event;
use crate::{
    api::{ConditionKind, Reason, Status},
    failure::Failure,
    instances::Instance,
    object::ObjectId,
    release::{Hold, Opening},
    text::short_list,
};

/// Returns the message of Pending. Its first line is repeated in that of Ready.
pub fn pending_message(
    hold: Hold,
    instance: &Instance,
    status: &Status,
    failure: Option<&Failure>,
) -> String {
    let plan = status.plan.as_ref().map(|plan| format!("plan {} ({})", plan.digest, plan.summary));
    let waits = |what: &str| format!("{} waits for {what}", plan.as_deref().unwrap_or("a plan"));
    let name = &instance.name;
    let command = |verb| format!("`flux-cue {verb} {} -n {}`", name.name, name.namespace);
    let (first, second) = match hold {
        Hold::ApprovalRequired if instance.is_on_trial() => {
            let cure = format!("If that was interrupted, run {}", command("migrate --apply"));
            (waits("the hand-over from its Kustomization"), cure)
        }
        Hold::ApprovalRequired => {
            (waits("approval"), format!("To review and apply it, run {}", command("approve")))
        }
        Hold::WindowClosed(opening) => {
            let when = match opening {
                Opening::Open => String::new(),
                Opening::At(time) => format!(", which opens at {time}"),
                Opening::NotBefore(time) => format!(", and none is in sight up to {time}"),
                Opening::Never => ", and none will ever open".to_owned(),
            };
            let cure = format!("To apply it now, run {}", command("approve --ignore-windows"));
            (waits("a change window") + &when, cure)
        }
        Hold::Pinned(number) => {
            let newest = match (failure, &plan) {
                (Some(failure), _) => {
                    format!(".\nThe source cannot be applied: {}", failure.message)
                }
                (None, Some(plan)) => format!(", and {plan} waits"),
                (None, None) => String::new(),
            };
            let cure = format!("To follow the source again, run {}", command("unpin"));
            (format!("release {number} is pinned{newest}"), cure)
        }
        Hold::RolledBack(number) => {
            let cause = status.find_release(number).and_then(|failed| failed.message.as_deref());
            let (cause, current) = (cause.unwrap_or_default(), status.release.unwrap_or_default());
            (
                format!(
                    "release {number} has failed, and was rolled back to release {current}: {cause}"
                ),
                format!("Commit a fix, or try again with {}", command("reconcile")),
            )
        }
    };
    format!("{first}.\n{second}")
}

/// Returns what Ready adds to its message while something is pending.
pub(super) fn pending_note(status: &Status) -> Option<String> {
    let pending = status.condition(ConditionKind::Pending)?;
    Some(format!("; {}: {}", pending.reason, pending.message.lines().next()?))
}

/// Returns the event that tells of a plan, if `now` has one that `before` had not, or holds it for
/// another reason. A rollback is told as a failure.
pub fn plan_event(before: &Status, now: &Status) -> Option<Event> {
    let reason = now.pending_reason().filter(|reason| *reason != Reason::RolledBack)?;
    let plan = now.plan.as_ref()?;
    let is_told = before.pending_reason() == Some(reason)
        && before.plan.as_ref().is_some_and(|told| told.digest == plan.digest);
    let message = &now.condition(ConditionKind::Pending).filter(|_| !is_told)?.message;
    let objects = plan.objects.iter().map(|it| format!("\n{} {}", it.action, it.object));
    let objects = objects.collect::<String>();
    Some(Event::info(reason, format!("Revision {}: {message}{objects}", plan.revision)))
}

/// Tells of the return to the current release, by a pin or after a failure.
pub fn rollback_message(
    reason: Reason,
    status: &Status,
    left: &BTreeSet<ObjectId>,
    secrets: &[&ObjectId],
) -> String {
    let verb = if reason == Reason::Pinned { "Pinned to" } else { "Rolling back to" };
    let release = status.current_release();
    let release = release.map(|it| format!("release {}, of revision {}", it.number, it.revision));
    let mut lines = vec![format!("{verb} {}", release.unwrap_or_default())];
    if !left.is_empty() {
        lines.push(format!("Left as they are: {}", short_list(left)));
    }
    if !secrets.is_empty() {
        lines.push(format!("These get their old content back: {}", short_list(secrets)));
    }
    lines.join("\n")
}
