//! Ways to make the API server refuse an update.

use base64::{Engine, prelude::*};
use kit::{Webhook, World, until};
use serde_json::{Value, json};

use super::{config_map, object, widget_crd};

/// Returns the CRD of a Widget whose `spec` has these properties, which are written in YAML.
pub fn typed_widget_crd(properties: &str) -> String {
    let mut crd: Value = serde_json::from_str(&widget_crd(&["v1"])).unwrap();
    let spec = json!({"type": "object", "properties": kit::documents(properties)[0]});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    crd.to_string()
}

/// Has a webhook judge each update and deletion of a ConfigMap or Secret in the test's namespace.
pub fn judge_updates(w: &World, deny: fn(&Value) -> Option<Value>) -> Webhook {
    let port = kit::free_port();
    let server = Webhook::denying(w.plane, port, move |request| match request["name"].as_str() {
        Some("probe") => Some(json!({"message": "the webhook is called"})),
        _ if request["operation"] == "CREATE" => None,
        _ => deny(request),
    });
    let hooks = json!({"webhooks": [{
        "name": "judge.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(&w.plane.certificate)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps", "secrets"], "operations": ["*"]}],
    }]});
    let kind = "ValidatingWebhookConfiguration";
    w.api.apply(&object("admissionregistration.k8s.io/v1", kind, "$NS", &hooks.to_string()));
    let path = format!("{}?dryRun=All", w.api.path("ConfigMap/"));
    until("the webhook to be called", || {
        w.api.send("POST", &path, "json", &config_map("probe", "1")).is_err()
    });
    server
}
