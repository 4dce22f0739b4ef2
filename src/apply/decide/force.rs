//! Whether an object whose apply was refused is deleted and made anew. That needs a refusal which
//! blames fields, a replacement that is proved valid, and an object that is ours alone.

use crate::{cluster::Error, object::GroupKind};

/// Says who has allowed the object to be recreated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    Off,
    BySpec,
    /// The object itself has the `force` key.
    ByObject,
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

/// Whether it is worth a dry run of the replacement.
pub fn may_try(refusal: &Error, force: Force) -> bool {
    force != Force::Off && refusal.blames_fields()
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
    use serde_json::json;

    use super::*;
    use crate::fixtures::refusal;

    #[test]
    fn only_a_refusal_that_blames_fields_can_lead_to_recreating() {
        let immutable = json!({"code": 422, "details": {"causes": [{"field": "spec.selector"}]}});
        let by_policy = json!({"code": 422, "details": {"causes": [{"message": "denied"}]}});
        for (status, force, expected) in [
            (&immutable, BySpec, true),
            (&immutable, ByObject, true),
            (&immutable, Off, false),
            (&by_policy, ByObject, false),
            (&json!({"code": 403}), ByObject, false),
            (&json!({"code": 500}), ByObject, false),
        ] {
            assert_eq!(may_try(&refusal(status), force), expected, "{status} {force:?}");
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
