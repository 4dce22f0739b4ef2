//! Sums an instance up: which states it is in, and what it runs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::{
    api::{ConditionKind as Kind, Reason, ReleaseOutcome, SUSPEND_REASON},
    instances::Instance,
};

/// An instance may be in several states at once. The most urgent comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    EnumIter,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Failing,
    Progressing,
    /// It waits for a person, a time or another object.
    Pending,
    Drifted,
    Violating,
    Suspended,
    /// It is in no other state.
    Ready,
}

impl State {
    /// Returns at least one state.
    pub fn all_of(instance: &Instance) -> impl Iterator<Item = Self> {
        Self::iter().filter(|state| state.holds_for(instance))
    }

    pub fn of(instance: &Instance) -> Self {
        Self::all_of(instance).next().unwrap_or(Self::Ready)
    }

    pub fn holds_for(self, instance: &Instance) -> bool {
        match self {
            Self::Failing if instance.problem().is_some() => true,
            Self::Progressing if instance.is_deleting() => true,
            // What these would say no longer matters.
            Self::Pending | Self::Drifted | Self::Violating if instance.is_deleting() => false,
            // The status of a suspended instance does not follow its pin.
            Self::Pending if instance.pin().is_some() => true,
            Self::Progressing => is_at_work(instance),
            Self::Suspended => instance.spec.suspend,
            Self::Ready => Self::iter().all(|it| it == Self::Ready || !it.holds_for(instance)),
            _ => self.condition(instance).is_some(),
        }
    }

    /// Returns the condition that says why the instance is in this state, and since when.
    pub fn condition(self, instance: &Instance) -> Option<&Condition> {
        let status = &instance.status;
        let ready = status.condition(Kind::Ready);
        let reason = status.ready_reason();
        let if_true = |kind| status.condition(kind).filter(|it| it.status == "True");
        match self {
            Self::Failing => ready.filter(|_| status.is_failing()),
            Self::Progressing => {
                reconciling(instance).filter(|_| status.ready().is_some()).or(ready)
            }
            Self::Pending => {
                let held = if_true(Kind::Pending).filter(|_| match status.pending_reason() {
                    Some(Reason::Pinned) => instance.pin().is_some(),
                    // After a rollback, Pending only repeats the failure.
                    _ => reason != Some(Reason::RolledBack),
                });
                let waits =
                    reason.is_some_and(|it| it.is_waiting() && it != Reason::HealthCheckCanceled);
                held.or(ready.filter(|_| waits)).or(if_true(Kind::PrunePending))
            }
            Self::Drifted => if_true(Kind::Drifted),
            Self::Violating => status.condition(Kind::Validated).filter(|it| it.status == "False"),
            Self::Suspended => None,
            Self::Ready => ready,
        }
    }

    /// Returns the cluster's own words for why the instance is in this state.
    pub fn message(self, instance: &Instance) -> &str {
        let own = match self {
            Self::Failing => instance.problem(),
            Self::Suspended => instance.annotation(SUSPEND_REASON),
            _ => None,
        };
        let message = self.condition(instance).map(|it| it.message.as_str()).unwrap_or_default();
        // The last line of a hold names a command, for which the page has a button.
        let is_held = instance.status.pending_reason().is_some() && !instance.is_on_trial();
        let cause =
            message.rsplit_once('\n').filter(|(_, cure)| is_held && cure.contains("`flux-cue "));
        own.unwrap_or(cause.map_or(message, |(cause, _)| cause))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the state's name, or a more exact one for this instance.
    pub fn label(self, instance: &Instance) -> &'static str {
        match self {
            Self::Progressing if instance.is_deleting() => "Deleting",
            Self::Pending if instance.pin().is_some() => "Pinned",
            _ => self.name(),
        }
    }
}

/// The condition is also present between the retries of a failure, with another reason.
fn reconciling(instance: &Instance) -> Option<&Condition> {
    let condition = instance.status.condition(Kind::Reconciling);
    condition.filter(|it| it.reason == Reason::Progressing.to_string())
}

fn is_at_work(instance: &Instance) -> bool {
    let status = &instance.status;
    let seen = status.condition(Kind::Ready).and_then(|ready| ready.observed_generation);
    let is_unfinished = status.ready().is_none()
        || seen.is_some_and(|seen| seen < instance.generation())
        || status.ready_reason() == Some(Reason::HealthCheckCanceled)
        || reconciling(instance).is_some();
    is_unfinished && !instance.spec.suspend && !State::Failing.holds_for(instance)
}

/// Returns the revision that was last written to the cluster, whether or not it became healthy.
pub fn deployed_revision(instance: &Instance) -> Option<&str> {
    let status = &instance.status;
    let unproven = status.current_release().filter(|it| it.outcome != ReleaseOutcome::Healthy);
    let revision = unproven.map(|it| it.last_revision.as_ref().unwrap_or(&it.revision));
    revision.or(status.last_applied_revision.as_ref()).map(String::as_str)
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::{State::*, *};
    use crate::api::{PIN, RawObject};

    /// Returns the instance `apps/NAME`. Each condition is written as `Ready=False/BuildFailed`.
    pub fn instance(name: &str, conditions: &str, fields: &Value) -> Instance {
        let conditions = conditions.split_whitespace().map(|text| {
            let parts: Vec<_> = text.split(['=', '/']).collect();
            json!({
                "type": parts[0], "status": parts[1], "reason": parts.get(2).unwrap_or(&""),
                "message": text, "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
            })
        });
        let mut object = json!({
            "metadata": {"name": name, "namespace": "apps", "generation": 1},
            "spec": {"interval": "1m", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"}},
            "status": {"conditions": conditions.collect::<Vec<_>>()},
        });
        json_patch::merge(&mut object, fields);
        serde_json::from_str::<RawObject>(&object.to_string()).unwrap().into()
    }

    #[test]
    fn an_instance_is_in_every_state_that_its_status_shows() {
        let (plain, suspended) = (json!({}), json!({"spec": {"suspend": true}}));
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        let pinned = json!({"metadata": {"annotations": {PIN: "1"}}});
        let cases: &[(_, _, &[State])] = &[
            ("Ready=True Validated=True", &plain, &[Ready]),
            ("", &plain, &[Progressing]),
            ("Ready=Unknown/Progressing", &plain, &[Progressing]),
            ("Ready=True Reconciling=True/Progressing", &plain, &[Progressing]),
            ("Ready=True", &json!({"metadata": {"generation": 2}}), &[Progressing]),
            ("Ready=False/HealthCheckCanceled", &plain, &[Progressing]),
            ("Ready=True Pending=True/Pinned", &deleted, &[Progressing]),
            ("Ready=True Drifted=False Pending=False", &plain, &[Ready]),
            ("Ready=False/BuildFailed Reconciling=True/ProgressingWithRetry", &plain, &[Failing]),
            ("Ready=False/OfALaterRelease", &plain, &[Failing]),
            ("Ready=False/RolledBack Pending=True/RolledBack", &plain, &[Failing]),
            ("Ready=True", &json!({"spec": {"prune": "x"}}), &[Failing]),
            ("Ready=True Pending=True/Pinned", &pinned, &[Pending]),
            ("Ready=True", &pinned, &[Pending]),
            ("Ready=True Pending=True/Pinned", &suspended, &[Suspended]),
            ("Ready=False/ApprovalRequired Pending=True/ApprovalRequired", &plain, &[Pending]),
            ("Ready=False/DependencyNotReady", &plain, &[Pending]),
            ("Ready=True PrunePending=True", &plain, &[Pending]),
            ("Ready=True Drifted=True Validated=False", &plain, &[Drifted, Violating]),
            ("Ready=False/ValidationFailed Validated=False", &plain, &[Failing, Violating]),
            ("Ready=Unknown/Progressing", &suspended, &[Suspended]),
            ("Ready=False/BuildFailed", &suspended, &[Failing, Suspended]),
        ];
        for (conditions, fields, expected) in cases {
            let states: Vec<_> = State::all_of(&instance("a", conditions, fields)).collect();
            assert_eq!(states, *expected, "{conditions} {fields}");
        }
    }

    #[test]
    fn a_release_that_is_not_healthy_is_deployed_all_the_same() {
        for (outcome, expected) in [("Healthy", "applied"), ("Applied", "new"), ("Failed", "new")] {
            let time = "2026-01-01T00:00:00Z";
            let release = json!({"number": 2, "revision": "new", "digest": "", "appliedAt": time, "outcome": outcome});
            let status =
                json!({"lastAppliedRevision": "applied", "release": 2, "releases": [release]});
            assert_eq!(
                deployed_revision(&instance("a", "", &json!({"status": status}))),
                Some(expected)
            );
        }
    }
}
