//! Rollouts that succeed.

use kit::{condition, until};
use serde_json::json;

use super::{name, web, workload};
use crate::rig::App;

#[test]
#[ignore = "needs root; run `make e2e`"]
fn ready_means_that_the_new_pods_run() {
    let app = App::new("healthy");
    for version in ["1", "2"] {
        let env = json!([{"name": "VERSION", "value": version}]);
        app.declare(&[web(&json!({"env": env}))]);
        app.ready();
        let pods = app.pods("web");
        assert_eq!(pods.len(), 1);
        assert_eq!(pods[0]["spec"]["containers"][0]["env"], env);
        assert_eq!(condition(&pods[0], "Ready")["status"], "True");
    }
    until("the commit status at notification-controller's address", || {
        app.cluster.flux.notifications().iter().any(|event| {
            event["involvedObject"]["namespace"] == "healthy"
                && event["metadata"]["cue.contrib.flux.io/commit_status"] == "update"
                && event["metadata"]["cue.contrib.flux.io/revision"] == app.revision()
        })
    });
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_job_completes_before_the_deployment_of_the_next_wave_is_made() {
    let app = App::new("waves");
    // The Job cannot start until the test has made this ConfigMap.
    let container =
        json!({"command": ["sleep", "1"], "envFrom": [{"configMapRef": {"name": "go"}}]});
    let mut job = workload("Job", "migrate", &container);
    job["metadata"]["annotations"] = json!({"cue.contrib.flux.io/wave": "-1"});
    app.declare(&[job, web(&json!({}))]);
    let message = app.await_message("CreateContainerConfigError: configmap \"go\" not found");
    assert!(message.starts_with("Waiting before wave 0: Job/waves/migrate"), "{message}");
    assert!(app.api.names("Deployment").is_empty());

    app.api.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: go}}");
    app.ready();
    let completed = app.api.object("Job/migrate")["status"]["completionTime"].take();
    let created = app.api.object("Deployment/web")["metadata"]["creationTimestamp"].take();
    assert!(completed.as_str().unwrap() <= created.as_str().unwrap(), "{completed} {created}");
}

#[test]
#[ignore = "needs root; run `make e2e`"]
fn a_rollout_restart_finishes_and_stays() {
    let app = App::new("restart");
    app.declare(&[web(&json!({}))]);
    app.ready();
    let old = app.pods("web").remove(0);
    app.kubectl("rollout restart deployment/web");
    app.kubectl("rollout status deployment/web --timeout=90s");
    // A new revision has the Deployment checked again, after which nothing can still be undone.
    app.declare(&[web(&json!({}))]);
    app.ready();

    let deployment = app.api.object("Deployment/web");
    let annotations = &deployment["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string(), "{deployment}");
    assert_eq!(deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
    assert_ne!(name(&app.pods("web")[0]), name(&old));
}
