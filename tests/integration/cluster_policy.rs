//! CuePolicy.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::fixtures::*;

const NO_BAD: &str = "package policy\n#Policy: {data?: [string]: !=\"bad\", ...}";

/// Every controller of a cluster loads every policy, so these tests take turns on a plane of their own.
pub fn alone() -> (MutexGuard<'static, ()>, World<'static>) {
    static PLANE: LazyLock<Plane> = LazyLock::new(|| Plane::start().with_crds());
    static TURN: Mutex<()> = Mutex::new(());
    let (turn, api) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), PLANE.api("default"));
    api.send("DELETE", &api.path("CuePolicy/"), "json", "{}").unwrap();
    (turn, World::start(&PLANE, CONTROLLER, &[]))
}

pub fn publish_policy(w: &World, source: &str) {
    w.flux.publish(
        w,
        "GitRepository/platform",
        &format!("r{}", source.len()),
        &kit::pack(&[("policy.cue", source)]),
    );
}

/// It selects the namespaces labelled `guarded=NAMESPACE`.
pub fn policy(w: &World, name: &str, fields: impl Into<Value>) {
    let source = json!({"kind": "GitRepository", "name": "platform", "namespace": "$NS"});
    let spec = json!({"spec": {"sourceRef": source, "schema": "#Policy", "namespaceSelector": {"matchLabels": {"guarded": "$NS"}}}});
    w.apply(&with(
        &object(
            "cue.contrib.flux.io/v1alpha1",
            "CuePolicy",
            &format!("$NS-{name}"),
            &spec.to_string(),
        ),
        &json!({"spec": fields.into()}).to_string(),
    ));
}

pub fn guard(w: &World, is_guarded: bool) {
    w.patch(
        &w.expand("Namespace/$NS"),
        json!({"metadata": {"labels": {"guarded": is_guarded.then_some(&w.namespace)}}}),
    );
}

fn start(mode: &str) -> (MutexGuard<'static, ()>, World<'static>) {
    let (turn, w) = alone();
    guard(&w, true);
    publish_policy(&w, NO_BAD);
    policy(&w, "p", json!({"mode": mode}));
    w.await_object(&w.expand("CuePolicy/$NS-p"), |it| condition(it, "Ready")["status"] == "True");
    (turn, w)
}

#[test]
fn the_strictest_verdict_wins_and_a_change_judges_again_without_a_build() {
    let (_turn, w) = start("Audit");
    w.declare(&[&map("a", "bad"), &map("b", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.await_event(
        "app",
        "ValidationFailed",
        "CuePolicy $NS-p: ConfigMap/$NS/a: data.k: invalid value \"bad\"",
    );
    let status =
        w.await_object(&w.expand("CuePolicy/$NS-p"), |it| it["status"]["violatingInstances"] == 1)
            ["status"]
            .take();
    assert_eq!(status["revision"], format!("r{}", NO_BAD.len()));

    policy(
        &w,
        "strict",
        json!({"mode": "Fail", "kinds": [{"group": "core", "kind": "ConfigMap"}]}),
    );
    assert_contains(
        &w.failed("app", "ValidationFailed", "CuePolicy $NS-strict: ConfigMap/$NS/a"),
        &["[Audit]"],
    );
    guard(&w, false);
    assert!(condition(&w.ready("app"), "Validated").is_null());
    guard(&w, true);
    w.failed("app", "ValidationFailed", "");
    publish_policy(&w, "package policy\n#Policy: {...}");
    w.says("app", "Validated", "No policy violation");
    w.await_object(&w.expand("CuePolicy/$NS-p"), |it| it["status"]["violatingInstances"] == 0);
    assert_eq!(w.controller.builds(), 1);

    publish_policy(&w, NO_BAD);
    policy(&w, "strict", json!({"mode": "Drop", "kinds": [{"kind": "ConfigMap"}]}));
    w.says("app", "Validated", "Drop: not applied");
    w.declare(&[&with(&map("a", "bad"), "data: {more: x}"), &map("b", "2")]);
    w.ready("app");
    assert_eq!(
        (&w.object("ConfigMap/a")["data"], value(&w, "b")),
        (&json!({"k": "bad"}), "2".into())
    );
}

#[test]
fn unchanged_objects_under_an_unchanged_policy_cost_no_cue_run() {
    let (_turn, w) = start("Fail");
    w.declare(&[&map("a", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    // From here on, any run of `cue` on the policy would fail.
    let scratch = w.controller.scratch();
    let copies: Vec<_> = kit::read_tree(&scratch)
        .into_iter()
        .filter(|(name, text)| name.ends_with("/policy.cue") && text == NO_BAD.as_bytes())
        .collect();
    for (name, _) in &copies {
        std::fs::write(scratch.join(name), "package policy\nbroken: 1 & 2").unwrap();
    }
    w.publish(&[("app.yaml", &map("a", "1")), ("README.md", "")]);
    w.ready("app");
    w.declare(&[&map("a", "2")]);
    w.failed("app", "ValidationFailed", "gave no verdict");
}

#[test]
fn a_tenant_cannot_get_past_a_policy_by_editing_anything_of_their_own() {
    let (_turn, w) = start("Fail");
    let bad = map("a", "bad");
    let own = format!("package policy\n#Policy: _\n_zzSchema: _\nout: {bad}");
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": kit::documents(&bad)}).to_string();
    for (file, text, fields) in [
        (
            "policy.cue",
            &own,
            json!({"expressions": ["out"], "validate": {"schema": "#Policy", "mode": "Ignore"}}),
        ),
        ("a.yaml", &list, json!({"driftPolicy": "Report", "force": true})),
        (
            "a.yaml",
            &marked(&bad, "ssa", "IfNotPresent"),
            json!({"commonMetadata": {"labels": {"guarded": "no"}}}),
        ),
        ("a.yaml", &bad, json!({"targetNamespace": "default"})),
        (
            "a.yaml",
            &format!("{bad}\n{}", with(&namespace("$NS"), "metadata: {labels: {guarded: 'no'}}")),
            json!({}),
        ),
    ] {
        w.publish(&[(file, text)]);
        w.instance("app", fields);
        w.await_instance("app", |it| {
            it["status"]["lastAttemptedRevision"] == w.revision()
                && condition(it, "Ready")["reason"] == "ValidationFailed"
        });
    }
    assert!(w.names("ConfigMap").is_empty());

    // From an unguarded namespace, a guarded one is out of reach even while it is being created.
    guard(&w, false);
    w.declare(&[
        &with(&namespace("$NS-new"), "metadata: {labels: {guarded: $NS}}"),
        &with(&bad, "metadata: {namespace: $NS-new}"),
    ]);
    w.instance("app", json!({"targetNamespace": null}));
    w.failed("app", "ValidationFailed", "ConfigMap/$NS-new/a");
}

#[test]
fn ignoring_a_field_does_not_take_it_out_of_a_new_container() {
    let w = world();
    let sidecar = "spec: {template: {spec: {containers: [{name: main, image: a}, {name: side, image: a, resources: {limits: {memory: 1Mi}}}]}}}";
    w.declare(&[&deployment("web", 1)]);
    w.instance(
        "app",
        json!({"ignore": [{"paths": ["/spec/template/spec/containers/1/resources"]}]}),
    );
    w.ready("app");
    w.declare(&[&with(&deployment("web", 1), sidecar)]);
    w.ready("app");
    assert_eq!(
        w.object("Deployment/web")["spec"]["template"]["spec"]["containers"][1]["resources"]["limits"]
            ["memory"],
        "1Mi"
    );
}

#[test]
fn it_fails_closed_after_a_restart_and_while_a_policy_is_broken() {
    let (_turn, mut w) = start("Drop");
    w.declare(&[&map("old", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.controller.kill();
    w.declare(&[&map("a", "bad"), &map("b", "1")]);
    w.proxy.spoil(|request| request.path.contains("/cuepolicies").then_some(Fault::Refuse(403)));
    w.restart();
    w.failed("app", "ValidationFailed", "--no-cluster-policies");
    publish_policy(&w, "package policy\n#Polcy: {...}");
    w.proxy.heal();
    w.failed(
        "app",
        "ValidationFailed",
        "CuePolicy $NS-p cannot be loaded: schema \"#Policy\" cannot be used",
    );
    w.await_object(&w.expand("CuePolicy/$NS-p"), |it| {
        condition(it, "Ready")["reason"] == "BuildFailed"
    });
    w.await_event(&w.expand("$NS-p"), "BuildFailed", "#Policy");
    assert_eq!(w.names("ConfigMap"), ["old"]);

    policy(&w, "p", json!({"mode": "Audit"}));
    assert_eq!(condition(&w.ready("app"), "Validated")["status"], "False");
    policy(&w, "p", json!({"mode": "Fail"}));
    w.failed("app", "ValidationFailed", "cannot be loaded");
    w.controller.kill();
    w.controller = w.replica(&w.proxy, &["--no-cluster-policies"]);
    w.ready("app");
}

#[test]
fn the_example_policies_catch_what_they_name() {
    let (_turn, w) = alone();
    guard(&w, true);
    let files: Vec<_> = kit::read_tree(format!("{}/examples/policies", kit::ROOT))
        .into_iter()
        .map(|(name, text)| (format!("examples/policies/{name}"), text))
        .collect();
    w.flux.publish(&w, "GitRepository/examples", "1", &kit::pack(&files));
    let policies = String::from_utf8(files.last().unwrap().1.clone()).unwrap();
    w.apply(
        &policies
            .replace("  name: ", "  name: $NS-")
            .replace("namespace: default", "namespace: $NS")
            .replace("tenant: \"true\"", "guarded: $NS"),
    );
    until("the policies", || {
        w.list("CuePolicy").iter().all(|it| condition(it, "Ready")["status"] == "True")
    });
    let labels = "metadata: {labels: {app.kubernetes.io/name: a}}";
    let pod =
        "{containers: [{name: a, image: 'host:5000/a:1', resources: {limits: {memory: 1Mi}}}]}";
    let good = [
        with(
            &with(&deployment("good", 1), labels),
            &format!("spec: {{template: {{spec: {pod}}}}}"),
        ),
        with(&service("good"), labels),
    ];
    w.declare(&[&good[0], &good[1]]);
    w.instance("app", json!({}));
    assert_eq!(condition(&w.ready("app"), "Validated")["status"], "True");
    let bad =
        "{initContainers: [{name: b, image: 'host:5000/b', securityContext: {privileged: true}}]}";
    w.declare(&[
        &object(
            "batch/v1",
            "CronJob",
            "bad",
            &format!("spec: {{jobTemplate: {{spec: {{template: {{spec: {bad}}}}}}}}}"),
        ),
        &good[0].replace("a:1", "a:latest"),
    ]);
    let (message, container) = (
        w.failed("app", "ValidationFailed", "5 policy violations"),
        "CronJob/$NS/bad: spec.jobTemplate.spec.template.spec.initContainers.0",
    );
    for expected in [
        "required-labels: CronJob/$NS/bad: metadata.labels".to_owned(),
        format!("no-latest-tag: {container}.image"),
        format!("resource-limits: {container}.resources"),
        format!("not-privileged: {container}.securityContext.privileged"),
        "no-latest-tag: Deployment/$NS/good".to_owned(),
    ] {
        assert_contains(&message, &[&w.expand(&expected)]);
    }
}
