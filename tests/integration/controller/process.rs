//! The controller as a process: probes, metrics, logs, signals, leadership and outages.

use std::process::Command;

use crate::support::*;

const ELECTION: [&str; 4] = [
    "--enable-leader-election",
    "--leader-election-lease-duration=12s",
    "--leader-election-renew-deadline=10s",
    "--leader-election-retry-period=200ms",
];

#[test]
fn it_serves_probes_and_metrics_logs_as_flux_and_exits_cleanly() {
    let mut w = world();
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    assert_eq!(
        ["/healthz", "/readyz"].map(|path| w.controller.fetch("--health-addr", path)),
        ["ok", "ok"]
    );
    let labels = w.expand(r#"kind="CueInstance",name="app",namespace="$NS""#);
    assert_contains(
        &w.controller.metrics(),
        &[
            &format!("gotk_reconcile_duration_seconds_count{{{labels}}}"),
            &format!("gotk_reconcile_condition{{{labels},type=\"Ready\",status=\"True\"}} 1"),
            &format!("gotk_suspend_status{{{labels}}} 0"),
        ],
    );
    let line: Value = serde_json::from_str(&w.controller.await_log("a created")).unwrap();
    assert_eq!(
        [&line["level"], &line["controllerKind"], &line["name"], &line["namespace"]],
        ["info", "CueInstance", "app", &w.api.namespace]
    );
    line["ts"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    w.remove("app");
    until("its series to go", || !w.controller.metrics().contains("name=\"app\""));

    w.declare(&[&deployment("never", 1)]);
    w.instance("waiting", json!({"wait": true}));
    w.await_condition("waiting", "Ready", "Waiting");
    assert!(w.controller.terminate().success());
    assert_eq!(std::fs::read_dir(w.controller.scratch()).unwrap().count(), 0);
    assert!(w.controller.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    w.replica(&["--log-encoding=console"]).await_log("\tinfo\twatching\t");
}

#[test]
fn a_bad_start_gets_one_clear_line() {
    let fails = |command: &mut Command, cause: &str| {
        let output = command
            .env("KUBECONFIG", "/nonexistent")
            .env_remove("KUBERNETES_SERVICE_HOST")
            .output()
            .unwrap();
        assert!(!output.status.success());
        assert_contains(&String::from_utf8_lossy(&output.stderr), &[cause]);
    };
    fails(Command::new(CONTROLLER).env("PATH", ""), "cue is not on the PATH");
    fails(&mut Command::new(CONTROLLER), "set KUBECONFIG");
    fails(Command::new(CONTROLLER).arg("--concurrent=0"), "--concurrent");
}

#[test]
fn a_recreated_instance_starts_anew() {
    let w = world();
    w.declare(&[&config_map("a", "1")]);
    for _ in 0..3 {
        w.instance("app", json!({}));
        w.ready("app");
        assert_eq!(live_value(&w.api, "a"), "1");
        w.remove("app");
    }
}

#[test]
fn a_request_that_hangs_ends_at_the_timeout_and_others_go_on() {
    let w = world();
    w.proxy.spoil(|request| {
        (request.method == "PATCH" && request.path.contains("/configmaps/stuck"))
            .then_some(Fault::Hang)
    });
    w.publish(&[
        ("stuck/a.yaml", &config_map("stuck", "1")),
        ("app/a.yaml", &config_map("a", "1")),
    ]);
    w.instance("stuck", json!({"path": "stuck", "timeout": "2s"}));
    w.instance("app", json!({"path": "app"}));
    w.ready("app");
    w.failed("stuck", "ReconciliationFailed", "did not answer within the timeout of 2s");
    w.proxy.heal();
    w.ready("stuck");
}

#[test]
fn it_outlasts_missing_crds_a_dead_api_and_a_restart_of_the_server() {
    let plane = Plane::start();
    let w = World::start(&plane, Launch::new(CONTROLLER));
    w.controller.await_log("apply its CRD");
    w.api.define(&kit::crds::ours());
    w.api.apply(&object("apiregistration.k8s.io/v1", "APIService", "v1.dead.example", "spec: {group: dead.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: none, namespace: $NS}}"));
    w.instance("app", json!({}));
    w.failed("app", "ArtifactFailed", "does not serve GitRepository");
    w.api.define(&kit::crds::of_sources());
    w.declare(&[&config_map("a", "1"), &config_map("b", "1")]);
    w.ready("app");

    w.proxy.spoil(|_| Some(Fault::Refuse(503)));
    plane.stop_server();
    plane.start_server();
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    w.api.delete("ConfigMap/b");
    w.proxy.heal();
    await_value(&w.api, "a", "1");
    await_value(&w.api, "b", "1");
    w.declare(&[&config_map("a", "2")]);
    w.ready("app");
    w.reconcile("app");
}

#[test]
fn a_standby_takes_over_after_sigterm_and_after_sigkill() {
    let mut w = world_with(&ELECTION);
    w.controller.await_log("acquired the lease");
    let mut second = w.replica(&[]);
    second.await_log("waiting for the lease");
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    assert!(!second.log().contains("acquired"));
    assert_eq!(second.fetch("--health-addr", "/readyz"), "ok");
    let [lease] = &w.api.names("Lease")[..] else { panic!("one lease is expected") };
    assert_eq!(lease.len(), 39);
    assert_eq!(&lease[..31], "cue-controller-leader-election-");

    let holder =
        |w: &World| w.api.object(&format!("Lease/{lease}"))["spec"]["holderIdentity"].take();
    let first = holder(&w);
    assert!(w.controller.terminate().success());
    assert_ne!(holder(&w), first, "the lease was left to expire");
    w.declare(&[&config_map("a", "2")]);
    w.ready("app");
    w.restart();
    w.controller.await_log("waiting for the lease");
    second.kill();
    w.declare(&[&config_map("a", "3")]);
    w.ready("app");
    assert_eq!(w.api.object(&format!("Lease/{lease}"))["spec"]["leaseTransitions"], 2);
}

#[test]
fn a_leader_that_cannot_renew_exits() {
    let mut w = world_with(&ELECTION);
    w.controller.await_log("acquired the lease");
    w.proxy.spoil(|request| request.path.contains("/leases/").then_some(Fault::Hang));
    assert_eq!(w.controller.await_exit().code(), Some(1));
    w.controller.await_log("was not renewed in time");
}

#[test]
fn one_namespace_can_be_served_with_rights_in_it_alone() {
    let mut w = world();
    w.controller.kill();
    w.api.apply(&object("v1", "ServiceAccount", "controller", "{}"));
    w.api.apply(&object("rbac.authorization.k8s.io/v1", "RoleBinding", "controller", "{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: controller, namespace: $NS}]}"));
    let token = kit::run(
        w.plane.kubectl().args(["create", "token", "controller", "-n", &w.api.namespace]),
        "",
    );
    let mut command = Command::new(CONTROLLER);
    w.controller = kit::Controller::start(
        command
            .args(["--watch-all-namespaces=false", "--no-cluster-policies"])
            .env("RUNTIME_NAMESPACE", &w.api.namespace),
        &w.plane.kubeconfig(token.trim()),
    );
    w.instance("app", json!({}));
    for name in ["a", "b"] {
        w.declare(&[&config_map(name, "1")]);
        w.ready("app");
    }
    w.api.patch("ConfigMap/b", json!({"data": {"k": "edited"}}));
    await_value(&w.api, "b", "1");
    assert_eq!(w.api.names("ConfigMap"), ["b"]);
}
