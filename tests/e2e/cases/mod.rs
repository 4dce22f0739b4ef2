//! What is tested on the node, and the workloads that it is tested with.

mod causes;
mod kustomize;
mod rollbacks;
mod rollouts;
mod site;

use kit::merge;
use serde_json::{Value, json};

use crate::rig::BUSYBOX;

/// Returns a workload of one pod with the label `app: NAME`. `container` is merged into its container.
fn workload(kind: &str, name: &str, container: &Value) -> Value {
    let mut main = json!({"name": "main", "image": BUSYBOX});
    merge(&mut main, container);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [main]}});
    let mut workload =
        json!({"kind": kind, "metadata": {"name": name}, "spec": {"template": template}});
    let rest = match kind {
        "Job" => {
            json!({"apiVersion": "batch/v1", "spec": {"template": {"spec": {"restartPolicy": "Never"}}}})
        }
        _ => json!({"apiVersion": "apps/v1", "spec": {"selector": {"matchLabels": {"app": name}}}}),
    };
    merge(&mut workload, &rest);
    workload
}

fn web(container: &Value) -> Value {
    workload("Deployment", "web", container)
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
