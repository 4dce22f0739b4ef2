//! Whether a sibling consents to a prune. Its silence does not: its status must show that it has
//! built exactly what it would build now, and has claimed what it takes over.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{
    api::{ConditionKind, Reason},
    apply::options::Owner,
    instances::Instance,
    source::Artifact,
};

/// Specs that are changed together arrive within this time. It counts from a stored time, which has
/// lost its fraction of a second.
const SPECS_ARRIVE_WITHIN: Duration = Duration::from_secs(4);

/// Whether the instance has built this artifact with its present spec, and has made its claims. One
/// that has built a newer artifact has not, since its claims say nothing about this one.
pub fn has_built(instance: &Instance, artifact: &Artifact) -> bool {
    let status = &instance.status;
    status.last_built_revision.as_ref() == Some(&artifact.revision)
        && status.last_build.as_ref().map_or_else(
            || is_ready_or_waiting(instance),
            |build| {
                build.claimed
                    && build.generation == instance.generation()
                    && build.artifact_digest == artifact.digest
            },
        )
}

/// Whether its last build has read the ConfigMaps and Secrets that have this digest.
pub fn has_read(instance: &Instance, references: Option<&str>) -> bool {
    let build = instance.status.last_build.as_ref();
    build.and_then(|build| build.references_digest.as_deref()) == references
}

/// Release 0.1 stores no `lastBuild`, so its Ready condition must tell.
fn is_ready_or_waiting(instance: &Instance) -> bool {
    let status = &instance.status;
    let ready = status.condition(ConditionKind::Ready);
    let waits = status.ready_reason().is_some_and(Reason::is_waiting);
    ready.is_some_and(|ready| ready.observed_generation == Some(instance.generation()))
        && (status.ready() == Some(true) || (waits && !instance.lists_instances()))
}

/// Whether an instance that was lagging when it was `seen` is worth another look.
pub fn has_moved_on(seen: &Instance, now: &Instance) -> bool {
    let build = now.status.last_build.as_ref();
    let has_claimed = build.map_or_else(|| is_ready_or_waiting(now), |build| build.claimed);
    let is_news = now.status.last_built_revision != seen.status.last_built_revision
        || build != seen.status.last_build.as_ref()
        || (build.is_none() && !is_ready_or_waiting(seen));
    (has_claimed && is_news)
        || now.spec.suspend
        || now.is_deleting()
        || now.source() != seen.source()
        || now.status.target != seen.status.target
}

/// Whether a peer is a sibling that has yet to build the owner's artifact. The same commit may then
/// still make it take objects, or give them up.
pub fn has_not_built(peer: &Instance, owner: &Owner) -> bool {
    owner.source.as_ref() == Some(&peer.source())
        && !peer.spec.suspend
        && !peer.is_deleting()
        && owner.artifact.as_ref().is_some_and(|artifact| !has_built(peer, artifact))
}

/// Whether an instance that has yet to start is worth waiting for. A parent waits for it and then the
/// child that it deletes, so that takes two waits. One that never starts holds up no later prune.
///
/// Its age is taken when the wait `began`, or that would end early and without a warning.
pub fn is_recent(instance: &Instance, prune_wait: Duration, began: Timestamp) -> bool {
    let created = instance.metadata.creation_timestamp.as_ref().map_or(began, |time| time.0);
    let age = Duration::try_from(began.duration_since(created)).unwrap_or_default();
    age < prune_wait.saturating_mul(2)
}

/// Returns for how long a prune has waited. An object whose wait is long over stays for another
/// cause, and does not count.
pub fn time_waited(
    stale_since: impl Iterator<Item = Instant>,
    prune_wait: Duration,
    now: Instant,
) -> Duration {
    let waited = stale_since.map(|since| now - since);
    waited.filter(|waited| *waited < prune_wait.saturating_mul(2)).max().unwrap_or_default()
}

/// Returns for how long the specs of others may still be on their way, if ours changed at this time.
/// Another clock may have told that time, so the answer is never more than the whole pause.
pub fn time_for_specs(changed_at: Option<Timestamp>, now: Timestamp) -> Duration {
    changed_at.map_or(Duration::ZERO, |changed_at| {
        let elapsed = Duration::try_from(now.duration_since(changed_at)).unwrap_or_default();
        SPECS_ARRIVE_WITHIN.saturating_sub(elapsed)
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{deleting, instance};

    fn artifact() -> Artifact {
        serde_json::from_value(json!({"revision": "r2", "digest": "d2"})).unwrap()
    }

    /// Returns a sibling at generation 2 that has built [`artifact`], with a patch to its status.
    fn sibling(patch: &Value) -> Instance {
        let build = json!({"generation": 2, "artifactDigest": "d2", "claimed": true});
        let mut status = json!({"lastBuiltRevision": "r2", "lastBuild": build});
        json_patch::merge(&mut status, patch);
        let mut sibling = instance("sibling", &[]);
        sibling.metadata.generation = Some(2);
        sibling.status = serde_json::from_value(status).unwrap();
        sibling
    }

    #[test]
    fn a_sibling_has_built_only_if_its_status_proves_it() {
        let of_release_0_1 = |status: &str, reason: &str, generation: i64| {
            json!({"lastBuild": null, "conditions": [{
                "type": "Ready", "status": status, "reason": reason, "message": "",
                "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z",
            }]})
        };
        for (patch, expected) in [
            (json!({}), true),
            (json!({"lastBuiltRevision": "r1"}), false),
            (json!({"lastBuiltRevision": "r3"}), false),
            (json!({"lastBuild": {"generation": 1}}), false),
            (json!({"lastBuild": {"artifactDigest": "d1"}}), false),
            (json!({"lastBuild": {"claimed": false}}), false),
            (json!({"lastBuild": null}), false),
            (of_release_0_1("True", "ReconciliationSucceeded", 2), true),
            (of_release_0_1("True", "ReconciliationSucceeded", 1), false),
            (of_release_0_1("False", "GateClosed", 2), true),
            (of_release_0_1("False", "ReconciliationFailed", 2), false),
        ] {
            assert_eq!(has_built(&sibling(&patch), &artifact()), expected, "{patch}");
        }
    }

    #[test]
    fn a_sibling_that_is_refused_again_is_not_worth_another_look() {
        let refused =
            |revision| json!({"lastBuiltRevision": revision, "lastBuild": {"claimed": false}});
        let seen = sibling(&refused("r1"));
        for (now, expected) in [
            (sibling(&refused("r1")), false),
            (sibling(&refused("r2")), false),
            (sibling(&json!({})), true),
            (deleting(sibling(&refused("r1"))), true),
        ] {
            assert_eq!(has_moved_on(&seen, &now), expected, "{:?}", now.status);
        }
    }

    #[test]
    fn only_an_active_sibling_may_still_give_an_object_up() {
        let owner = Owner::of(&instance("us", &[]), Some(&artifact()));
        let lagging = || sibling(&json!({"lastBuiltRevision": "r1"}));
        let edited = |edit: fn(&mut Instance)| {
            let mut peer = lagging();
            edit(&mut peer);
            peer
        };
        for (row, peer, expected) in [
            ("lags", lagging(), true),
            ("has built it", sibling(&json!({})), false),
            ("has another source", edited(|peer| peer.spec.source_ref.name = "x".into()), false),
            ("is suspended", edited(|peer| peer.spec.suspend = true), false),
            ("is being deleted", deleting(lagging()), false),
        ] {
            assert_eq!(has_not_built(&peer, &owner), expected, "{row}");
        }
        assert!(!has_not_built(&lagging(), &Owner::named(owner.name)));
    }

    #[test]
    fn an_instance_is_recent_for_two_waits() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut new = instance("new", &[]);
        new.metadata.creation_timestamp = Some(Time(at(100)));
        for (began, expected) in [(-100, true), (99, true), (219, true), (220, false)] {
            assert_eq!(is_recent(&new, Duration::from_mins(1), at(began)), expected, "{began}");
        }
    }

    #[test]
    fn a_prune_has_waited_as_long_as_its_oldest_object_that_is_not_kept_for_another_cause() {
        let now = Instant::now() + Duration::from_hours(1);
        for (ages, expected) in [([0, 30], 30), ([61, 5], 61), ([500, 5], 5), ([500, 120], 0)] {
            let since = ages.into_iter().map(|age| now - Duration::from_secs(age));
            assert_eq!(time_waited(since, Duration::from_mins(1), now).as_secs(), expected);
        }
    }

    #[test]
    fn the_time_for_specs_runs_out_whatever_the_clocks_say() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (changed_at, left) in
            [(None, 0), (Some(100), 4), (Some(97), 1), (Some(9), 0), (Some(999), 4)]
        {
            assert_eq!(
                time_for_specs(changed_at.map(at), at(100)).as_secs(),
                left,
                "{changed_at:?}"
            );
        }
    }
}
