//! What a wave or an object must wait for.

use crate::{api::Inventory, apply::desired::DesiredObject, cluster::Error};

/// Whether a wave waits for the health of those below it. A wave that this build has reached before
/// has its drift corrected without a new wait, unless this apply has changed something.
pub fn awaits_lower(
    lower: &[DesiredObject],
    has_changed: bool,
    were_applied: impl IntoIterator<Item = bool>,
) -> bool {
    !lower.is_empty() && (has_changed || were_applied.into_iter().any(|was_applied| !was_applied))
}

/// Whether a kind that is not served now may be by the object's turn: the build has its CRD, or an
/// earlier wave may bring an operator that installs it.
pub fn may_be_defined_later(object: &DesiredObject, all: &[DesiredObject]) -> bool {
    let kind = &object.id.kind;
    !kind.is_built_in()
        && all
            .iter()
            .any(|other| other.wave < object.wave || other.defines.as_deref() == Some(kind))
}

/// Whether the server refuses to create the object only for want of a Namespace, CRD,
/// ServiceAccount or Role that the same build makes before it.
pub fn lacks_earlier_object(
    object: &DesiredObject,
    refusal: &Error,
    all: &[DesiredObject],
    inventory: &Inventory,
) -> bool {
    let turn = |object: &DesiredObject| (object.wave, object.position.stage);
    all.iter().take_while(|other| turn(other) < turn(object)).any(|earlier| {
        let may_define =
            earlier.wave < object.wave || earlier.defines.as_deref() == Some(&object.id.kind);
        (refusal.says_missing(&earlier.id.name) && !inventory.claims(&earlier.id))
            || (refusal.is_not_served() && may_define)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        apply::desired::tests::{desired, in_wave, widget_crd},
        fixtures::{config_map, crd, inventory, namespace, refusal},
        object::ObjectId,
    };

    fn widget() -> ObjectId {
        ObjectId::new("example.com", "Widget", "apps", "w")
    }

    #[test]
    fn a_wave_waits_unless_it_only_has_drift_to_correct() {
        let lower = desired(&[(&config_map("apps", "a"), json!({}))]);
        for (lower, has_changed, were_applied, expected) in [
            (&[][..], true, [false, false], false),
            (lower.objects(), false, [true, true], false),
            (lower.objects(), false, [true, false], true),
            (lower.objects(), true, [true, true], true),
        ] {
            assert_eq!(awaits_lower(lower, has_changed, were_applied), expected);
        }
    }

    #[test]
    fn only_a_custom_kind_can_be_defined_later_by_its_crd_or_an_earlier_wave() {
        let misspelt = ObjectId::new("apps", "Deploymnet", "apps", "web");
        let earlier = config_map("apps", "a");
        let definition = crd("widgets.example.com");
        for (id, other, expected) in [
            (widget(), (&earlier, in_wave(0)), false),
            (widget(), (&earlier, in_wave(-1)), true),
            (widget(), (&definition, widget_crd()), true),
            (misspelt, (&earlier, in_wave(-1)), false),
        ] {
            let state = desired(&[(&id, json!({})), other]);
            let object = state.objects().last().unwrap();
            assert_eq!(may_be_defined_later(object, state.objects()), expected, "{id}");
        }
    }

    #[test]
    fn a_refusal_is_excused_only_by_what_the_build_has_yet_to_create() {
        let apps = namespace("apps");
        let missing = |name| {
            refusal(&json!({"code": 404, "message": format!("namespaces {name:?} not found")}))
        };
        let not_served = || Error::NotServed {
            kind: widget().kind,
            api_version: "example.com/v1".into(),
            served_as: Vec::new(),
        };
        let with_namespace = desired(&[(&apps, json!({})), (&widget(), json!({}))]);
        let with_crd =
            desired(&[(&crd("widgets.example.com"), widget_crd()), (&widget(), json!({}))]);
        for (state, error, listed, expected) in [
            (&with_namespace, missing("apps"), &[][..], true),
            (&with_namespace, missing("apps"), &[(&apps, None)], false),
            (&with_namespace, missing("other"), &[], false),
            (&with_namespace, not_served(), &[], false),
            (&with_crd, not_served(), &[], true),
            (&with_crd, refusal(&json!({"code": 403, "message": "does not serve"})), &[], false),
        ] {
            let all = state.objects();
            let lacks = lacks_earlier_object(&all[1], &error, all, &inventory(listed));
            assert_eq!(lacks, expected, "{error}");
        }
    }
}
