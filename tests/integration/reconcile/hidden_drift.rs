//! Differences that `managedFields` does not show, or that no watch does.

use base64::{Engine, prelude::*};

use crate::support::*;

const ANNOTATION: &str = "/metadata/annotations";

fn json_patch(w: &World, manager: &str, object: &str, operations: &Value) {
    let path = format!("{}?fieldManager={manager}", w.api.path(object));
    w.api.send("PATCH", &path, "json-patch+json", &operations.to_string()).unwrap();
}

fn swap_first_two(w: &World, object: &str, list: &str) {
    let swap = json!([{"op": "move", "from": format!("{list}/1"), "path": format!("{list}/0")}]);
    json_patch(w, "kubectl-edit", object, &swap);
}

/// Spoils the next write to the object, and no other request.
fn spoil_next_write(w: &World, object: &str, fault: Fault) {
    let path = format!("{}?", w.api.path(object));
    let mut fault = Some(fault);
    w.proxy.spoil(move |request| {
        fault.take_if(|_| request.is_write() && request.path.starts_with(&path))
    });
}

#[test]
fn a_reordered_list_is_put_back_at_once() {
    let init =
        "spec: {template: {spec: {initContainers: [{name: a, image: i}, {name: b, image: i}]}}}";
    let ports = "spec: {ports: [{name: a, port: 80}, {name: b, port: 81}]}";
    let w = world_running(&[&merged(&deployment("web", 1), init), &merged(&service("s"), ports)]);
    for (object, list) in
        [("Deployment/web", "/spec/template/spec/initContainers"), ("Service/s", "/spec/ports")]
    {
        swap_first_two(&w, object, list);
        w.api.await_object(object, |live| live.pointer(list).unwrap()[0]["name"] == "a");
    }
}

#[test]
fn string_data_of_another_manager_is_undone_at_once() {
    let w = world_running(&[&secret("s", &json!({"k": "ours"}))]);
    w.api.apply(&secret("s", &json!({"k": "theirs"})));
    w.await_event("app", "DriftCorrected", "Secret/$NS/s: data.k");
    assert_eq!(w.api.object("Secret/s")["data"]["k"], "b3Vycw==");
}

#[test]
fn an_apply_of_ours_that_lands_late_is_undone() {
    let versions = |n: u32| {
        let note = format!("metadata: {{annotations: {{n: '{n}'}}}}");
        [
            ("ConfigMap/a", "/data/k", config_map("a", &n.to_string())),
            ("Deployment/web", "/spec/replicas", deployment("web", n)),
            (
                "Service/s",
                "/spec/selector",
                merged(&service("s"), &format!("spec: {{selector: {{n: '{n}'}}}}")),
            ),
            ("Job/j", ANNOTATION, merged(&job("j", "i"), &note)),
        ]
    };
    let w = world();
    w.instance("app", json!({}));
    for (row, (object, field, first)) in versions(1).into_iter().enumerate() {
        w.declare(&[&first]);
        w.ready("app");
        let gate = Gate::default();
        spoil_next_write(&w, object, Fault::Late(gate.clone()));
        w.declare(&[&versions(2)[row].2]);
        w.ready("app");
        w.declare(&[&versions(3)[row].2]);
        w.ready("app");
        let wanted = w.api.object(object).pointer(field).cloned();
        gate.open();
        let (kind, name) = object.split_once('/').unwrap();
        w.await_event("app", "DriftCorrected", &format!("{kind}/$NS/{name}"));
        assert_eq!(w.api.object(object).pointer(field).cloned(), wanted);
    }
}

#[test]
fn a_late_apply_does_not_bring_back_a_pruned_object() {
    let w = world_running(&[&config_map("a", "1"), &config_map("b", "1")]);
    let gate = Gate::default();
    spoil_next_write(&w, "ConfigMap/a", Fault::Late(gate.clone()));
    w.declare(&[&config_map("a", "2"), &config_map("b", "1")]);
    w.ready("app");
    w.declare(&[&config_map("b", "1")]);
    w.settled("app");
    gate.open();
    assert_eq!(w.api.names("ConfigMap"), ["b"]);
}

#[test]
fn what_kubectl_adds_just_before_our_apply_is_removed() {
    let w = world_running(&[&config_map("a", "1"), &deployment("web", 1)]);
    for (object, manifests) in [
        ("ConfigMap/a", [config_map("a", "2"), deployment("web", 1)]),
        ("Deployment/web", [config_map("a", "2"), deployment("web", 2)]),
    ] {
        let gate = Gate::default();
        spoil_next_write(&w, object, Fault::Hold(gate.clone()));
        w.declare(&[&manifests[0], &manifests[1]]);
        gate.await_request();
        w.api.patch_as(
            "kubectl-label",
            object,
            "",
            json!({"metadata": {"labels": {"extra": "x"}}}),
        );
        gate.open();
        w.api.await_object(object, |live| live["metadata"]["labels"]["extra"].is_null());
    }
}

#[test]
fn whatever_else_was_touched_is_checked_by_the_next_interval() {
    let w = world();
    w.declare(&[&merged(
        &deployment("web", 1),
        "metadata: {finalizers: [a.example/a, b.example/b]}",
    )]);
    w.instance("app", json!({"interval": "1s"}));
    w.ready("app");
    swap_first_two(&w, "Deployment/web", "/metadata/finalizers");
    w.await_event("app", "DriftCorrected", "Deployment/$NS/web: metadata.finalizers");
}

#[test]
fn what_a_removed_webhook_had_rewritten_is_put_right_by_the_audit() {
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    let w = world_with(&["--audit-interval=1s"]);
    let port = kit::free_port();
    let rewrite = json!([{"op": "replace", "path": IMAGE, "value": "mirror/app:1"}]);
    let _server = kit::Webhook::mutating(w.plane, port, &rewrite);
    let hooks = json!({"webhooks": [{
        "name": "mirror.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(&w.plane.certificate)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
    }]});
    let kind = "MutatingWebhookConfiguration";
    w.api.apply(&object("admissionregistration.k8s.io/v1", kind, "$NS", &hooks.to_string()));
    let has_image = |live: &Value, image: &str| live.pointer(IMAGE).unwrap() == image;
    until("the webhook to be called", || {
        has_image(
            &w.api.try_apply(&kit::documents(&deployment("probe", 1))[0]).unwrap(),
            "mirror/app:1",
        )
    });
    w.api.apply(&config_map("gate", "1"));
    w.declare(&[&deployment("web", 1)]);
    w.instance(
        "app",
        json!({"dependsOn": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gate"}]}),
    );
    w.ready("app");
    // An audit that finds nothing writes nothing, builds nothing and asks no dependency.
    w.api.delete("ConfigMap/gate");
    let before = w.api.object("CueInstance/app");
    let reconciles = w.controller.reconciles("app");
    until("two audits", || w.controller.reconciles("app") >= reconciles + 2);
    assert_eq!(w.api.object("CueInstance/app"), before);
    assert_eq!(w.controller.builds(), 1);
    assert!(has_image(&w.api.object("Deployment/web"), "mirror/app:1"));

    w.api.delete(&w.expand("MutatingWebhookConfiguration/$NS"));
    w.api.await_object("Deployment/web", |live| has_image(live, "app:1"));
}

#[test]
fn an_object_whose_versions_are_not_numbers_is_watched_and_checked_at_each_interval() {
    let w = world();
    install_crd(&w, &widget_crd(&["v1"]));
    w.proxy.spoil(|request| request.path.contains("/widgets").then_some(Fault::OpaqueVersions));
    w.declare(&[&widget("v1", "w")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.api.delete("Widget/w");
    w.await_event("app", "DriftCorrected", "Widget/$NS/w: deleted");
    w.api.patch("Widget/w", json!({"spec": {"size": 2}}));
    w.await_event("app", "DriftCorrected", "Widget/$NS/w: spec.size");

    w.instance("app", json!({"interval": "1s"}));
    w.ready("app");
    w.proxy.take();
    until("a check that no change has caused", || !requests_for(&w, &["widgets"]).is_empty());
}

#[test]
fn a_finalizer_that_kubectl_replace_drops_is_put_back() {
    let w = world_running(&[&config_map("a", "1")]);
    let mut kubectl = w.plane.kubectl();
    kubectl.args(["replace", "-n", &w.api.namespace, "-f", "-"]);
    kit::run(&mut kubectl, &w.manifest("app", &json!({})).to_string());
    w.api.await_object("CueInstance/app", |it| it["metadata"]["finalizers"].is_array());
    w.remove("app");
    assert!(w.api.get("ConfigMap/a").is_none());
}

#[test]
fn after_a_restore_of_etcd_the_restored_source_is_followed_and_nothing_is_pruned_for_the_lost_one()
{
    let plane = Plane::start().with_crds();
    let w = World::start(&plane, Launch::new(CONTROLLER));
    w.declare(&[&config_map("a", "1"), &config_map("old", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    let uid = w.api.uid("ConfigMap/old");
    // The snapshot has drift in it, which no event will tell of.
    w.controller.freeze();
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    plane.save_snapshot();
    w.controller.thaw();
    // The lost versions must be higher than any that the rest of the test reaches.
    for count in 0..200 {
        w.api.apply(&config_map("noise", &count.to_string()));
    }
    w.declare(&[&config_map("a", "lost"), &config_map("new", "1")]);
    w.instance("app", json!({"timeout": "2m"}));
    w.settled("app");

    plane.restore_snapshot();
    await_value(&w.api, "a", "1");
    w.declare(&[&config_map("a", "2"), &config_map("old", "1")]);
    w.settled("app");
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    await_value(&w.api, "a", "2");
    assert_eq!(w.api.names("ConfigMap"), ["a", "old"]);
    assert_eq!(w.api.uid("ConfigMap/old"), uid);
}

#[test]
fn an_object_that_a_restore_of_etcd_has_taken_with_its_entry_is_not_made_anew() {
    let plane = Plane::start().with_crds();
    let w = World::start(&plane, Launch::new(CONTROLLER));
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    plane.save_snapshot();
    w.declare(&[&config_map("a", "1"), &config_map("lost", "1")]);
    w.ready("app");
    // Only the watch of the objects comes back at first.
    w.proxy.spoil(|request| {
        let is_list =
            ["cueinstances?", "gitrepositories?"].iter().any(|it| request.path.contains(it));
        is_list.then_some(Fault::Refuse(503))
    });
    plane.restore_snapshot();
    w.controller.await_log("a resourceVersion has gone back");
    w.proxy.heal();
    w.reconcile("app");
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}
