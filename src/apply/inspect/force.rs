//! Gathers the proof that an object whose apply was refused may be deleted and made anew.

use serde_json::Value;

use super::{Existing, Inspector, repair::Outcome};
use crate::{
    apply::{
        decide::{
            drift::is_only_reported,
            force::{self, Belongs, Force, ForceDecision, InPlace, Replaced, Replacement},
            prune::{self, PruneDecision},
        },
        desired::DesiredObject,
        prune::Searcher,
    },
    cluster::Error,
    failure::Failure,
    object::{NamespacedName, ObjectDirective, ObjectId, is_protected},
};

/// Passes if the object may be recreated. Otherwise it returns the refusal, and why that stands.
pub(super) async fn check_replacement(
    inspector: &Inspector<'_>,
    object: &DesiredObject,
    Existing { kind, live, was_applied, .. }: &Existing,
    refusal: &Error,
    repair: &Outcome,
) -> Result<(), Failure> {
    let applier = inspector.applier;
    let id = &object.id;
    let body = object.body();
    let refused = refusal.about(id, "dry-run");
    let force = if is_only_reported(*was_applied, applier.options.drift_policy) {
        Force::Off
    } else if [live, &body]
        .iter()
        .any(|it| ObjectDirective::Force.is_set_on(it, applier.options.marks))
    {
        Force::ByObject
    } else {
        applier.options.force
    };
    let in_place = match repair {
        Outcome::Refused => InPlace::Refused,
        Outcome::Repairable(_) | Outcome::Unproved => InPlace::NotRuledOut,
    };
    if !force::may_try(refusal, in_place, force) {
        return Err(refused);
    }
    // The server checks for an existing object last, after admission and validation.
    let replacement = match inspector.api.dry_run_create(kind, id, &body).await {
        Err(error) if error.is_already_exists() => Replacement::Valid,
        Err(_) if force == Force::Off => return Err(refused),
        Err(error) if error.has_same_causes(refusal) => Replacement::RefusedAlike,
        Err(error) => {
            return Err(error.about_new(id, "is not recreated, since a dry run of its replacement"));
        }
        Ok(_) => Replacement::NothingToReplace,
    };
    let old = Replaced {
        kind: &id.kind,
        belongs: belongs(inspector, id, live),
        is_protected: is_protected(live) || is_protected(&body),
        is_as_applied: *was_applied && force::is_unedited(live),
    };
    let own_key = "the annotation cue.contrib.flux.io/force: enabled";
    let why = match force::force(force, replacement, old) {
        ForceDecision::Recreate => match keeps_it_from_inside(inspector, id, live).await? {
            None => return Ok(()),
            Some(why) => format!("it is not recreated, since {why}"),
        },
        ForceDecision::ManifestIsInvalid => return Err(refusal.about_new(id, "dry-run")),
        ForceDecision::TryAgain => return Err(refused),
        ForceDecision::NotForced => format!("to have it recreated, set spec.force or {own_key}"),
        ForceDecision::AwaitsPlan => {
            "spec.force is newer than the release, so recreating it waits for a new plan".to_owned()
        }
        ForceDecision::WouldLoseData => {
            format!("recreating it would lose data, so that needs {own_key}")
        }
        ForceDecision::Protected => {
            format!("it opts out of pruning, so recreating it needs {own_key}")
        }
        ForceDecision::NotOursAlone => {
            "it is not recreated, since it does not belong to this instance alone; if nothing else \
             needs it, delete it"
                .to_owned()
        }
        ForceDecision::WouldBeTheSame => {
            "this manifest was applied before and no field manager has edited it, so a replacement \
             may be no different; if admission changes the field, declare that value or list it in \
             spec.ignore, and otherwise delete the object"
                .to_owned()
        }
    };
    Err(Failure { message: format!("{}; {why}", refused.message), ..refused })
}

fn belongs(inspector: &Inspector<'_>, id: &ObjectId, live: &Value) -> Belongs {
    let applier = inspector.applier;
    let claims = applier.peers.claims(id);
    let is_for_us = NamespacedName::owner_of(live).is_some_and(|labelled| {
        if labelled == applier.owner.name {
            // The entry is no claim if the object was skipped until now.
            return inspector.inventory.entries.contains_key(id);
        }
        inspector.claims(id)
            && claims.listing(id).any(|(peer, entry)| peer.name == labelled && entry.is_stale())
    });
    if is_for_us && claims.claimants(id).next().is_none() {
        Belongs::ToUsAlone
    } else {
        Belongs::ToOthersToo
    }
}

/// Says why the contents of a Namespace or CRD keep it, as they would from a prune. What we declare
/// in it ourselves does not, since that is made anew.
async fn keeps_it_from_inside(
    inspector: &Inspector<'_>,
    id: &ObjectId,
    live: &Value,
) -> Result<Option<String>, Failure> {
    let applier = inspector.applier;
    if let Some(listed) = prune::listed_inside(id, live, &applier.peers.claims(id), &[]) {
        return Ok(Some(listed.to_string()));
    }
    let searcher = Searcher::new(&applier.cluster, applier.env.settings.concurrency);
    let contents = Box::pin(searcher.contents(inspector.api, id, live)).await;
    Ok(match prune::with_contents(contents.map_err(|error| error.about(id, "read"))?) {
        PruneDecision::SpareFor(_) => Some("it holds an object that opts out of pruning".into()),
        PruneDecision::Blocked(hidden) => Some(hidden.to_string()),
        _ => None,
    })
}
