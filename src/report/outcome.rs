//! The one place where a run's outcome becomes status and events.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use super::{Conditions, Event, EventKind, Severity, history};
use crate::{
    api::{ConditionKind as Kind, Reason, Status},
    apply::{ApplyEvent, ApplySummary, HealthCheckResult},
    failure::{Failure, Retry},
    policy::ValidationResult,
    source::Revision,
    text::Pretty,
};

/// All of its text is already redacted.
pub struct Outcome<'a> {
    pub failure: Option<&'a Failure>,
    /// `None` if the run failed before it had an artifact.
    pub attempt: Option<&'a Revision>,
    /// Whether the run got as far as policy.
    pub is_judged: bool,
    /// `None` if no policy applies.
    pub verdict: Option<&'a ValidationResult>,
    /// The build's digest, if the run went on to apply it.
    pub applied: Option<&'a str>,
    pub findings: &'a ApplySummary,
    pub secrets: &'a crate::redact::Redactor,
    pub was_requested: bool,
    /// Whether the run has sent a warning of its own.
    pub has_warned: bool,
    pub took: Duration,
    pub interval: Duration,
}

/// What was last announced, so that the same news is not sent twice. It outlasts the
/// "Progressing" in between.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Said {
    ready: u64,
    validated: u64,
    drifted: u64,
    has_alarmed: bool,
    /// The generation that last ended Ready, while nothing else has been said since.
    ready_at: Option<i64>,
}

impl Said {
    pub fn of(status: &Status) -> Self {
        let hash = |kind, revision: Option<&String>| {
            let mut hasher = DefaultHasher::new();
            (
                status.condition(kind).map(|condition| (&condition.reason, &condition.message)),
                revision,
            )
                .hash(&mut hasher);
            hasher.finish()
        };
        Self {
            ready: hash(Kind::Ready, status.last_attempted_revision.as_ref()),
            validated: hash(Kind::Validated, status.history.first().map(|latest| &latest.digest)),
            drifted: hash(Kind::Drifted, None),
            has_alarmed: status.ready() == Some(false)
                && !status.ready_reason().is_some_and(Reason::is_waiting),
            ready_at: status.observed_generation.filter(|_| status.ready() == Some(true)),
        }
    }
}

/// Updates the status, and returns the events to send once it is stored.
pub fn conclude(
    status: &mut Status,
    generation: i64,
    outcome: &Outcome,
    said: &mut Said,
) -> Vec<Event> {
    set_conditions(&mut Conditions { list: &mut status.conditions, generation }, outcome);
    if outcome.failure.is_none_or(|failure| failure.retry == Retry::Stalled) {
        status.observed_generation = Some(generation);
    }
    if let (Some(attempt), None) = (outcome.attempt, outcome.failure) {
        status.last_applied_revision = Some(attempt.revision.clone());
        status.last_applied_origin_revision.clone_from(&attempt.origin_revision);
    }
    if let (Some(attempt), Some(digest)) = (outcome.attempt, outcome.applied) {
        let reason =
            outcome.failure.map_or(Reason::ReconciliationSucceeded, |failure| failure.reason);
        history::record(
            &mut status.history,
            attempt,
            digest,
            reason,
            outcome.took,
            outcome.findings.has_changed || outcome.was_requested,
        );
    }
    if outcome.is_judged {
        status.violated_policies = outcome
            .verdict
            .map(|verdict| verdict.violated_policies())
            .filter(|names| !names.is_empty());
    }
    let before = std::mem::replace(said, Said::of(status));
    let events = events(status, outcome, &before, said);
    said.has_alarmed = outcome
        .failure
        .is_some_and(|failure| before.has_alarmed || (said.has_alarmed && !failure.quiet));
    events
}

fn set_conditions(conditions: &mut Conditions, outcome: &Outcome) {
    let Outcome { findings, .. } = outcome;
    match outcome.failure {
        None => {
            let revision = outcome.attempt.map_or("", |attempt| &attempt.revision);
            let held = findings.held_wave.map(|wave| {
                format!("; wave {wave} and those above wait for an object that policy drops")
            });
            conditions.remove(Kind::Stalled);
            conditions.remove(Kind::Reconciling);
            conditions.set(
                Kind::Ready,
                Some(true),
                Reason::ReconciliationSucceeded,
                &format!("Applied revision: {revision}{}", held.unwrap_or_default()),
            );
        }
        Some(Failure { reason, message, retry, .. }) => {
            conditions.set(Kind::Ready, Some(false), *reason, message);
            if *retry == Retry::Stalled {
                conditions.remove(Kind::Reconciling);
                conditions.set(Kind::Stalled, Some(true), *reason, message);
            } else {
                conditions.remove(Kind::Stalled);
                conditions.set(
                    Kind::Reconciling,
                    Some(true),
                    Reason::ProgressingWithRetry,
                    "Retrying; Ready says why",
                );
            }
        }
    }
    let is_undecided = conditions
        .list
        .iter()
        .any(|condition| condition.type_ == "Healthy" && condition.status == "Unknown");
    match (findings.health, outcome.failure) {
        (HealthCheckResult::Healthy, _) => {
            conditions.set(Kind::Healthy, Some(true), Reason::Succeeded, "Health check passed");
        }
        (HealthCheckResult::Unhealthy, Some(failure)) => {
            conditions.set(Kind::Healthy, Some(false), failure.reason, &failure.message);
        }
        (_, failure) if failure.is_none() || is_undecided => drop(conditions.remove(Kind::Healthy)),
        _ => {}
    }
    match outcome.verdict.map(|result| result.message().map(|text| outcome.secrets.redact(&text))) {
        _ if !outcome.is_judged => {}
        Some(Some(message)) => {
            conditions.set(Kind::Validated, Some(false), Reason::ValidationFailed, &message);
        }
        Some(None) => {
            let caveat = outcome
                .verdict
                .and_then(|verdict| verdict.warning)
                .map(|caveat| format!(", but {caveat}"));
            conditions.set(
                Kind::Validated,
                Some(true),
                Reason::Succeeded,
                &format!("No policy violation{}", caveat.unwrap_or_default()),
            );
        }
        None => drop(conditions.remove(Kind::Validated)),
    }
    if outcome.applied.is_some() {
        conditions.flag(
            Kind::Drifted,
            Reason::DriftDetected,
            &findings
                .drifted
                .iter()
                .map(|line| outcome.secrets.redact(&line.to_string()))
                .collect::<Vec<_>>(),
        );
        conditions.flag(
            Kind::PrunePending,
            Reason::Progressing,
            &findings
                .prune_pending
                .iter()
                .map(|line| outcome.secrets.redact(&line.to_string()))
                .collect::<Vec<_>>(),
        );
    }
}

fn events(status: &Status, outcome: &Outcome, before: &Said, now: &Said) -> Vec<Event> {
    let mut events = Vec::new();
    let is_blocked =
        outcome.failure.is_some_and(|failure| failure.reason == Reason::ValidationFailed);
    if let Some(violations) =
        status.condition(Kind::Validated).filter(|validated| validated.status == "False")
        && now.validated != before.validated
        && !is_blocked
    {
        events.push(Event::error(Reason::ValidationFailed, violations.message.clone()));
    }
    if let Some(drifted) = status.condition(Kind::Drifted).filter(|_| now.drifted != before.drifted)
    {
        events.push(Event::error(
            Reason::DriftDetected,
            format!("Drift detected, and left as it is:\n{}", drifted.message),
        ));
    }
    match outcome.failure {
        Some(failure) if failure.quiet || now.ready == before.ready => {}
        Some(failure) if failure.reason.is_waiting() => {
            events.push(Event::info(failure.reason, failure.message.clone()));
        }
        Some(failure) => events.push(Event::error(failure.reason, failure.message.clone())),
        None => {
            // notification-controller hides commit statuses from chat, where a recovery is wanted.
            if before.has_alarmed {
                let ready = status.condition(Kind::Ready).map_or("", |ready| &ready.message);
                events.push(Event::info(
                    Reason::ReconciliationSucceeded,
                    format!("Recovered. {ready}"),
                ));
            }
            events.extend(commit_status(outcome, &events, before, now));
        }
    }
    events
}

/// Git providers turn a commit red at any error event, and green only at one of these.
fn commit_status(outcome: &Outcome, sent: &[Event], before: &Said, now: &Said) -> Option<Event> {
    let is_new = now.ready != before.ready || now.ready_at != before.ready_at;
    let drops = outcome.verdict.filter(|verdict| !verdict.dropped().is_empty());
    if let Some(violations) = drops.and_then(ValidationResult::message) {
        // A commit of which something is withheld stays red.
        let is_told = sent.iter().any(|event| event.reason == Reason::ValidationFailed);
        return (is_new && !is_told).then(|| Event {
            kind: EventKind::CommitStatusOnly,
            ..Event::error(Reason::ValidationFailed, violations)
        });
    }
    let was_red = outcome.has_warned
        || sent.iter().any(|event| event.severity == Severity::Error)
        || now.validated != before.validated;
    let message = format!(
        "Reconciliation finished in {}, next run in {}",
        Pretty(outcome.took),
        Pretty(outcome.interval)
    );
    // Every commit gets its status, but only a change of state is worth a Kubernetes event.
    let is_kept = now.ready_at != before.ready_at && !before.has_alarmed;
    (is_new || was_red).then(|| Event {
        kind: if is_kept { EventKind::CommitStatus } else { EventKind::CommitStatusOnly },
        ..Event::info(Reason::ReconciliationSucceeded, message)
    })
}

/// The events for what a rollout has done.
pub fn announce(news: Vec<ApplyEvent>) -> Vec<Event> {
    let (mut changes, mut corrections, mut warnings) =
        (Vec::new(), Vec::new(), Vec::<Event>::new());
    for item in news {
        match item {
            ApplyEvent::Changed(change) => changes.push(change.to_string()),
            ApplyEvent::DriftCorrected(drift) => corrections.push(drift.to_string()),
            ApplyEvent::Warning(reason, message) => {
                match warnings.iter_mut().find(|event| event.reason == reason) {
                    Some(event) => event.message.extend(["\n", &message]),
                    None => warnings.push(Event::error(reason, message)),
                }
            }
        }
    }
    let changes =
        (!changes.is_empty()).then(|| Event::info(Reason::Progressing, changes.join("\n")));
    let corrections = (!corrections.is_empty()).then(|| {
        Event::info(Reason::DriftCorrected, format!("Drift corrected:\n{}", corrections.join("\n")))
    });
    changes.into_iter().chain(corrections).chain(warnings).collect()
}
