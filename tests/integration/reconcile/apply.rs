//! Server-side apply: order, normalisation, field ownership and force.

use base64::{Engine, prelude::*};

use crate::support::*;

#[test]
fn definitions_go_first_whatever_the_order_in_the_source() {
    let w = world();
    let inner = |manifest: &str| merged(manifest, "metadata: {namespace: $NS-inner}");
    let pod = object(
        "v1",
        "Pod",
        "p",
        "spec: {serviceAccountName: runner, containers: [{name: a, image: a}]}",
    );
    w.declare(&[
        &inner(&pod),
        &inner(&widget("v1", "w")),
        &inner(&object("v1", "ServiceAccount", "runner", "{}")),
        &widget_crd(&["v1"]),
        &namespace("$NS-inner"),
    ]);
    w.instance("app", json!({"targetNamespace": null}));
    w.ready("app");
    assert!(w.api.within(&w.expand("$NS-inner")).get(&widget_at(&w, "v1", "w")).is_some());
    assert!(
        w.notifications().iter().all(|event| event["severity"] == "info"),
        "it took more than one pass"
    );
}

#[test]
fn a_kind_that_is_installed_later_is_found() {
    let w = world();
    w.declare(&[&widget("v1", "w"), &config_map("a", "1")]);
    w.instance("app", json!({}));
    w.failed("app", "ReconciliationFailed", "install its CustomResourceDefinition first");
    assert!(w.api.names("ConfigMap").is_empty());
    install_crd(&w, &widget_crd(&["v1"]));
    w.ready("app");
}

#[test]
fn a_failed_stage_names_every_refused_object_and_writes_none() {
    let w = world();
    w.declare(&[
        &config_map("a", "1"),
        &merged(&service("one"), "spec: {ports: null}"),
        &merged(&config_map("two", "1"), "dtaa: {}"),
    ]);
    w.instance("app", json!({}));
    let message =
        w.failed("app", "ReconciliationFailed", "Service/$NS/one dry-run failed (Invalid)");
    assert_contains(&message, &["/two dry-run failed", ".dtaa"]);
    assert!(w.api.names("ConfigMap").is_empty());
    assert!(w.inventory("app").is_empty());
}

#[test]
fn defaults_and_nulls_are_not_drift() {
    let w = world();
    let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, annotations: null, creationTimestamp: null}, status: {}, spec: {
        selector: {matchLabels: {app: db}}, serviceName: db,
        template: {metadata: {labels: {app: db}, creationTimestamp: null}, spec: {containers: [{name: a, image: a, ports: [{containerPort: 1}], resources: {limits: {cpu: 0.5}}}]}},
        volumeClaimTemplates: [{metadata: {name: d, creationTimestamp: null}, status: {}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: '$NS:all'}, rules: [],
        aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}}";
    w.declare(&[set, role, &service("db"), &secret("db", &json!({"a": "b"})), &job("once", "a")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.api.await_object(&w.expand("ClusterRole/$NS:all"), |role| role["rules"].is_array());
    w.proxy.take();
    (0..5).for_each(|_| drop(w.reconcile("app")));
    let requests =
        requests_for(&w, &["statefulsets", "clusterroles", "services", "secrets", "jobs"]);
    assert!(requests.len() >= 50, "{requests:#?}");
    assert!(!requests.iter().any(kit::Request::is_write), "{requests:#?}");
    assert_eq!(w.events("app", "Progressing").len(), 1);
}

#[test]
fn a_key_removed_from_string_data_is_gone() {
    let w = world();
    w.declare(&[&secret("s", &json!({"old": "1", "keep": "2"}))]);
    w.instance("app", json!({}));
    w.ready("app");
    w.declare(&[&secret("s", &json!({"keep": "2"}))]);
    w.ready("app");
    assert_eq!(w.api.object("Secret/s")["data"], json!({"keep": BASE64_STANDARD.encode("2")}));
}

#[test]
fn yaml_and_cue_values_arrive_as_kubectl_would_send_them() {
    let w = world();
    let yaml = "\u{feff}# comment\r\n--- # note\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: file}\r\nimmutable: yes\r\ndata:\r\n  quoted: \"no\"\r\n  block: |\r\n    a\r\n    ---\r\n    b\r\n---\r\n";
    let volumes = ["0400", "0o400", "256"]
        .map(|mode| format!("{{name: v{mode}, secret: {{secretName: s, defaultMode: {mode}}}}}"))
        .join(", ");
    let pods = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: j}}\nspec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: a}}], volumes: [{volumes}]}}}}}}"
    );
    let cue = r#"package app
        out: {apiVersion: "v1", kind: "ConfigMap", metadata: name: "cue", data: {a: "yes", b: "0123", c: "1e3", d: string @tag(d)}}
        #P: {immutable?: true, ...}"#;
    w.publish(&[("a.YAML", yaml), ("b.yml", &pods), ("c.cue", cue)]);
    w.instance("app", json!({"expressions": ["out"], "tags": [{"name": "d", "value": "on"}], "validate": {"schema": "#P", "mode": "Fail"}}));
    w.ready("app");
    let file = w.api.object("ConfigMap/file");
    assert_eq!(file["immutable"], true);
    assert_eq!(file["data"], json!({"quoted": "no", "block": "a\n---\nb\n"}));
    assert_eq!(
        w.api.object("ConfigMap/cue")["data"],
        json!({"a": "yes", "b": "0123", "c": "1e3", "d": "on"})
    );
    let job = w.api.object("Job/j");
    assert!(
        (0..3).all(
            |index| job["spec"]["template"]["spec"]["volumes"][index]["secret"]["defaultMode"]
                == 256
        )
    );
    w.await_event("app", "Progressing", "Also applying a.YAML, b.yml");
}

#[test]
fn an_autoscaler_keeps_the_replicas_it_is_given() {
    let w = world();
    let ignore = json!({"ignore": [{"paths": ["/spec/replicas", "/no/such"], "target": {"kind": "Deploy.*", "name": "ignored|alone", "labelSelector": "!x"}}]});
    let declare = |image: &str| {
        let all = [
            merged(&deployment("omitted", 3), "spec: {replicas: null}"),
            deployment("ignored", 3),
            deployment("alone", 3),
            deployment("enforced", 3),
        ];
        w.declare(&[&all.join("\n---\n").replace("app:1", image)]);
    };
    declare("app:1");
    w.instance("app", json!({}));
    w.ready("app");
    w.instance("app", ignore);
    w.ready("app");
    for name in ["omitted", "ignored", "enforced"] {
        w.api.patch_as(
            "autoscaler",
            &format!("Deployment/{name}"),
            "/scale",
            json!({"spec": {"replicas": 7}}),
        );
    }
    w.api.await_object("Deployment/enforced", |it| it["spec"]["replicas"] == 3);
    declare("app:2");
    w.ready("app");
    for (name, replicas) in [("omitted", 7), ("ignored", 7), ("alone", 3), ("enforced", 3)] {
        let spec = w.api.object(&format!("Deployment/{name}"))["spec"].take();
        assert_eq!(spec["replicas"], replicas, "{name}");
        assert_eq!(spec["template"]["spec"]["containers"][0]["image"], "app:2", "{name}");
    }
    // A sole owner must not reset the field by leaving it out, nor set it to the new value.
    w.declare(&[&deployment("alone", 5).replace("app:1", "app:3")]);
    w.ready("app");
    assert_eq!(w.api.object("Deployment/alone")["spec"]["replicas"], 3);
}

#[test]
fn an_ignored_field_stays_with_its_container_when_the_list_changes() {
    let w = world();
    let containers = |list: &str| {
        merged(
            &deployment("web", 1),
            &format!("spec: {{template: {{spec: {{containers: [{list}]}}}}}}"),
        )
    };
    let images = || {
        let live = w.api.object("Deployment/web")["spec"]["template"]["spec"]["containers"].take();
        [0, 1].map(|index| live[index]["image"].as_str().unwrap().to_owned())
    };
    w.declare(&[&containers("{name: app, image: app1}")]);
    w.instance("app", json!({"ignore": [{"paths": ["/spec/template/spec/containers/0/image", "/spec/template/spec/containers/1/image"]}]}));
    w.ready("app");
    kit::run(
        w.plane.kubectl().args(["set", "image", "deploy/web", "app=app2", "-n", &w.api.namespace]),
        "",
    );
    w.reconcile("app");
    w.declare(&[&containers("{name: side, image: side1}, {name: app, image: app1}")]);
    w.ready("app");
    assert_eq!(images(), ["side1", "app2"]);
}

#[test]
fn only_the_fields_of_named_managers_are_taken_over() {
    let w = world_with(&["--override-manager=helm"]);
    let claim = object(
        "v1",
        "PersistentVolumeClaim",
        "data",
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    );
    let adopted = merged(&config_map("adopted", "old"), "data: {extra: x}");
    kit::run(w.plane.kubectl().args(["apply", "-n", &w.api.namespace, "-f", "-"]), &adopted);
    w.declare(&[
        &config_map("adopted", "1"),
        &config_map("a", "1"),
        &annotated(&config_map("merged", "1"), "ssa", "merge"),
        &claim,
    ]);
    w.instance("app", json!({}));
    w.ready("app");
    let adopted = w.api.object("ConfigMap/adopted");
    assert_eq!(adopted["data"], json!({"k": "1"}));
    assert_eq!(adopted["metadata"]["annotations"], Value::Null);
    w.api.patch_as(
        "binder",
        "PersistentVolumeClaim/data",
        "",
        json!({"spec": {"volumeName": "v"}}),
    );
    for (manager, key) in [("operator", "theirs"), ("kubectl-edit", "edited"), ("helm", "charted")]
    {
        for name in ["ConfigMap/a", "ConfigMap/merged"] {
            w.api.patch_as(manager, name, "", json!({"data": {key: "x"}}));
        }
    }
    w.api.patch_as(
        "kubectl-annotate",
        "ConfigMap/a",
        "",
        json!({"metadata": {"annotations": {"cue.contrib.flux.io/prune": "disabled"}}}),
    );
    w.reconcile("app");
    let a =
        w.api.await_object("ConfigMap/a", |map| map["data"] == json!({"k": "1", "theirs": "x"}));
    assert_eq!(
        a["metadata"]["annotations"]["cue.contrib.flux.io/prune"], "disabled",
        "a guard set by hand must stay"
    );
    assert_eq!(w.api.object("ConfigMap/merged")["data"].as_object().unwrap().len(), 4);
    assert_eq!(w.api.object("PersistentVolumeClaim/data")["spec"]["volumeName"], "v");
}

#[test]
fn an_upgraded_crd_does_not_break_apply() {
    let w = world();
    let crd = |versions: &[&str]| {
        let mut crd: Value = serde_json::from_str(&widget_crd(versions)).unwrap();
        for version in crd["spec"]["versions"].as_array_mut().unwrap() {
            let mut fields = json!({"size": {"type": "integer"}});
            if version["name"] == "v1" {
                fields["mode"] = json!({"type": "string", "default": "fast"});
            }
            version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        }
        crd.to_string()
    };
    w.declare(&[&crd(&["v1beta1"]), &widget("v1beta1", "w")]);
    w.instance("app", json!({}));
    w.ready("app");
    let uid = w.api.uid(&widget_at(&w, "v1beta1", "w"));
    w.declare(&[&crd(&["v1beta1", "v1"]), &widget("v1beta1", "w")]);
    w.ready("app");
    // The server refuses this while our managedFields are at a version that lacks the field.
    w.declare(&[
        &crd(&["v1beta1", "v1"]),
        &merged(&widget("v1", "w"), "spec: {size: 2, mode: slow}"),
    ]);
    w.ready("app");
    let live = w.api.object(&widget_at(&w, "v1", "w"));
    assert_eq!(live["metadata"]["uid"], uid);
    assert_eq!(live["spec"], json!({"size": 2, "mode": "slow"}));
}

#[test]
fn force_recreates_only_for_an_immutable_field_and_a_valid_replacement() {
    let w = world();
    let claim = |size: &str| {
        object(
            "v1",
            "PersistentVolumeClaim",
            "data",
            &format!(
                "spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}"
            ),
        )
    };
    let good = [service("s"), job("j", "app:1"), claim("2Gi"), config_map("m", "1")];
    let declare = |index: usize, manifest: String| {
        let mut all = good.clone();
        all[index] = manifest;
        w.declare(&all.each_ref().map(String::as_str));
    };
    declare(0, service("s"));
    w.instance("app", json!({}));
    w.ready("app");
    let uids = || {
        ["Service/s", "Job/j", "PersistentVolumeClaim/data", "ConfigMap/m"]
            .map(|name| w.api.uid(name))
    };
    let before = uids();
    declare(1, job("j", "app:2"));
    w.failed("app", "ReconciliationFailed", "field is immutable");
    declare(0, merged(&service("s"), "spec: {ports: null}"));
    w.instance("app", json!({"force": true}));
    w.failed("app", "ReconciliationFailed", "spec.ports: Required value");
    declare(2, claim("1Gi"));
    w.failed("app", "ReconciliationFailed", "needs the annotation cue.contrib.flux.io/force");
    declare(1, job("j", "app:2").replace("Never", "Always"));
    w.failed(
        "app",
        "ReconciliationFailed",
        "is not recreated, since a dry run of its replacement failed",
    );
    w.forbid("UPDATE", "m");
    declare(3, config_map("m", "2"));
    w.failed("app", "ReconciliationFailed", "not today");
    assert_eq!(uids(), before);
    w.allow();

    declare(1, job("j", "app:2"));
    w.ready("app");
    assert_eq!(
        uids().iter().zip(&before).map(|(now, before)| now == before).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    w.instance("app", json!({}));
    w.declare(&[&annotated(&claim("1Gi"), "force", "Enabled")]);
    w.ready("app");
    assert_ne!(w.api.uid("PersistentVolumeClaim/data"), before[2]);
}

#[test]
fn the_wait_for_a_replaced_object_is_bounded() {
    let w = world();
    w.declare(&[&with_finalizer(&job("j", "app:1"))]);
    w.instance("app", json!({"force": true, "timeout": "3s"}));
    w.ready("app");
    w.declare(&[&job("j", "app:2")]);
    w.failed("app", "ReconciliationFailed", "its finalizers still hold it");
    remove_finalizers(&w, "Job/j");
    w.ready("app");
    assert_eq!(
        w.api.object("Job/j")["spec"]["template"]["spec"]["containers"][0]["image"],
        "app:2"
    );
}

#[test]
fn objects_can_opt_out_of_being_applied() {
    let w = world();
    let declare = |value: &str| {
        let all = [
            annotated(&config_map("off", value), "reconcile", "disabled"),
            annotated(&config_map("ignored", value), "ssa", "Ignore"),
            annotated(&config_map("once", value), "ssa", "IfNotPresent"),
            config_map("frozen", value),
        ];
        w.declare(&all.each_ref().map(String::as_str));
        w.ready("app");
    };
    w.instance("app", json!({}));
    declare("1");
    w.api.patch(
        "ConfigMap/frozen",
        json!({"metadata": {"labels": {"cue.contrib.flux.io/reconcile": "disabled"}}}),
    );
    w.reconcile("app");
    declare("2");
    assert_eq!(w.api.names("ConfigMap"), ["frozen", "once"]);
    assert_eq!([live_value(&w.api, "frozen"), live_value(&w.api, "once")], ["1", "1"]);
    assert_eq!(
        w.inventory("app"),
        [
            "frozen__ConfigMap skipped",
            "ignored__ConfigMap skipped",
            "off__ConfigMap skipped",
            "once__ConfigMap"
        ]
    );
    w.remove("app");
    assert_eq!(w.api.names("ConfigMap"), ["frozen"]);
}

#[test]
fn a_webhook_goes_last_and_its_outage_costs_seconds() {
    let w = world();
    let port = kit::free_port();
    let hook = json!({"webhooks": [{
        "name": "maps.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Fail",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(&w.plane.certificate)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE", "UPDATE"]}],
    }]});
    let hook = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "$NS",
        &hook.to_string(),
    );
    w.declare(&[&hook, &config_map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    until("the webhook to be called", || {
        w.api.try_apply(&kit::documents(&config_map("probe", "1"))[0]).is_err()
    });
    w.declare(&[&hook, &config_map("a", "2")]);
    w.failed("app", "ReconciliationFailed", "failed calling webhook");
    let _server = kit::Webhook::start(w.plane, port);
    w.ready("app");
}

#[test]
fn a_custom_stage_is_applied_before_the_rest_is_dry_run() {
    let w = world_with(&["--custom-apply-stage-kinds=batch/Job"]);
    w.declare(&[&merged(&service("bad"), "spec: {ports: null}"), &job("first", "a")]);
    w.instance("app", json!({}));
    w.failed("app", "ReconciliationFailed", "Service/$NS/bad");
    assert_eq!(w.api.names("Job"), ["first"]);
}
