//! Whether an object whose apply was refused is deleted and made anew. That needs proof that it cannot
//! be changed in place, a replacement that is proved valid, and an object that is ours alone.

use crate::{cluster::Error, object::GroupKind};

/// Says who has allowed the object to be recreated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    Off,
    BySpec,
    /// The object itself has the `force` key.
    ByObject,
}

/// What the dry runs of a repair have shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InPlace {
    /// A patch gets the same 422 as the apply.
    Refused,
    NotRuledOut,
}

/// What a dry run of creating the replacement has shown.
#[derive(Clone, Copy, Debug)]
pub enum Replacement {
    /// Nothing but the existing object stands in its way.
    Valid,
    /// It was refused for the same causes as the apply.
    RefusedAlike,
    /// It passed, so the live object has gone meanwhile.
    NothingToReplace,
}

/// Whose the live object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belongs {
    /// It has our labels, we claim it, and no peer does.
    ToUsAlone,
    ToOthersToo,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ForceDecision {
    Recreate,
    ManifestIsInvalid,
    TryAgain,
    WouldLoseData,
    NotOursAlone,
}

/// Whether it is worth a dry run of the replacement. A webhook or a policy refuses updates for all
/// sorts of reasons, so its word counts only for an object that asks for that itself.
pub fn may_try(refusal: &Error, in_place: InPlace, force: Force) -> bool {
    if refusal.is_by_admission() {
        force == Force::ByObject
            && refusal.admission_says_immutable()
            && (in_place == InPlace::Refused || !refusal.blames_fields())
    } else {
        force != Force::Off && in_place == InPlace::Refused
    }
}

pub fn force(
    kind: &GroupKind,
    force: Force,
    replacement: Replacement,
    belongs: Belongs,
) -> ForceDecision {
    let holds_data =
        kind.is_namespace() || kind.is_crd() || kind.pair() == ("", "PersistentVolumeClaim");
    match replacement {
        Replacement::RefusedAlike => ForceDecision::ManifestIsInvalid,
        Replacement::NothingToReplace => ForceDecision::TryAgain,
        Replacement::Valid if holds_data && force != Force::ByObject => {
            ForceDecision::WouldLoseData
        }
        Replacement::Valid if belongs != Belongs::ToUsAlone => ForceDecision::NotOursAlone,
        Replacement::Valid => ForceDecision::Recreate,
    }
}

#[cfg(test)]
mod tests {
    use Belongs::{ToOthersToo, ToUsAlone};
    use Force::{ByObject, BySpec, Off};
    use ForceDecision::{ManifestIsInvalid, NotOursAlone, Recreate, TryAgain, WouldLoseData};
    use Replacement::{NothingToReplace, RefusedAlike, Valid};
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::refusal;

    #[test]
    fn only_proof_of_immutability_can_lead_to_recreating() {
        use InPlace::{NotRuledOut, Refused};
        let invalid = json!({"code": 422, "details": {"causes": [{"field": "spec.selector"}]}});
        let denied = |status: &Value, why: &str| {
            let mut status = status.clone();
            status["message"] =
                format!(r#"admission webhook "a" denied the request: {why}"#).into();
            status
        };
        let forbidden = json!({"code": 403});
        for (status, in_place, force, expected) in [
            (&invalid, Refused, BySpec, true),
            (&invalid, Refused, ByObject, true),
            (&invalid, Refused, Off, false),
            (&invalid, NotRuledOut, ByObject, false),
            (&forbidden, NotRuledOut, ByObject, false),
            (&denied(&forbidden, "a is immutable"), NotRuledOut, ByObject, true),
            (&denied(&forbidden, "a is immutable"), NotRuledOut, BySpec, false),
            (&denied(&forbidden, "not today"), NotRuledOut, ByObject, false),
            (&denied(&invalid, "a is immutable"), Refused, ByObject, true),
            (&denied(&invalid, "a is immutable"), Refused, BySpec, false),
            (&denied(&invalid, "a is immutable"), NotRuledOut, ByObject, false),
            (&denied(&invalid, "not today"), Refused, ByObject, false),
        ] {
            let may = may_try(&refusal(status), in_place, force);
            assert_eq!(may, expected, "{status} {in_place:?} {force:?}");
        }
    }

    #[test]
    fn an_object_is_recreated_only_if_the_replacement_is_valid_and_nothing_else_is_lost() {
        let job = GroupKind::new("batch", "Job");
        let volume = GroupKind::new("", "PersistentVolumeClaim");
        let namespace = GroupKind::new("", "Namespace");
        let crd = GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition");
        for (kind, by, replacement, belongs, expected) in [
            (&job, BySpec, Valid, ToUsAlone, Recreate),
            (&job, ByObject, Valid, ToOthersToo, NotOursAlone),
            (&job, ByObject, RefusedAlike, ToUsAlone, ManifestIsInvalid),
            (&job, BySpec, NothingToReplace, ToUsAlone, TryAgain),
            (&volume, BySpec, Valid, ToUsAlone, WouldLoseData),
            (&namespace, BySpec, Valid, ToUsAlone, WouldLoseData),
            (&crd, BySpec, Valid, ToOthersToo, WouldLoseData),
            (&volume, ByObject, Valid, ToUsAlone, Recreate),
            (&volume, ByObject, Valid, ToOthersToo, NotOursAlone),
        ] {
            let decision = force(kind, by, replacement, belongs);
            assert_eq!(decision, expected, "{kind:?} {by:?} {replacement:?} {belongs:?}");
        }
    }
}
