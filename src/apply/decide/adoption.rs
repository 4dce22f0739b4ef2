//! How much of a Kustomization's fields an instance takes over, and when one takes over from an instance.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Inventory, SourceRef, Spec},
    health::kstatus,
    object::{Adopted, ObjectId},
};

/// What is known of a Kustomization that an object's labels name.
pub enum Kustomization {
    /// It may apply any object again. One that we may not read counts so too.
    Active,
    /// It is Ready, and so applies exactly these objects.
    Applies(Inventory),
    Suspended,
    Gone,
}

impl Kustomization {
    pub fn of(live: Option<&Value>) -> Self {
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            return Self::Gone;
        };
        if live["spec"]["suspend"] == true {
            return Self::Suspended;
        }
        let is_ready = kstatus::why_not_ready(live).is_none();
        match Inventory::deserialize(&live["status"]["inventory"]) {
            Ok(inventory) if is_ready => Self::Applies(inventory),
            _ => Self::Active,
        }
    }
}

/// `candidates` are the Kustomizations of that name, in each cluster that could hold it.
///
/// Someone may suspend a Kustomization only for a while. So once the object is ours, that takes from
/// it just the fields that we declare too, which removes nothing.
pub fn from_kustomization(id: &ObjectId, candidates: &[Kustomization], is_ours: bool) -> Adopted {
    let mut adopted = Adopted::Everything;
    for kustomization in candidates {
        match kustomization {
            Kustomization::Active => return Adopted::Nothing,
            Kustomization::Applies(listed) if listed.entries.contains_key(id) => {
                return Adopted::Nothing;
            }
            Kustomization::Suspended if is_ours => adopted = Adopted::Declared,
            Kustomization::Applies(_) | Kustomization::Suspended | Kustomization::Gone => {}
        }
    }
    adopted
}

/// Whether a Kustomization of the instance's own name builds the instance's folder, as it does when the
/// commit that migrated it is reverted. It may not have applied anything yet, or still be suspended.
pub fn succeeds(kustomization: &Value, spec: &Spec, namespace: &str) -> bool {
    let theirs = &kustomization["spec"];
    let Some(folder) = spec.kustomize.as_ref().and_then(|it| it.path.as_deref()) else {
        return false;
    };
    let parts = |path: String| {
        path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
    };
    let source = SourceRef::deserialize(&theirs["sourceRef"]).map(|source| source.id(namespace));
    kustomization["metadata"]["deletionTimestamp"].is_null()
        && source.is_ok_and(|source| source == spec.source_ref.id(namespace))
        && parts(theirs["path"].as_str().unwrap_or_default().into())
            == parts([&spec.root, &spec.path, folder].join("/"))
        && theirs["targetNamespace"].as_str() == spec.target_namespace.as_deref()
        && theirs["kubeConfig"].is_object() == spec.kube_config.is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::config_map;

    #[test]
    fn only_a_kustomization_that_no_longer_applies_the_object_loses_its_fields() {
        let with = |ready: &str, listed: &str| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            let entries = json!([{"id": format!("apps_{listed}__ConfigMap"), "v": "v1"}]);
            Some(json!({"status": {"conditions": conditions, "inventory": {"entries": entries}}}))
        };
        let suspended = || Some(json!({"spec": {"suspend": true}}));
        let deleted = Some(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        for (candidates, is_ours, expected) in [
            (vec![None], true, Adopted::Everything),
            (vec![deleted], true, Adopted::Everything),
            (vec![suspended()], false, Adopted::Everything),
            (vec![suspended()], true, Adopted::Declared),
            (vec![with("True", "other")], true, Adopted::Everything),
            (vec![with("Unknown", "other")], false, Adopted::Nothing),
            (vec![with("True", "a")], false, Adopted::Nothing),
            (vec![Some(json!({}))], false, Adopted::Nothing),
            (vec![suspended(), None, with("True", "a")], false, Adopted::Nothing),
        ] {
            let found: Vec<_> =
                candidates.iter().map(|it| Kustomization::of(it.as_ref())).collect();
            let adopted = from_kustomization(&config_map("apps", "a"), &found, is_ours);
            assert_eq!(adopted, expected, "{candidates:?}");
        }
    }

    #[test]
    fn a_kustomization_succeeds_an_instance_only_if_it_builds_the_same_folder() {
        let shared =
            json!({"interval": "1m", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"}});
        let with = |fields: Value| {
            let mut spec = shared.clone();
            json_patch::merge(&mut spec, &fields);
            spec
        };
        let spec = with(json!({"root": "./apps/", "kustomize": {"path": "prod"}})).to_string();
        let spec: Spec = serde_json::from_str(&spec).unwrap();
        for (fields, expected) in [
            (json!({"path": "./apps/prod/"}), true),
            (json!({"path": "apps/prod", "sourceRef": {"namespace": "own"}}), true),
            (json!({"path": "apps"}), false),
            (json!({"path": "apps/prod", "suspend": true}), true),
            (json!({"path": "apps/prod", "targetNamespace": "other"}), false),
            (json!({"path": "apps/prod", "sourceRef": {"name": "b"}}), false),
        ] {
            assert_eq!(
                succeeds(&json!({"spec": with(fields.clone())}), &spec, "own"),
                expected,
                "{fields}"
            );
        }
    }
}
