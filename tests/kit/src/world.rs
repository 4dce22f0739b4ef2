//! One test's share of a control plane: a namespace, a source, and a controller of its own.

use std::{
    ops::Deref,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::{Value, json};

use crate::{Api, Controller, Flux, Plane, Proxy, eventually, merge, pack, until};

static COUNTER: AtomicUsize = AtomicUsize::new(0);

pub struct World<'a> {
    pub controller: Controller,
    pub plane: &'a Plane,
    pub api: Api,
    pub flux: Flux,
    pub proxy: Proxy,
    program: &'static str,
    flags: Vec<String>,
    revisions: AtomicUsize,
}

impl Deref for World<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Null if the object has no such condition.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

impl<'a> World<'a> {
    /// The controller is a shard that serves the instances labelled `test=NAMESPACE`.
    /// Among its flags, `NAME=VALUE` sets an environment variable.
    pub fn start(plane: &'a Plane, program: &'static str, flags: &[&str]) -> Self {
        let api = plane.api(&format!("t{}", COUNTER.fetch_add(1, Relaxed)));
        api.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        let (flux, proxy) = (Flux::start(), Proxy::start(plane));
        let own = [
            format!("--events-addr={}/", flux.url),
            format!("--watch-label-selector=test={}", api.namespace),
            "--log-level=debug".into(),
        ];
        let flags: Vec<_> = own
            .into_iter()
            .chain(flags.iter().map(|flag| api.expand(flag).replace("$FLUX", &flux.url)))
            .collect();
        let controller = launch(plane, &proxy, program, &flags, &api.namespace);
        Self { controller, plane, api, flux, proxy, program, flags, revisions: AtomicUsize::new(0) }
    }

    /// Another controller with these flags and more, which reaches the API server through `proxy`.
    pub fn replica(&self, proxy: &Proxy, more: &[&str]) -> Controller {
        let flags: Vec<_> =
            self.flags.iter().cloned().chain(more.iter().map(|flag| self.expand(flag))).collect();
        launch(self.plane, proxy, self.program, &flags, &self.namespace)
    }

    /// With SIGKILL.
    pub fn restart(&mut self) {
        self.controller.kill();
        self.controller = self.replica(&self.proxy, &[]);
    }

    /// Publishes the next revision of `GitRepository/source`. `$NS` stands for the namespace.
    pub fn publish(&self, files: &[(&str, &str)]) {
        self.publish_archive(&pack(
            &files.iter().map(|(name, text)| (name, self.expand(text))).collect::<Vec<_>>(),
        ));
    }

    pub fn publish_archive(&self, archive: &[u8]) -> String {
        self.revisions.fetch_add(1, Relaxed);
        self.flux.publish(self, "GitRepository/source", &self.revision(), archive)
    }

    /// Publishes one file of manifests.
    pub fn declare(&self, documents: &[&str]) {
        self.publish(&[("app.yaml", &documents.join("\n---\n"))]);
    }

    pub fn revision(&self) -> String {
        format!("main@sha1:{:040x}", self.revisions.load(Relaxed))
    }

    /// A CueInstance of the source. Its interval is long, so that only a watch can explain a run.
    pub fn manifest(&self, name: &str, fields: &Value) -> Value {
        let mut spec = json!({"interval": "1h", "prune": true, "targetNamespace": self.namespace, "sourceRef": {"kind": "GitRepository", "name": "source"}});
        merge(&mut spec, &serde_json::from_str(&self.expand(&fields.to_string())).unwrap());
        json!({"apiVersion": "cue.contrib.flux.io/v1alpha1", "kind": "CueInstance", "metadata": {"name": name, "labels": {"test": self.namespace}}, "spec": spec})
    }

    /// Creates the instance, or replaces its spec.
    #[track_caller]
    pub fn instance(&self, name: &str, fields: Value) {
        self.try_apply(&self.manifest(name, &fields)).unwrap();
    }

    #[track_caller]
    pub fn await_instance(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        struct Last(Value);
        impl Drop for Last {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("the last status seen: {}", self.0["status"]);
                }
            }
        }
        let mut last = Last(Value::Null);
        until(name, || {
            last.0 = self.object(&format!("CueInstance/{name}"));
            condition(&last.0, "Ready")["observedGeneration"] == last.0["metadata"]["generation"]
                && test(&last.0)
        });
        last.0.take()
    }

    /// Waits until the instance is Ready at the latest revision.
    #[track_caller]
    pub fn ready(&self, name: &str) -> Value {
        self.await_instance(name, |it| {
            condition(it, "Ready")["status"] == "True"
                && it["status"]["lastAppliedRevision"] == self.revision()
        })
    }

    /// Also waits for its prunes.
    #[track_caller]
    pub fn settled(&self, name: &str) -> Value {
        self.ready(name);
        self.await_instance(name, |it| {
            condition(it, "PrunePending").is_null() && condition(it, "Ready")["status"] == "True"
        })
    }

    /// Waits for Ready=False with this reason and text. Returns the whole message.
    #[track_caller]
    pub fn failed(&self, name: &str, reason: &str, text: &str) -> String {
        let text = self.expand(text);
        let message = |it: &Value| condition(it, "Ready")["message"].as_str().unwrap().to_owned();
        message(&self.await_instance(name, |it| {
            condition(it, "Ready")["reason"] == reason && message(it).contains(&text)
        }))
    }

    /// Waits for a condition with this text in its message.
    #[track_caller]
    pub fn says(&self, name: &str, kind: &str, text: &str) -> Value {
        let text = self.expand(text);
        self.await_instance(name, |it| {
            condition(it, kind)["message"].as_str().is_some_and(|message| message.contains(&text))
        })
    }

    /// Asks for a run as `flux reconcile` does, and waits until it is over.
    #[track_caller]
    pub fn reconcile(&self, name: &str) -> Value {
        let (object, token) =
            (format!("CueInstance/{name}"), COUNTER.fetch_add(1, Relaxed).to_string());
        self.patch(
            &object,
            json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}}),
        );
        self.await_object(&object, |it| it["status"]["lastHandledReconcileAt"] == token)
    }

    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.delete(&format!("CueInstance/{name}"));
        self.await_gone(&format!("CueInstance/{name}"));
    }

    /// The ids in its inventory, less the namespace, with their state if they have one.
    pub fn inventory(&self, name: &str) -> Vec<String> {
        let instance = self.object(&format!("CueInstance/{name}"));
        let entries = instance["status"]["inventory"]["entries"].as_array().into_iter().flatten();
        let show = |entry: &Value| {
            format!("{} {}", entry["id"].as_str().unwrap(), entry["s"].as_str().unwrap_or_default())
        };
        entries
            .map(|entry| {
                show(entry)
                    .trim_start_matches(&format!("{}_", self.namespace))
                    .trim_end()
                    .to_owned()
            })
            .collect()
    }

    /// The messages of the instance's Kubernetes events with this reason.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let events = self
            .list("Event")
            .into_iter()
            .filter(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
        events.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn await_event(&self, name: &str, reason: &str, text: &str) -> String {
        let text = self.expand(text);
        eventually(&format!("a {reason} event with {text:?}"), || {
            self.events(name, reason).into_iter().find(|message| message.contains(&text))
        })
    }

    /// Waits until everything about the latest revision has been posted, and returns all posts.
    #[track_caller]
    pub fn notifications(&self) -> Vec<Value> {
        let is_last = |event: &Value| {
            let metadata = &event["metadata"];
            metadata["cue.contrib.flux.io/commit_status"] == "update"
                && metadata["cue.contrib.flux.io/revision"] == self.revision()
        };
        eventually("the commit status", || {
            Some(self.flux.notifications()).filter(|all| all.last().is_some_and(is_last))
        })
    }

    /// Makes the API server refuse an operation on one ConfigMap, until the policy's binding is deleted.
    pub fn forbid(&self, operation: &str, name: &str) {
        self.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {{name: $NS}}, spec: {{
                matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [{operation}]}}]}},
                validations: [{{expression: \"request.namespace != '$NS' || request.name != '{name}'\", message: not today}}]}}}}\n---\n\
            {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: $NS}},
                spec: {{policyName: $NS, validationActions: [Deny]}}}}"
        ));
        let path = format!(
            "{}?dryRun=All&fieldManager=test&force=true",
            self.path(&format!("ConfigMap/{name}"))
        );
        let (method, format, body) = match operation {
            "DELETE" => ("DELETE", "json", json!({"dryRun": ["All"]})),
            _ => (
                "PATCH",
                "apply-patch+yaml",
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}),
            ),
        };
        until("the policy to take effect", || {
            self.send(method, &path, format, &body.to_string())
                .is_err_and(|error| error.contains("not today"))
        });
    }

    pub fn allow(&self) {
        self.delete(&self.expand("ValidatingAdmissionPolicyBinding/$NS"));
    }
}

fn launch(
    plane: &Plane,
    proxy: &Proxy,
    program: &str,
    flags: &[String],
    namespace: &str,
) -> Controller {
    let mut kubeconfig = plane.kubeconfig(&plane.tokens[1]);
    kubeconfig["clusters"][0]["cluster"] = json!({"server": proxy.url});
    let (variables, flags): (Vec<_>, Vec<_>) =
        flags.iter().partition(|flag| !flag.starts_with("--"));
    let variables = variables.iter().map(|variable| variable.split_once('=').unwrap());
    Controller::start(
        Command::new(program).args(flags).env("RUNTIME_NAMESPACE", namespace).envs(variables),
        &kubeconfig,
    )
}
