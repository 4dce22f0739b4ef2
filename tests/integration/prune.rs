//! What is deleted when it leaves the source, and what never is.

use crate::fixtures::*;

#[test]
fn an_empty_build_prunes_only_when_that_is_allowed() {
    let w = world();
    let publish = |enabled: bool| {
        w.publish(&[(
            "app/a.cue",
            &format!("package app\nout: [if {enabled} {{{}}}]", map("a", "1")),
        )]);
    };
    publish(true);
    w.instance("app", json!({"path": "app", "expressions": ["out"]}));
    w.ready("app");
    publish(false);
    w.failed("app", "BuildFailed", "allowEmpty");
    w.publish(&[("README", "")]);
    w.instance("app", json!({"path": "app", "expressions": ["out"], "allowEmpty": true}));
    w.failed("app", "ArtifactFailed", "is not a directory");
    assert_eq!(w.names("ConfigMap"), ["a"]);
    publish(false);
    w.ready("app");
    assert!(w.names("ConfigMap").is_empty() && w.inventory("app").is_empty());
}

#[test]
fn a_new_version_or_group_of_one_object_prunes_nothing() {
    let w = world();
    let scaler = |version| {
        object(
            version,
            "HorizontalPodAutoscaler",
            "h",
            "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
        )
    };
    let about = "{apiVersion: v1, kind: Pod, name: p, namespace: $NS}";
    w.declare(&[
        &scaler("autoscaling/v1"),
        &object("v1", "Event", "e", &format!("involvedObject: {about}")),
    ]);
    w.instance("app", json!({}));
    w.ready("app");
    let uids = || ["HorizontalPodAutoscaler/h", "Event/e"].map(|name| w.uid(name));
    let before = uids();
    w.declare(&[
        &scaler("autoscaling/v2"),
        &object("events.k8s.io/v1", "Event", "e", &format!("regarding: {about}")),
    ]);
    w.ready("app");
    assert_eq!(uids(), before);
    assert_eq!(
        w.inventory("app"),
        ["h_autoscaling_HorizontalPodAutoscaler", "e_events.k8s.io_Event"]
    );
}

#[test]
fn deletion_needs_both_the_inventory_and_the_labels() {
    let mut w = world();
    w.apply(&with(
        &map("child", "1"),
        "metadata: {labels: {cue.contrib.flux.io/name: app, cue.contrib.flux.io/namespace: $NS}}",
    ));
    w.declare(&[
        &map("a", "1"),
        &map("disowned", "1"),
        &marked(&map("guarded", "1"), "prune", "disabled"),
    ]);
    w.instance("app", json!({}));
    w.ready("app");
    w.controller.kill();
    w.patch("ConfigMap/disowned", json!({"metadata": {"labels": null}}));
    w.declare(&[&map("a", "1")]);
    w.restart();
    w.ready("app");
    assert_eq!(w.inventory("app"), ["a__ConfigMap"]);
    w.remove("app");
    assert_eq!(w.names("ConfigMap"), ["child", "disowned", "guarded"]);
}

#[test]
fn without_prune_stale_objects_are_forgotten() {
    let w = world();
    w.instance("app", json!({"prune": false}));
    for name in ["a", "b"] {
        w.declare(&[&map(name, "1")]);
        w.ready("app");
    }
    assert_eq!(
        (w.names("ConfigMap").len(), w.inventory("app")),
        (2, vec!["b__ConfigMap".to_owned()])
    );
}

#[test]
fn a_refused_delete_is_remembered_and_retried() {
    let w = world();
    w.declare(&[&map("a", "1"), &map("b", "1"), &map("c", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.forbid("DELETE", "b");
    w.declare(&[&map("a", "1")]);
    w.failed("app", "PruneFailed", "not today");
    assert_eq!(w.inventory("app"), ["a__ConfigMap", "b__ConfigMap stale"]);
    w.allow();
    w.ready("app");
    assert_eq!(w.names("ConfigMap"), ["a"]);
}

#[test]
fn what_a_failed_or_killed_apply_created_is_pruned() {
    let mut w = world();
    w.declare(&[&map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.declare(&[&namespace("$NS-new"), &with(&service("bad"), "spec: {ports: null}")]);
    w.failed("app", "ReconciliationFailed", "Service/$NS/bad");
    assert_eq!(w.names("ConfigMap"), ["a"]);
    w.object(&w.expand("Namespace/$NS-new"));

    w.proxy.spoil(|request| {
        (request.is_write() && request.path.contains("/services/")).then_some(Fault::Hang)
    });
    w.declare(&[&map("b", "1"), &service("s")]);
    await_value(&w, "b", "1");
    w.controller.kill();
    w.proxy.heal();
    w.declare(&[&map("a", "1")]);
    w.restart();
    w.settled("app");
    assert!(w.get(&w.expand("Namespace/$NS-new")).is_none());
    assert_eq!(
        (w.names("ConfigMap"), w.inventory("app")),
        (vec!["a".to_owned()], vec!["a__ConfigMap".to_owned()])
    );
}

#[test]
fn a_version_that_is_no_longer_served_is_pruned_through_another() {
    let w = world();
    define(&w, &widgets(&["v1alpha1", "v1"]));
    w.declare(&[&widget("v1alpha1", "w"), &map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.instance("app", json!({"suspend": true}));
    w.reconcile("app");
    define(&w, &widgets(&["v1"]));
    until("the old version to go", || w.get(&widget_at(&w, "v1alpha1", "w")).is_none());
    w.declare(&[&map("a", "1")]);

    let group = w.expand("/apis/$NS.example");
    w.proxy.spoil(move |request| (request.path == group).then_some(Fault::Refuse(503)));
    w.instance("app", json!({}));
    w.failed("app", "PruneFailed", "Widget/$NS/w");
    w.proxy.heal();
    w.ready("app");
    assert!(w.get(&widget_at(&w, "v1", "w")).is_none());
}

#[test]
fn an_object_whose_crd_is_gone_counts_as_gone() {
    let w = world();
    define(&w, &widgets(&["v1"]));
    w.declare(&[&widget("v1", "w"), &map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    let crd = w.expand("CustomResourceDefinition/widgets.$NS.example");
    w.delete(&crd);
    w.await_gone(&crd);
    w.declare(&[&map("a", "1")]);
    w.ready("app");
    assert_eq!(w.inventory("app"), ["a__ConfigMap"]);
}

#[test]
fn a_namespace_or_crd_stays_while_something_listed_is_in_it() {
    let w = world();
    let inside = |manifest: &str, name: &str| {
        with(manifest, &format!("metadata: {{namespace: $NS-{name}}}"))
    };
    let publish = |platform: &[String], app: &[String]| {
        w.publish(&[
            ("platform/a.yaml", &platform.join("\n---\n")),
            ("app/a.yaml", &app.join("\n---\n")),
        ]);
    };
    let guarded = inside(&marked(&map("kept", "1"), "prune", "disabled"), "guarded");
    let app =
        [inside(&map("a", "1"), "shared"), with(&widget("v1", "w"), "metadata: {namespace: $NS}")];
    publish(&[namespace("$NS-shared"), namespace("$NS-guarded"), guarded, widgets(&["v1"])], &app);
    for name in ["platform", "app"] {
        w.instance(name, json!({"path": name, "targetNamespace": null, "allowEmpty": true}));
        w.ready(name);
    }
    publish(&[], &app);
    let pending = w.says(
        "platform",
        "PrunePending",
        "CueInstance $NS/app still lists ConfigMap/$NS-shared/a",
    );
    assert_eq!(condition(&pending, "Ready")["status"], "True");
    w.object(&widget_at(&w, "v1", "w"));
    publish(&[], &[]);
    w.settled("platform");
    assert!(
        w.get(&w.expand("Namespace/$NS-shared")).is_none()
            && w.get(&w.expand("CustomResourceDefinition/widgets.$NS.example")).is_none()
    );
    assert!(!is_terminating(&w.object(&w.expand("Namespace/$NS-guarded"))));
}

#[test]
fn a_late_watch_does_not_make_a_run_forget_its_inventory() {
    let mut w = world();
    w.proxy.spoil(|request| {
        (request.is_watch() && request.path.contains("/cueinstances"))
            .then_some(Fault::Delay(std::time::Duration::from_millis(300)))
    });
    w.declare(&[&map("a", "1")]);
    w.instance("app", json!({}));
    w.restart();
    w.ready("app");
    w.declare(&[&map("a", "1"), &map("b", "1")]);
    await_value(&w, "b", "1");
    w.declare(&[&map("a", "1")]);
    w.ready("app");
    assert_eq!(w.names("ConfigMap"), ["a"]);
}
