//! One test's share of the cluster: a namespace, with a source and an instance that waits for health.

use std::cell::Cell;

use kit::{Api, condition, pack, run};
use serde_json::{Value, json};

use super::{Cluster, LogsOnFailure};

const INSTANCE: &str = "CueInstance/app";

pub struct App {
    pub api: Api,
    pub cluster: &'static Cluster,
    revisions: Cell<usize>,
    _logs: LogsOnFailure,
}

impl App {
    /// The interval is long, so only a watch can explain what the controller does.
    pub fn new(namespace: &str) -> Self {
        let cluster = Cluster::shared();
        let api = cluster.plane.api(namespace);
        api.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        api.await_object("ServiceAccount/default", |_| true);
        let spec = json!({"interval": "1h", "timeout": "10m", "prune": true, "wait": true, "targetNamespace": namespace, "expressions": ["out"], "sourceRef": {"kind": "GitRepository", "name": "source"}});
        api.try_apply(&json!({"apiVersion": "cue.contrib.flux.io/v1alpha1", "kind": "CueInstance", "metadata": {"name": "app"}, "spec": spec})).unwrap();
        Self { api, cluster, revisions: Cell::new(0), _logs: LogsOnFailure }
    }

    /// Publishes the next revision of the source.
    pub fn publish(&self, files: &[(&str, &str)]) {
        self.revisions.set(self.revisions.get() + 1);
        self.cluster.flux.publish(
            &self.api,
            "GitRepository/source",
            &self.revision(),
            &pack(files),
        );
    }

    /// Publishes a CUE package that yields these objects.
    pub fn declare(&self, objects: &[Value]) {
        let module = "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"";
        let package = format!("package app\nout: {}", json!(objects));
        self.publish(&[("cue.mod/module.cue", module), ("app.cue", &package)]);
    }

    pub fn revision(&self) -> String {
        format!("main@sha1:{:040x}", self.revisions.get())
    }

    /// Waits until the instance is Ready at the latest revision.
    #[track_caller]
    pub fn ready(&self) {
        self.api.await_object(INSTANCE, |it| {
            condition(it, "Ready")["status"] == "True"
                && it["status"]["lastAppliedRevision"] == self.revision()
        });
    }

    /// Waits until the Ready condition has this text in its message, and returns the message.
    #[track_caller]
    pub fn await_message(&self, text: &str) -> String {
        let message = |it: &Value| condition(it, "Ready")["message"].as_str().map(str::to_owned);
        let has_text = |it: &Value| message(it).is_some_and(|message| message.contains(text));
        message(&self.api.await_object(INSTANCE, has_text)).unwrap()
    }

    /// Returns the pods with this value of the label `app`, other than those that are terminating.
    pub fn pods(&self, app: &str) -> Vec<Value> {
        let mut pods = self.api.list("Pod");
        pods.retain(|pod| {
            pod["metadata"]["labels"]["app"] == app
                && pod["metadata"]["deletionTimestamp"].is_null()
        });
        pods
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let mut kubectl = self.cluster.plane.kubectl();
        run(kubectl.args(["--namespace", &self.api.namespace]).args(arguments.split(' ')), "")
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get cueinstances,pods,events"));
        }
    }
}
