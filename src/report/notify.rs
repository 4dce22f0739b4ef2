//! Decides which events an instance sends. The same news is never sent twice, and a Git commit
//! ends up green exactly if all of it was applied.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Event, EventKind, Outcome, Severity};
use crate::{
    api::{ConditionKind as Kind, Reason, Status},
    apply::{ApplyEvent, Drift},
    failure::Failure,
    text::Pretty,
};

/// What the events so far have said. The status cannot tell that by itself, since Ready turns
/// Unknown while a reconcile is under way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LastNotified {
    /// This hashes the Ready condition with the revision that it is about.
    ready: u64,
    /// This hashes the Validated condition with the build that it is about.
    validated: u64,
    drifted: u64,
    alert: AlertState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AlertState {
    /// The instance was last Ready, at this generation.
    Ready(i64),
    /// An error was sent, and no recovery since.
    Firing,
    /// The instance is new or waiting, and nobody has been alerted.
    Silent,
}

impl LastNotified {
    /// Takes it that whatever the status shows has been sent, as it has after a restart.
    pub fn of(status: &Status) -> Self {
        let hash = |kind, subject: Option<&String>| {
            let mut hasher = DefaultHasher::new();
            let condition = status.condition(kind);
            condition.map(|condition| (&condition.reason, &condition.message)).hash(&mut hasher);
            subject.hash(&mut hasher);
            hasher.finish()
        };
        let alert = match (status.ready(), status.observed_generation) {
            (Some(true), Some(generation)) => AlertState::Ready(generation),
            _ if status.is_failing() => AlertState::Firing,
            _ => AlertState::Silent,
        };
        Self {
            ready: hash(Kind::Ready, status.last_attempted_revision.as_ref()),
            validated: hash(Kind::Validated, status.history.first().map(|latest| &latest.digest)),
            drifted: hash(Kind::Drifted, None),
            alert,
        }
    }
}

impl Default for LastNotified {
    fn default() -> Self {
        Self::of(&Status::default())
    }
}

impl AlertState {
    /// An alert keeps firing through waits and quiet failures, until the instance is Ready.
    fn after(self, outcome: &Outcome) -> Self {
        match outcome.failure {
            None => Self::Ready(outcome.generation),
            Some(_) if self == Self::Firing => Self::Firing,
            Some(failure) if failure.quiet || failure.reason.is_waiting() => Self::Silent,
            Some(_) => Self::Firing,
        }
    }
}

/// Returns the events for the end of a reconcile, whose final status is `status`.
pub(super) fn final_events(
    status: &Status,
    outcome: &Outcome,
    last: LastNotified,
    has_new_violations: bool,
) -> (Vec<Event>, LastNotified) {
    let now = LastNotified { alert: last.alert.after(outcome), ..LastNotified::of(status) };
    let mut events = Vec::new();
    // Violations that block are the failure itself, and are told as that.
    let is_blocked =
        outcome.failure.is_some_and(|failure| failure.reason == Reason::ValidationFailed);
    if let Some(validated) = status.condition(Kind::Validated)
        && validated.status == "False"
        && now.validated != last.validated
        && has_new_violations
        && !is_blocked
    {
        events.push(Event::error(Reason::ValidationFailed, validated.message.clone()));
    }
    if let Some(drifted) = status.condition(Kind::Drifted)
        && now.drifted != last.drifted
    {
        let found = outcome.drifted().into_iter().flatten();
        let lines = [drifted.message.clone()].into_iter().chain(found.filter_map(Drift::blame));
        let lines: Vec<String> = lines.collect();
        let message = format!("Drift detected, and left as it is:\n{}", lines.join("\n"));
        events.push(Event::error(Reason::DriftDetected, message));
    }
    if let Some(failure) = outcome.failure {
        if now.ready != last.ready && !failure.quiet {
            events.push(failure_event(failure, outcome));
        }
        return (events, now);
    }
    // notification-controller hides commit statuses from chat, so a recovery needs its own event.
    if last.alert == AlertState::Firing {
        let ready = status.condition(Kind::Ready).map_or("", |ready| &ready.message);
        events.push(Event::info(Reason::ReconciliationSucceeded, format!("Recovered. {ready}")));
    }
    // A commit that is held has not been applied, whatever Ready says of the release before it.
    if status.pending_reason().is_none() {
        events.extend(commit_status(outcome, &events, last, now));
    }
    (events, now)
}

fn failure_event(failure: &Failure, outcome: &Outcome) -> Event {
    let event = if failure.reason.is_waiting() { Event::info } else { Event::error };
    event(failure.reason, outcome.failure_message())
}

/// Git providers turn a commit red at any error event, and green only at a commit status.
fn commit_status(
    outcome: &Outcome,
    sent: &[Event],
    last: LastNotified,
    now: LastNotified,
) -> Option<Event> {
    let is_news = now.ready != last.ready || now.alert != last.alert;
    // A commit of which policy withholds something stays red.
    if outcome.reached.validation().is_some_and(|validation| !validation.dropped().is_empty()) {
        let is_told = sent.iter().any(|event| event.reason == Reason::ValidationFailed);
        let event = Event::error(Reason::ValidationFailed, outcome.violations_message()?);
        return (is_news && !is_told)
            .then_some(Event { kind: EventKind::CommitStatusOnly, ..event });
    }
    let may_be_red = outcome.has_warned
        || sent.iter().any(|event| event.severity == Severity::Error)
        || now.validated != last.validated;
    if !is_news && !may_be_red {
        return None;
    }
    // Every commit gets its status. Kubernetes hears only of a change to Ready that no recovery
    // has told of.
    let kind = if now.alert != last.alert && last.alert != AlertState::Firing {
        EventKind::CommitStatus
    } else {
        EventKind::CommitStatusOnly
    };
    let took = Pretty(outcome.took);
    let message =
        format!("Reconciliation finished in {took}, next run in {}", Pretty(outcome.interval));
    Some(Event { kind, ..Event::info(Reason::ReconciliationSucceeded, message) })
}

/// Folds what an applier has recorded into one event for its changes, one for its corrections, and
/// one for each reason of its warnings.
pub fn change_events(recorded: Vec<ApplyEvent>) -> Vec<Event> {
    let mut changes = Vec::new();
    let mut corrections = Vec::new();
    let mut warnings = Vec::<Event>::new();
    for event in recorded {
        match event {
            ApplyEvent::Changed(change) => changes.push(change.to_string()),
            ApplyEvent::DriftCorrected(drift) => corrections.push(drift),
            ApplyEvent::Warning(reason, message) => {
                match warnings.iter_mut().find(|warning| warning.reason == reason) {
                    Some(warning) => warning.message.extend(["\n", &message]),
                    None => warnings.push(Event::error(reason, message)),
                }
            }
        }
    }
    let mut events = Vec::new();
    if !changes.is_empty() {
        events.push(Event::info(Reason::Progressing, changes.join("\n")));
    }
    if !corrections.is_empty() {
        let blames = corrections.iter().filter_map(Drift::blame);
        let lines: Vec<_> = corrections.iter().map(Drift::to_string).chain(blames).collect();
        let message = format!("Drift corrected:\n{}", lines.join("\n"));
        events.push(Event::info(Reason::DriftCorrected, message));
    }
    events.extend(warnings);
    events
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::Mode,
        apply::{Action, ApplySummary, Change, Drift, changeset::DriftKind},
        failure::Retry,
        fixtures::{config_map, validation},
        report::{
            Reached,
            summary::tests::{after, applied, revision, start},
        },
    };

    /// Turns a step such as `fail@b` into the outcome of a reconcile of revision `b`.
    fn outcome(step: &str) -> (Reached, Option<Failure>) {
        let (what, name) = step.split_once('@').unwrap();
        let failed = |reason| Failure::new(reason, Retry::RetryInterval, "why");
        let passed = |modes| applied(name, validation(modes), ApplySummary::default());
        let source = || Reached::Source(revision(name));
        match what {
            "ok" => (passed(&[]), None),
            "audit" => (passed(&[Mode::Audit]), None),
            "drop" => (passed(&[Mode::Drop]), None),
            "drift" => {
                let drifted = vec![Drift {
                    id: config_map("apps", "a"),
                    kind: DriftKind::Deleted,
                    editors: Vec::new(),
                }];
                (
                    applied(
                        name,
                        validation(&[]),
                        ApplySummary { drifted, ..ApplySummary::default() },
                    ),
                    None,
                )
            }
            "block" => {
                let reached = Reached::Validated(revision(name), validation(&[Mode::Fail]).into());
                (reached, Some(failed(Reason::ValidationFailed)))
            }
            "fail" => (source(), Some(failed(Reason::BuildFailed))),
            "wait" => (source(), Some(failed(Reason::GateClosed))),
            "quiet" => (source(), Some(Failure { quiet: true, ..failed(Reason::ArtifactFailed) })),
            _ => panic!("{step} is no step"),
        }
    }

    #[test]
    fn each_piece_of_news_is_sent_once_and_a_commit_ends_in_its_true_colour() {
        use EventKind::{CommitStatus, CommitStatusOnly, Ordinary};
        use Severity::{Error, Info};
        let first_ready = (Info, Reason::ReconciliationSucceeded, CommitStatus);
        let green = (Info, Reason::ReconciliationSucceeded, CommitStatusOnly);
        let recovered = (Info, Reason::ReconciliationSucceeded, Ordinary);
        let failed = (Error, Reason::BuildFailed, Ordinary);
        let violated = (Error, Reason::ValidationFailed, Ordinary);
        // Each row is a series of reconciles, and the events of the last one.
        for (steps, expected) in [
            ("ok@a", &[first_ready][..]),
            ("ok@a ok@a", &[]),
            ("ok@a ok@b", &[green]),
            ("ok@a fail@b", &[failed]),
            ("fail@a fail@a", &[]),
            ("fail@a fail@b", &[failed]),
            ("fail@a ok@b", &[recovered, green]),
            ("ok@a wait@b", &[(Info, Reason::GateClosed, Ordinary)]),
            ("wait@a ok@a", &[first_ready]),
            ("fail@a wait@b ok@b", &[recovered, green]),
            ("ok@a quiet@a", &[]),
            ("quiet@a ok@a", &[first_ready]),
            ("fail@a quiet@a ok@a", &[recovered, green]),
            ("ok@a block@b", &[violated]),
            ("ok@a audit@b", &[violated, green]),
            ("audit@a audit@a", &[]),
            ("ok@a drop@b", &[violated]),
            ("drop@a wait@a drop@a", &[(Error, Reason::ValidationFailed, CommitStatusOnly)]),
            ("drop@a ok@a", &[green]),
            ("ok@a drift@a", &[(Error, Reason::DriftDetected, Ordinary), green]),
            ("drift@a drift@a", &[]),
        ] {
            let last = steps
                .split(' ')
                .map(outcome)
                .fold(start(), |last, (reached, failure)| after(last, &reached, failure.as_ref()));
            let sent = last.events.iter().map(|event| (event.severity, event.reason, event.kind));
            assert_eq!(sent.collect::<Vec<_>>(), expected, "{steps}");
        }
    }

    #[test]
    fn changes_and_warnings_of_one_reason_share_an_event() {
        let changed =
            |name, action| ApplyEvent::Changed(Change { id: config_map("apps", name), action });
        let warning = |text: &str| ApplyEvent::Warning(Reason::OwnershipConflict, text.into());
        let recorded = vec![
            warning("x"),
            changed("a", Action::Created),
            warning("y"),
            changed("b", Action::Deleted),
        ];
        let lines = "ConfigMap/apps/a created\nConfigMap/apps/b deleted";
        let expected = [
            Event::info(Reason::Progressing, lines.into()),
            Event::error(Reason::OwnershipConflict, "x\ny".into()),
        ];
        assert_eq!(change_events(recorded), expected);
    }
}
