//! What many tests declare.

use std::process::Command;

pub use kit::{Fault, Plane, World, condition, until};
pub use serde_json::{Value, json};

pub use crate::checkout::Checkout;

pub const CONTROLLER: &str = env!("CARGO_BIN_EXE_cue-controller");

pub fn world() -> World<'static> {
    world_with(&[])
}

pub fn world_with(flags: &[&str]) -> World<'static> {
    World::start(Plane::shared(), CONTROLLER, flags)
}

/// Merges YAML into a manifest. The result is JSON, and so both YAML and CUE.
pub fn with(manifest: &str, patch: &str) -> String {
    let mut object = kit::documents(manifest).remove(0);
    kit::merge(&mut object, &kit::documents(patch)[0]);
    object.to_string()
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    with(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}).to_string(),
        rest,
    )
}

/// Sets one of our per-object keys.
pub fn marked(manifest: &str, key: &str, value: &str) -> String {
    with(manifest, &format!("metadata: {{annotations: {{cue.contrib.flux.io/{key}: '{value}'}}}}"))
}

pub fn held(manifest: &str) -> String {
    with(manifest, "metadata: {finalizers: [example.com/hold]}")
}

pub fn let_go(w: &World, object: &str) {
    w.patch(object, json!({"metadata": {"finalizers": null}}));
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn map(name: &str, value: &str) -> String {
    object("v1", "ConfigMap", name, &json!({"data": {"k": value}}).to_string())
}

#[track_caller]
pub fn value(w: &kit::Api, name: &str) -> String {
    w.object(&format!("ConfigMap/{name}"))["data"]["k"].as_str().unwrap().into()
}

#[track_caller]
pub fn await_value(w: &kit::Api, name: &str, value: &str) {
    w.await_object(&format!("ConfigMap/{name}"), |map| map["data"]["k"] == value);
}

pub fn owner(w: &World, object: &str) -> Value {
    w.object(object)["metadata"]["labels"]["cue.contrib.flux.io/name"].take()
}

pub fn secret(name: &str, data: &Value) -> String {
    object("v1", "Secret", name, &json!({"stringData": data}).to_string())
}

pub fn namespace(name: &str) -> String {
    object("v1", "Namespace", name, "{}")
}

pub fn service(name: &str) -> String {
    object("v1", "Service", name, "spec: {ports: [{port: 80}]}")
}

const PODS: &str =
    "metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: 'app:1'}]}";

pub fn deployment(name: &str, replicas: u32) -> String {
    object(
        "apps/v1",
        "Deployment",
        name,
        &format!(
            "spec: {{replicas: {replicas}, selector: {{matchLabels: {{app: a}}}}, template: {{{PODS}}}}}"
        ),
    )
}

pub fn job(name: &str, image: &str) -> String {
    object(
        "batch/v1",
        "Job",
        name,
        &format!(
            "spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: '{image}'}}]}}}}}}"
        ),
    )
}

/// Writes the status that a Deployment has when so many of its replicas are available.
pub fn roll_out(w: &kit::Api, name: &str, available: u32) {
    let name = format!("Deployment/{name}");
    let live = w.await_object(&name, |_| true);
    let conditions = json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]);
    let (generation, wanted) = (&live["metadata"]["generation"], &live["spec"]["replicas"]);
    w.set_status(
        &name,
        json!({
            "observedGeneration": generation, "replicas": wanted, "updatedReplicas": wanted,
            "readyReplicas": available, "availableReplicas": available, "conditions": conditions,
        }),
    );
}

pub fn complete(w: &World, job: &str) {
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    let time = "2026-01-01T00:00:00Z";
    w.await_object(job, |_| true);
    w.set_status(job, json!({"conditions": conditions, "startTime": time, "completionTime": time, "succeeded": 1}));
}

/// The CRD of a Widget in the test's own group. The last version is the stored one.
pub fn widgets(versions: &[&str]) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": versions.last() == Some(name), "schema": schema, "subresources": {"status": {}}});
    let spec = json!({"group": "$NS.example", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions.iter().map(version).collect::<Vec<_>>()});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.$NS.example",
        &json!({"spec": spec}).to_string(),
    )
}

pub fn define(w: &World, crd: &str) {
    w.define(&kit::documents(&w.expand(crd)));
}

pub fn widget(version: &str, name: &str) -> String {
    object(&format!("$NS.example/{version}"), "Widget", name, "spec: {size: 1}")
}

pub fn widget_at(w: &World, version: &str, name: &str) -> String {
    format!("{}.example/{version}/Widget/{name}", w.namespace)
}

/// The requests since the last call for objects of these resources, less the listings of watches.
pub fn requests_for(w: &World, resources: &[&str]) -> Vec<kit::Request> {
    w.proxy
        .take()
        .into_iter()
        .filter(|request| {
            resources.iter().any(|resource| request.path.contains(&format!("/{resource}/")))
        })
        .collect()
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A ServiceAccount `tenant` that may do anything with these resources in its namespace.
pub fn tenant(api: &kit::Api, resources: &[&str]) {
    let rbac = |kind, rest: Value| {
        object("rbac.authorization.k8s.io/v1", kind, "tenant", &rest.to_string())
    };
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    api.apply(&object("v1", "ServiceAccount", "tenant", "{}"));
    api.apply(&rbac(
        "Role",
        json!({"rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]}),
    ));
    api.apply(&rbac("RoleBinding", binding("tenant", "tenant")));
    let may_get = |resource: &str| {
        let attributes = json!({"namespace": api.namespace, "verb": "get", "resource": resource});
        let review = json!({"spec": {"user": api.expand("system:serviceaccount:$NS:tenant"), "resourceAttributes": attributes}});
        api.send(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            "json",
            &review.to_string(),
        )
        .unwrap()["status"]["allowed"]
            == true
    };
    until("the rights to take effect", || {
        ["configmaps", "secrets"]
            .iter()
            .all(|resource| may_get(resource) == resources.contains(resource))
    });
}

pub fn binding(role: &str, account: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": "$NS"}]);
    json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}, "subjects": subjects})
}

/// An age key, with which the real `sops` encrypts.
pub struct Age(pub String);

impl Age {
    pub fn generate() -> Self {
        Self(kit::run(&mut Command::new("age-keygen"), ""))
    }

    /// Stores it in the Secret `keys`.
    pub fn store(&self, w: &World) {
        w.apply(&secret("keys", &json!({"identity.agekey": self.0})));
    }

    pub fn encrypt(&self, format: &str, text: &str) -> String {
        let recipient = self.0.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
        kit::run(sops(format).args(["--age", recipient]), text)
    }
}

pub fn sops(format: &str) -> Command {
    let mut sops = Command::new("sops");
    sops.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    sops.args([
        "--config",
        "/dev/null",
        "encrypt",
        "--filename-override",
        "file",
        "--input-type",
        format,
        "--output-type",
        format,
    ]);
    sops
}

pub fn decrypting(mut spec: Value) -> Value {
    spec["decryption"] = json!({"provider": "sops", "secretRef": {"name": "keys"}});
    spec
}
