//! A small client for the API server. Objects are named `Kind/name`, or `group/version/Kind/name`
//! for a kind that the table below lacks.

use serde_json::{Value, json};

use crate::{Plane, RUNTIME, eventually, until};

/// Each API version with its kinds. A star marks a cluster-scoped one.
const KINDS: &str = "v1 ConfigMap Secret Service ServiceAccount Pod PersistentVolumeClaim Event *Namespace
apps/v1 Deployment StatefulSet
batch/v1 Job
autoscaling/v2 HorizontalPodAutoscaler
networking.k8s.io/v1 Ingress
coordination.k8s.io/v1 Lease
rbac.authorization.k8s.io/v1 Role RoleBinding *ClusterRole *ClusterRoleBinding
apiextensions.k8s.io/v1 *CustomResourceDefinition
apiregistration.k8s.io/v1 *APIService
admissionregistration.k8s.io/v1 *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding *ValidatingWebhookConfiguration
source.toolkit.fluxcd.io/v1 GitRepository OCIRepository Bucket ExternalArtifact
kustomize.toolkit.fluxcd.io/v1 Kustomization
cue.contrib.flux.io/v1alpha1 CueInstance *CuePolicy";

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
    pub namespace: String,
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { budget: None };
    serde_saphyr::from_multiple_with_options(yaml, options).unwrap()
}

/// A JSON merge patch.
pub fn merge(into: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return into.clone_from(patch) };
    if !into.is_object() {
        *into = json!({});
    }
    for (key, field) in fields {
        match field {
            Value::Null => drop(into.as_object_mut().unwrap().remove(key)),
            _ => merge(&mut into[key], field),
        }
    }
}

impl Api {
    pub(crate) fn new(plane: &Plane, namespace: &str) -> Self {
        Self {
            http: plane.http(),
            url: plane.url.clone(),
            token: plane.tokens[0].clone(),
            namespace: namespace.into(),
        }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// The error starts with the status code.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        format: &str,
        body: &str,
    ) -> Result<Value, String> {
        let request = self
            .http
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .bearer_auth(&self.token);
        let request =
            request.header("Content-Type", format!("application/{format}")).body(body.to_owned());
        RUNTIME.block_on(async {
            let response = request.send().await.map_err(|error| error.to_string())?;
            let (status, text) =
                (response.status(), response.text().await.map_err(|error| error.to_string())?);
            let answer = serde_json::from_str(&text).unwrap_or(Value::String(text));
            if status.is_success() {
                Ok(answer)
            } else {
                Err(format!("{} {}", status.as_u16(), answer.get("message").unwrap_or(&answer)))
            }
        })
    }

    /// With an empty name, the path of the collection.
    pub fn path(&self, object: &str) -> String {
        let (kind, name) = object.rsplit_once('/').unwrap();
        let (version, kind) =
            kind.rsplit_once('/').map_or((None, kind), |(version, kind)| (Some(version), kind));
        let listed = KINDS.lines().find(|line| line.split([' ', '*']).any(|word| word == kind));
        let version = version
            .or(listed.and_then(|line| line.split(' ').next()))
            .unwrap_or_else(|| panic!("unknown kind {kind}"));
        let is_global = KINDS.split_whitespace().any(|word| word.strip_prefix('*') == Some(kind));
        let scope =
            if is_global { String::new() } else { format!("/namespaces/{}", self.namespace) };
        let plural = format!("{}s", kind.to_lowercase())
            .replace("sss", "sses")
            .replace("cys", "cies")
            .replace("rys", "ries");
        format!(
            "/{}/{version}{scope}/{plural}/{name}",
            if version.contains('/') { "apis" } else { "api" }
        )
        .trim_end_matches('/')
        .into()
    }

    pub fn path_of(&self, object: &Value) -> String {
        let api = self.within(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace));
        api.path(
            &[&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
                .map(|part| part.as_str().unwrap())
                .join("/"),
        )
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Option<Value> {
        match self.send("GET", &self.path(object), "json", "") {
            Err(error) if error.starts_with("404") => None,
            other => Some(other.unwrap()),
        }
    }

    /// An object that must exist.
    #[track_caller]
    pub fn object(&self, object: &str) -> Value {
        self.get(object).unwrap_or_else(|| panic!("{object} does not exist"))
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> Value {
        self.object(object)["metadata"]["uid"].take()
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(
            self.send("GET", &self.path(&format!("{kind}/")), "json", "").unwrap()["items"].take(),
        )
        .unwrap()
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind)
            .iter()
            .map(|object| object["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    pub fn try_apply(&self, object: &Value) -> Result<Value, String> {
        self.send(
            "PATCH",
            &format!("{}?fieldManager=test&force=true", self.path_of(object)),
            "apply-patch+yaml",
            &object.to_string(),
        )
    }

    /// Applies YAML documents, in which `$NS` stands for the namespace.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        for object in documents(&self.expand(yaml)) {
            self.try_apply(&object).unwrap();
        }
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace("$NS", &self.namespace)
    }

    /// Applies CRDs, and waits until they are served.
    pub fn define(&self, definitions: &[Value]) {
        definitions.iter().for_each(|definition| drop(self.try_apply(definition).unwrap()));
        for spec in definitions.iter().map(|definition| &definition["spec"]) {
            let version = spec["versions"]
                .as_array()
                .unwrap()
                .iter()
                .find(|version| version["storage"] == true)
                .unwrap();
            let path = format!(
                "/apis/{}/{}",
                spec["group"].as_str().unwrap(),
                version["name"].as_str().unwrap()
            );
            let is_listed = |found: Value| {
                found["resources"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|resource| resource["name"] == spec["names"]["plural"])
            };
            until(&path, || self.send("GET", &path, "json", "").is_ok_and(is_listed));
        }
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> Value {
        self.patch_as("test", object, "", patch)
    }

    /// `subresource` is empty, or such as `/status`.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, object: &str, subresource: &str, patch: Value) -> Value {
        self.send(
            "PATCH",
            &format!("{}{subresource}?fieldManager={manager}", self.path(object)),
            "merge-patch+json",
            &patch.to_string(),
        )
        .unwrap()
    }

    #[track_caller]
    pub fn set_status(&self, object: &str, status: Value) {
        self.patch_as("test", object, "/status", json!({"status": status}));
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.send("DELETE", &self.path(object), "json", r#"{"propagationPolicy": "Background"}"#)
            .unwrap();
    }

    #[track_caller]
    pub fn await_object(&self, object: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(object, || self.get(object).filter(&test))
    }

    #[track_caller]
    pub fn await_gone(&self, object: &str) {
        until(&format!("{object} to go"), || self.get(object).is_none());
    }
}
