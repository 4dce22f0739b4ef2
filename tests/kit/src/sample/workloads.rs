//! Stands in for the Deployment controller and the kubelet, in the sample's namespaces.
//!
//! A container with 32 MiB is killed for lack of memory, and a release candidate never gets ready.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{Api, ApiError};

const REVISION: &str = "deployment.kubernetes.io/revision";

/// It ends when this is dropped.
pub struct Workloads {
    _running: Sender<()>,
}

impl Workloads {
    pub fn start(api: Api) -> Self {
        let (running, ended) = channel();
        std::thread::spawn(move || {
            while ended.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout) {
                for namespace in ["data", "shop"] {
                    // What fails is done again in the next round.
                    let _ = round(&api.within(namespace));
                }
            }
        });
        Self { _running: running }
    }
}

fn round(api: &Api) -> Result<(), ApiError> {
    let listed = api.send("GET", &api.path("Deployment/"), "json", "")?;
    let all = listed["items"].as_array().into_iter().flatten();
    let mut changed =
        all.filter(|it| it["status"]["observedGeneration"] != it["metadata"]["generation"]);
    changed.try_for_each(|deployment| roll_out(api, deployment))
}

fn roll_out(api: &Api, deployment: &Value) -> Result<(), ApiError> {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let wanted = &deployment["spec"]["replicas"];
    let (ready, progressing) = if container["resources"]["limits"]["memory"] == "32Mi" {
        crash(api, deployment)?;
        (&json!(0), json!({"status": "False", "reason": "ProgressDeadlineExceeded"}))
    } else if container["image"].as_str().is_some_and(|image| image.contains("-rc")) {
        (&json!(1), json!({"status": "True", "reason": "ReplicaSetUpdated"}))
    } else {
        (wanted, json!({"status": "True", "reason": "NewReplicaSetAvailable"}))
    };
    let generation = &deployment["metadata"]["generation"];
    let conditions = json!([
        {"type": "Available", "status": "True"},
        {"type": "Progressing", "status": progressing["status"], "reason": progressing["reason"]},
    ]);
    let status = json!({
        "observedGeneration": generation, "replicas": wanted, "updatedReplicas": wanted,
        "readyReplicas": ready, "availableReplicas": ready, "conditions": conditions,
    });
    let metadata = json!({"annotations": {REVISION: generation.to_string()}});
    set_status(api, deployment, json!({"metadata": metadata, "status": status}))
}

/// Gives the Deployment a new ReplicaSet, with a pod that keeps being killed.
fn crash(api: &Api, deployment: &Value) -> Result<(), ApiError> {
    let (metadata, generation) = (&deployment["metadata"], &deployment["metadata"]["generation"]);
    let hash = format!("7c9f6d5b{generation}");
    let name = format!("{}-{hash}", metadata["name"].as_str().unwrap());
    let mut template = deployment["spec"]["template"].clone();
    template["metadata"]["labels"]["pod-template-hash"] = hash.into();
    let labels = &template["metadata"]["labels"];
    let owners = |kind, of: &Value| json!([{"apiVersion": "apps/v1", "kind": kind, "name": of["name"], "uid": of["uid"]}]);
    let set = api.try_apply(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": name, "labels": labels, "annotations": {REVISION: generation.to_string()}, "ownerReferences": owners("Deployment", metadata)},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }))?;
    let pod = api.try_apply(&json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("{name}-x2k4p"), "labels": labels, "ownerReferences": owners("ReplicaSet", &set["metadata"])},
        "spec": template["spec"],
    }))?;
    let container = json!({
        "name": "app", "restartCount": 6, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
    });
    set_status(api, &pod, json!({"status": {"phase": "Running", "containerStatuses": [container]}}))
}

/// An item of a list has no kind, and here is a Deployment.
fn set_status(api: &Api, object: &Value, patch: Value) -> Result<(), ApiError> {
    let kind = object["kind"].as_str().unwrap_or("Deployment");
    let path = api.path(&format!("{kind}/{}", object["metadata"]["name"].as_str().unwrap()));
    let path = format!("{path}/status?fieldManager=kube-controller-manager");
    api.send("PATCH", &path, "merge-patch+json", &patch.to_string()).map(drop)
}
