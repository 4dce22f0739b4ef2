//! Whether an object whose apply was refused is deleted and made anew. That needs proof that it cannot
//! be changed in place, a replacement that is proved valid, and an object that is ours alone.

use serde_json::Value;

use crate::{
    apply::ssa::editors::content_editors,
    cluster::Error,
    object::{
        GroupKind,
        managers::{entries, is_ours},
    },
};

/// Says who has allowed the object to be recreated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    Off,
    /// The spec allows it, but did not when the release's plan was let through.
    AwaitsPlan,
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
    /// We list it and no peer claims it. Its labels are ours, or those of a peer that has given it up.
    ToUsAlone,
    ToOthersToo,
}

/// What is known of the object that would be deleted.
#[derive(Clone, Copy, Debug)]
pub struct Replaced<'a> {
    pub kind: &'a GroupKind,
    pub belongs: Belongs,
    /// Whether it or its manifest opts out of pruning.
    pub is_protected: bool,
    /// Whether this very manifest has made it, and nobody has edited it since.
    pub is_as_applied: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ForceDecision {
    Recreate,
    ManifestIsInvalid,
    TryAgain,
    NotForced,
    AwaitsPlan,
    WouldLoseData,
    Protected,
    NotOursAlone,
    /// Admission may have changed the object as it was created, and would then do so again.
    WouldBeTheSame,
}

/// Whether it is worth a dry run of the replacement. A webhook or a policy refuses updates for all
/// sorts of reasons, so its word counts only for an object that asks for that itself.
pub fn may_try(refusal: &Error, in_place: InPlace, force: Force) -> bool {
    if refusal.is_by_admission() {
        force == Force::ByObject
            && refusal.admission_says_immutable()
            && (in_place == InPlace::Refused || !refusal.blames_fields())
    } else {
        in_place == InPlace::Refused
    }
}

/// Whether we have applied the object, and others have written only its metadata and subresources.
pub fn is_unedited(live: &Value) -> bool {
    entries(&live["metadata"]).any(is_ours) && content_editors(live).is_empty()
}

pub fn force(force: Force, replacement: Replacement, old: Replaced) -> ForceDecision {
    let holds_data = old.kind.holds_data();
    let has_own_key = force == Force::ByObject;
    match replacement {
        Replacement::RefusedAlike => ForceDecision::ManifestIsInvalid,
        Replacement::NothingToReplace => ForceDecision::TryAgain,
        Replacement::Valid if old.is_as_applied => ForceDecision::WouldBeTheSame,
        Replacement::Valid if holds_data && !has_own_key => ForceDecision::WouldLoseData,
        Replacement::Valid if old.is_protected && !has_own_key => ForceDecision::Protected,
        Replacement::Valid if old.belongs != Belongs::ToUsAlone => ForceDecision::NotOursAlone,
        Replacement::Valid if force == Force::Off => ForceDecision::NotForced,
        Replacement::Valid if force == Force::AwaitsPlan => ForceDecision::AwaitsPlan,
        Replacement::Valid => ForceDecision::Recreate,
    }
}

#[cfg(test)]
mod tests {
    use Belongs::{ToOthersToo, ToUsAlone};
    use Force::{ByObject, BySpec, Off};
    use ForceDecision::*;
    use Replacement::{NothingToReplace, RefusedAlike, Valid};
    use serde_json::json;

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
            (&invalid, Refused, Off, true),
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
            (&GroupKind::new("", "PersistentVolume"), BySpec, Valid, ToUsAlone, WouldLoseData),
            (&job, Off, Valid, ToUsAlone, NotForced),
            (&job, Force::AwaitsPlan, Valid, ToUsAlone, AwaitsPlan),
        ] {
            let old = Replaced { kind, belongs, is_protected: false, is_as_applied: false };
            assert_eq!(force(by, replacement, old), expected, "{by:?} {replacement:?} {old:?}");
        }
    }

    #[test]
    fn only_the_objects_own_key_outweighs_a_mark_and_nothing_recreates_the_same() {
        let kind = &GroupKind::new("batch", "Job");
        for (by, is_protected, is_as_applied, expected) in [
            (BySpec, true, false, Protected),
            (ByObject, true, false, Recreate),
            (ByObject, false, true, WouldBeTheSame),
        ] {
            let old = Replaced { kind, belongs: ToUsAlone, is_protected, is_as_applied };
            assert_eq!(force(by, Valid, old), expected, "{by:?} {old:?}");
        }
    }

    #[test]
    fn a_write_to_metadata_or_a_subresource_is_no_edit() {
        let ours = json!({"manager": "cue-controller", "operation": "Apply"});
        let other = |field: &str, subresource: Option<&str>| json!({"manager": "other", "subresource": subresource, "fieldsV1": {field: {}}});
        for (entries, expected) in [
            (json!([ours, other("f:metadata", None), other("f:spec", Some("scale"))]), true),
            (json!([ours, other("f:immutable", None)]), false),
            (json!([]), false),
        ] {
            let live = json!({"metadata": {"managedFields": entries}});
            assert_eq!(is_unedited(&live), expected, "{live}");
        }
    }
}
