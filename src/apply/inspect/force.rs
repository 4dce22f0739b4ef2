//! Gathers the proof that an object whose apply was refused may be deleted and made anew.

use super::{Existing, Inspector, repair::Outcome};
use crate::{
    apply::{
        decide::{
            drift::is_only_reported,
            force::{self, Belongs, Force, ForceDecision, InPlace, Replacement},
        },
        desired::DesiredObject,
    },
    cluster::Error,
    failure::Failure,
    object::{NamespacedName, ObjectDirective},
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
    } else if ObjectDirective::Force.is_set_on(live) || ObjectDirective::Force.is_set_on(&body) {
        Force::ByObject
    } else if applier.options.force {
        Force::BySpec
    } else {
        Force::Off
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
        Err(error) if error.has_same_causes(refusal) => Replacement::RefusedAlike,
        Err(error) => {
            return Err(error.about_new(id, "is not recreated, since a dry run of its replacement"));
        }
        Ok(_) => Replacement::NothingToReplace,
    };
    let is_ours_alone = NamespacedName::owner_of(live).as_ref() == Some(&applier.owner.name)
        && inspector.claims(id)
        && applier.peers.claims(id).claimants(id).next().is_none();
    let belongs = if is_ours_alone { Belongs::ToUsAlone } else { Belongs::ToOthersToo };
    let because = |why: &str| Failure { message: format!("{}; {why}", refused.message), ..refused };
    match force::force(&id.kind, force, replacement, belongs) {
        ForceDecision::Recreate => Ok(()),
        ForceDecision::ManifestIsInvalid => Err(refusal.about_new(id, "dry-run")),
        ForceDecision::TryAgain => Err(refused),
        ForceDecision::WouldLoseData => Err(because(
            "recreating it would lose data, so that needs the annotation \
             cue.contrib.flux.io/force: enabled",
        )),
        ForceDecision::NotOursAlone => {
            Err(because("it is not recreated, since it does not belong to this instance alone"))
        }
    }
}
