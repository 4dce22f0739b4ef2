//! Kustomizations, and what kustomize-controller would do for them.

use kit::{Api, World};
use serde_json::{Value, json};

use super::object;

/// Returns a Kustomization of the test's source. Its instance gets the label of the test's controller.
pub fn kustomization(name: &str, fields: &Value) -> String {
    let source = json!({"kind": "GitRepository", "name": "source"});
    let mut spec =
        json!({"interval": "1h", "prune": true, "targetNamespace": "$NS", "sourceRef": source});
    kit::merge(&mut spec, fields);
    let rest = json!({"metadata": {"labels": {"test": "$NS"}}, "spec": spec});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, &rest.to_string())
}

#[track_caller]
pub fn apply_as(api: &Api, manager: &str, object: &Value) {
    let path = format!("{}?fieldManager={manager}&force=true", api.path_of(object));
    api.send("PATCH", &path, "apply-patch+yaml", &object.to_string()).unwrap();
}

/// Applies a manifest as the Kustomization `name` would, and returns its entry for the inventory.
#[track_caller]
pub fn apply_for_kustomization(api: &Api, name: &str, manifest: &str) -> Value {
    let mut object = kit::documents(&api.expand(manifest)).remove(0);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": api.namespace});
    kit::merge(&mut object, &json!({"metadata": {"labels": labels}}));
    apply_as(api, "kustomize-controller", &object);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let api_version = text(&object["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    let (name, kind) = (text(&object["metadata"]["name"]), text(&object["kind"]));
    json!({"id": format!("{}_{name}_{group}_{kind}", api.namespace), "v": version})
}

/// Applies the manifests unless the Kustomization is suspended, and writes its status.
pub fn reconcile_kustomization(w: &World, name: &str, manifests: &[&str]) {
    let api = &w.api;
    let object = format!("Kustomization/{name}");
    let live = api.object(&object);
    let generation = &live["metadata"]["generation"];
    let request = &live["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
    let mut status = json!({"observedGeneration": generation, "lastHandledReconcileAt": request});
    if live["spec"]["suspend"] != true {
        let entries: Vec<_> =
            manifests.iter().map(|it| apply_for_kustomization(api, name, it)).collect();
        status["inventory"] = json!({"entries": entries});
        status["lastAttemptedRevision"] = w.revision().into();
        status["lastAppliedRevision"] = w.revision().into();
        status["conditions"] = json!([{
            "type": "Ready", "status": "True", "reason": "ReconciliationSucceeded", "message": "Applied",
            "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]);
    }
    api.set_status(&object, status);
}

/// Returns the sorted names of the managers of an object, apart from those of its subresources.
pub fn managers(w: &World, object: &str) -> Vec<String> {
    let live = w.api.object(object);
    let entries = live["metadata"]["managedFields"].as_array().unwrap().iter();
    let entries = entries.filter(|entry| entry["subresource"].is_null());
    let mut names: Vec<String> = entries.map(|it| it["manager"].as_str().unwrap().into()).collect();
    names.sort();
    names.dedup();
    names
}
