//! What an installation of the controller consists of. `install` makes it and `check` verifies it,
//! both from this one description.

use json_patch::{AddOperation, Patch, PatchOperation};
use jsonptr::{Pointer, PointerBuf};
use serde_json::Value;

use crate::{
    api::{KIND, POLICY_KIND},
    object::ObjectId,
};

pub const NAMESPACE: &str = "flux-system";

/// The command that shows why the controller is not running.
pub const DESCRIBE_PODS: &str = "kubectl describe pods -n flux-system -l app=cue-controller";

pub fn deployment() -> ObjectId {
    ObjectId::new("apps", "Deployment", NAMESPACE, "cue-controller")
}

/// The controller leads by this Lease, unless it is a shard.
pub fn lease() -> ObjectId {
    ObjectId::new("coordination.k8s.io", "Lease", NAMESPACE, "cue-controller-leader-election")
}

/// A CRD of notification-controller whose objects can refer only to the kinds that its schema lists.
pub struct NotificationCrd {
    pub name: &'static str,
    /// The field of the spec that holds the references.
    field: &'static str,
    /// Our kinds that it must list.
    pub kinds: &'static [&'static str],
}

pub const NOTIFICATION_CRDS: [NotificationCrd; 2] = [
    NotificationCrd {
        name: "alerts.notification.toolkit.fluxcd.io",
        field: "eventSources",
        kinds: &[KIND, POLICY_KIND],
    },
    NotificationCrd {
        name: "receivers.notification.toolkit.fluxcd.io",
        field: "resources",
        kinds: &[KIND],
    },
];

impl NotificationCrd {
    /// Returns the patch that adds our kinds to each version of `live` that lists kinds. It is empty
    /// if none is missing.
    pub fn patch(&self, live: &Value) -> Patch {
        let versions = live["spec"]["versions"].as_array().map_or(0, Vec::len);
        let mut operations = Vec::new();
        for version in 0..versions {
            let list = self.list_of_kinds(version);
            let Ok(Value::Array(listed)) = list.resolve(live) else { continue };
            for &kind in self.kinds {
                let value = Value::from(kind);
                if !listed.contains(&value) {
                    let path = list.with_trailing_token("-");
                    operations.push(PatchOperation::Add(AddOperation { path, value }));
                }
            }
        }
        Patch(operations)
    }

    fn list_of_kinds(&self, version: usize) -> PointerBuf {
        Pointer::from_static("/spec/versions")
            .with_trailing_token(version)
            .concat(Pointer::from_static("/schema/openAPIV3Schema/properties/spec/properties"))
            .with_trailing_token(self.field)
            .concat(Pointer::from_static("/items/properties/kind/enum"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns the CRD of Alerts, with a version for each list of kinds.
    fn alerts(lists: &Value) -> Value {
        let version = |kinds: &Value| {
            let sources = json!({"items": {"properties": {"kind": {"enum": kinds}}}});
            let spec = json!({"properties": {"eventSources": sources}});
            json!({"schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}})
        };
        let versions: Vec<_> = lists.as_array().unwrap().iter().map(version).collect();
        json!({"spec": {"versions": versions}})
    }

    #[test]
    fn the_missing_kinds_are_added_to_each_version_that_lists_kinds() {
        let cases = [
            (json!([["Bucket"]]), json!([["Bucket", KIND, POLICY_KIND]])),
            (json!([[POLICY_KIND], []]), json!([[POLICY_KIND, KIND], [KIND, POLICY_KIND]])),
            (json!([null, [KIND]]), json!([null, [KIND, POLICY_KIND]])),
            (json!([]), json!([])),
        ];
        for (before, after) in cases {
            let mut crd = alerts(&before);
            let patch = NOTIFICATION_CRDS[0].patch(&crd);
            json_patch::patch(&mut crd, &patch).unwrap();
            assert_eq!(crd, alerts(&after), "{before}");
            assert!(NOTIFICATION_CRDS[0].patch(&crd).is_empty(), "{before}");
        }
    }
}
