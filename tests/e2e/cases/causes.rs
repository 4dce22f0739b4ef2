//! Rollouts that do not succeed, and what the instance says of them long before its timeout.

use serde_json::{Value, json};

use super::{name, web, workload};
use crate::rig::App;

/// The probe keeps the container from counting as ready in the moment before it ends.
fn failing(script: &str) -> Value {
    json!({"command": ["sh", "-c", script], "readinessProbe": {"tcpSocket": {"port": 80}}})
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_new_pod_that_crashes_is_named_and_the_next_revision_mends_it() {
    let app = App::new("crash");
    app.declare(&[web(&json!({}))]);
    app.ready();
    let old = app.pods("web").remove(0);
    app.declare(&[web(&failing("echo last words >/dev/termination-log; exit 1"))]);
    let message = app.await_message("CrashLoopBackOff");
    let new = app.pods("web").into_iter().find(|pod| name(pod) != name(&old)).unwrap();
    let cause = format!("container main of pod {} is in CrashLoopBackOff", name(&new));
    assert_eq!(message, format!("Waiting: Deployment/crash/web ({cause})"));

    let status = || app.api.object("CueInstance/app")["metadata"]["resourceVersion"].take();
    let before = status();
    app.api.await_object(&format!("Pod/{}", name(&new)), |pod| {
        let container = &pod["status"]["containerStatuses"][0];
        container["restartCount"].as_u64() >= Some(2) && container["state"]["running"].is_null()
    });
    assert_eq!(status(), before, "a restart has caused a status write");

    app.declare(&[web(&json!({}))]);
    app.ready();
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_container_that_outgrows_its_memory_is_named() {
    let app = App::new("memory");
    let mut container = failing("sleep 1; s=x; while :; do s=$s$s; done");
    container["resources"] = json!({"limits": {"memory": "32Mi"}});
    app.declare(&[web(&container)]);
    let message = app.await_message("OOMKilled");
    assert!(message.contains(name(&app.pods("web")[0])), "{message}");
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn an_image_that_cannot_be_pulled_is_named() {
    let app = App::new("image");
    let (registry, _server) = kit::serve(axum::Router::new());
    let image = format!("{}/missing:1", registry.trim_start_matches("http://"));
    app.declare(&[web(&json!({"image": image}))]);
    let message = app.await_message("ImagePullBackOff");
    let cause = format!("pod {} is in ImagePullBackOff: {image})", name(&app.pods("web")[0]));
    assert!(message.ends_with(&cause), "{message}");
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_pod_that_fits_no_node_is_named() {
    let app = App::new("unschedulable");
    app.declare(&[web(&json!({"resources": {"requests": {"cpu": "10000"}}}))]);
    let message = app.await_message("Unschedulable: 0/1 nodes are available: 1 Insufficient cpu)");
    assert!(message.contains(name(&app.pods("web")[0])), "{message}");
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_quota_is_named_for_each_kind_of_workload() {
    let app = App::new("quota");
    app.api.apply(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}",
    );
    app.api.await_object("ResourceQuota/none", |quota| quota["status"]["used"].is_object());
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"];
    app.declare(&kinds.map(|kind| workload(kind, &kind.to_lowercase(), &json!({}))));
    for kind in kinds {
        let lead = if kind == "Job" { "not complete; " } else { "" };
        let cause = "FailedCreate: exceeded quota: none, requested: pods=1, limited: pods=0";
        app.await_message(&format!("/{} ({lead}{cause})", kind.to_lowercase()));
    }
}
