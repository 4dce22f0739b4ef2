//! `spec.dependsOn`.

use crate::support::*;

#[test]
fn a_dependant_follows_its_dependency_revision_by_revision() {
    let w = world();
    let publish = |replicas, value| {
        w.publish(&[
            ("db/a.yaml", &deployment("db", replicas)),
            ("app/a.yaml", &config_map("a", value)),
        ]);
    };
    publish(1, "1");
    w.instance("app", json!({"path": "app", "dependsOn": [{"name": "db"}]}));
    w.failed("app", "DependencyNotReady", "CueInstance/$NS/db is not ready: it does not exist");
    w.instance("db", json!({"path": "db", "wait": true}));
    roll_out(&w.api, "db", 1);
    w.ready("app");
    publish(2, "2");
    w.await_instance("app", |it| {
        it["status"]["lastBuiltRevision"] == w.revision()
            && condition(it, "Ready")["reason"] == "DependencyNotReady"
    });
    assert_eq!(live_value(&w.api, "a"), "1");
    roll_out(&w.api, "db", 2);
    w.ready("app");
    assert!(w.notifications().iter().all(|event| event["severity"] == "info"));
}

#[test]
fn any_kind_can_be_a_dependency() {
    let w = world();
    w.declare(&[&config_map("a", "1")]);
    w.api.apply(&deployment("db", 1));
    w.api.apply(&object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "base",
        "spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: source}}",
    ));
    w.api.apply(&config_map("flag", "off"));
    w.instance("app", json!({"dependsOn": [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": "db"},
        {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "name": "base"},
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "flag", "readyExpr": "dep.data.k == self.metadata.name"},
    ]}));
    w.failed("app", "DependencyNotReady", "0 of 1 replicas created");
    roll_out(&w.api, "db", 1);
    w.failed(
        "app",
        "DependencyNotReady",
        "Kustomization/$NS/base is not ready: it has no Ready condition",
    );
    let ready = json!([{"type": "Ready", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
    w.api.set_status("Kustomization/base", json!({"conditions": ready}));
    w.failed("app", "DependencyNotReady", "has not seen the latest generation");
    w.api.set_status("Kustomization/base", json!({"observedGeneration": 1}));
    w.failed("app", "DependencyNotReady", "readyExpr is false");
    w.api.apply(&config_map("flag", "app"));
    w.ready("app");
}

#[test]
fn a_cycle_is_reported_by_name() {
    let w = world();
    w.declare(&[&config_map("a", "1")]);
    for (name, next) in [("a", "b"), ("b", "c"), ("c", "a")] {
        w.instance(name, json!({"dependsOn": [{"name": next}]}));
    }
    w.failed("c", "DependencyNotReady", "dependency cycle: $NS/c -> $NS/a -> $NS/b -> $NS/c");
    w.instance("b", json!({}));
    w.ready("c");
}
