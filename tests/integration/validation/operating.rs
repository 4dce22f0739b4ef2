//! Running a CuePolicy over many instances: exemptions, alerts, lists and trial runs.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

/// Runs the instances `a`, `b` and `c`, of which the first two have a ConfigMap with the value `bad`.
fn run_three(w: &World, c: &str) {
    w.publish(&[
        ("a/a.yaml", &config_map("a", "bad")),
        ("b/a.yaml", &config_map("b", "bad")),
        ("c/a.yaml", &config_map("c", c)),
    ]);
    for name in ["a", "b", "c"] {
        w.instance(name, json!({"path": name}));
        w.ready(name);
    }
}

fn alerts(w: &World, name: &str) -> Vec<String> {
    w.events(&w.expand(name), "ValidationFailed")
}

#[test]
fn a_new_policy_tells_once_and_an_instance_only_of_what_it_brings() {
    let (_turn, mut w) = policy_world();
    run_three(&w, "1");
    enforce_no_bad(&w, "Audit");
    w.await_event(
        &w.expand("$NS-p"),
        "ValidationFailed",
        "2 instances (Audit: applied all the same): $NS/a, $NS/b",
    );

    w.restart();
    run_three(&w, "bad");
    w.await_event("c", "ValidationFailed", "ConfigMap/$NS/c");
    w.publish(&[("a/a.yaml", &[config_map("a", "bad"), config_map("more", "1")].join("\n---\n"))]);
    w.ready("a");
    // A later summary shows that there is none on its way for what has happened so far.
    apply_policy(&w, "later", &json!({"mode": "Audit"}));
    w.await_event(&w.expand("$NS-later"), "ValidationFailed", "$NS/a");
    assert_eq!(["$NS-p", "a", "b", "c"].map(|name| alerts(&w, name).len()), [1, 0, 0, 1]);
}

#[test]
fn violations_are_in_the_status_the_metrics_and_the_cli() {
    let (_turn, w) = policy_world();
    enforce_no_bad(&w, "Audit");
    apply_policy(
        &w,
        "q",
        &json!({"mode": "Fail", "exemptions": [{"name": "[ab]", "reason": "old"}]}),
    );
    w.api.await_object(&w.expand("CuePolicy/$NS-q"), |it| {
        condition(it, "Ready")["status"] == "True"
    });
    run_three(&w, "1");
    let listed = w.ready("a")["status"]["violations"].take();
    let message = listed[0]["message"].as_str().unwrap();
    assert_contains(message, &["invalid value \"bad\""]);
    let entry = |policy: &str, mode| json!({"policy": w.expand(policy), "object": w.expand("ConfigMap/$NS/a"), "field": "data.k", "message": message, "mode": mode});
    let mut exempt = entry("$NS-q", "Ignore");
    exempt["exemption"] = "old".into();
    assert_eq!(listed, json!([entry("$NS-p", "Audit"), exempt]));
    assert_contains(&w.controller.metrics(), &[
        &w.expand(r#"cue_controller_violations{kind="CueInstance",name="a",namespace="$NS",policy="$NS-p",mode="Audit",exempt="false"} 1"#),
        &w.expand(r#"cue_controller_policy_violations{kind="CueInstance",name="a",namespace="$NS"} 1"#),
    ]);

    let checkout = Checkout::of(&w, &[]);
    let table = checkout.run("violations", 0, &["INSTANCE", "Audit", "exempt: old", "data.k"]);
    assert_eq!(table.lines().count(), 5, "{table}");
    let json = checkout.run(&w.expand("violations -A --policy $NS-q -o json"), 0, &[]);
    let json: Value = serde_json::from_str(&json).unwrap();
    let instances = json["violations"].as_array().unwrap().iter().map(|it| it["instance"].clone());
    assert_eq!(instances.collect::<Vec<_>>(), ["$NS/a", "$NS/b"].map(|it| w.expand(it)));
    checkout.run("violations --policy other", 2, &["there is no CuePolicy other"]);
    apply_policy(&w, "r", &json!({"schema": "#Missing"}));
    checkout.run(&w.expand("violations --policy $NS-r"), 0, &["is not loaded"]);

    w.remove("a");
    until("the series to go", || !w.controller.metrics().contains(r#"name="a""#));
}

#[test]
fn an_exemption_ends_on_time() {
    let (_turn, w) = policy_world();
    enforce_no_bad(&w, "Fail");
    w.declare(&[&config_map("a", "bad")]);
    w.instance("app", json!({}));
    w.failed("app", "ValidationFailed", "");
    let exempt = |expires: &str| {
        let exemption = json!({"kind": "Config*", "reason": "moving", "expires": expires});
        apply_policy(&w, "p", &json!({"mode": "Fail", "exemptions": [exemption]}));
    };
    exempt("2999-01-01");
    let instance = w.ready("app");
    assert_eq!(condition(&instance, "Validated")["message"], "1 policy violation (exempt)");
    assert!(instance["status"]["violatedPolicies"].is_null());

    let expires = Timestamp::now().checked_add(SignedDuration::from_secs(4)).unwrap();
    exempt(&expires.to_string());
    w.failed("app", "ValidationFailed", "ConfigMap/$NS/a");
    assert!(Timestamp::now() >= expires);
}

#[test]
fn what_has_no_effect_in_a_policy_shows_in_its_ready_message() {
    let (_turn, w) = policy_world();
    enforce_no_bad(&w, "Ignore");
    w.declare(&[&config_map("a", "bad")]);
    w.instance("app", json!({}));
    assert_eq!(condition(&w.ready("app"), "Validated")["message"], "1 policy violation (ignored)");

    let kinds = json!([{"kind": "Deployments"}, {"kind": "Lease"}, {"group": "core", "kind": "Job"}, {"group": w.expand("$NS.example"), "kind": "Widget"}]);
    apply_policy(&w, "p", &json!({"kinds": kinds, "exemptions": [{"name": "[a", "reason": "r"}]}));
    let says = |text: &str| {
        w.api.await_object(&w.expand("CuePolicy/$NS-p"), |it| {
            let ready = condition(it, "Ready");
            ready["status"] == "True"
                && ready["message"].as_str().unwrap().contains(&w.expand(text))
        })
    };
    says("does not serve Deployments, Job, Widget.$NS.example, so");
    says("spec.exemptions[0].name: is not a glob");
    install_crd(&w, &widget_crd(&["v1"]));
    says("does not serve Deployments, Job, so");
}

#[test]
fn a_policy_is_tried_on_the_running_releases_before_it_is_merged() {
    let (_turn, w) = policy_world();
    run_three(&w, "1");
    w.publish(&[
        ("d/a.yaml", &secret("d", &json!({"k": "hunter22"}))),
        ("e/a.yaml", &config_map("e", "bad")),
    ]);
    w.instance("d", json!({"path": "d"}));
    w.instance("e", json!({"path": "e", "historyLimit": 0}));
    w.ready("d");
    w.ready("e");
    let policy = |exemptions: &str| {
        let spec = format!(
            "spec: {{sourceRef: {{kind: GitRepository, name: a, namespace: a}}, schema: '#Policy', mode: Fail, exemptions: [{exemptions}]}}"
        );
        object("cue.contrib.flux.io/v1alpha1", "CuePolicy", "new", &spec)
    };
    let schema = "package p\n#Policy: {data?: k: !=\"bad\", stringData?: k: \"other\", ...}";
    let checkout =
        Checkout::of(&w, &[("p.cue", schema), ("p.yaml", &policy("{name: b, reason: known}"))]);
    let output = checkout.run(
        "vet --policies . --fleet",
        1,
        &[
            "/a: data.k: invalid value",
            "exempt: known",
            "/d: stringData.k",
            "is not stored",
            "2 errors in 5 instances, with 4 objects; 1 not checked",
        ],
    );
    assert!(!output.contains("hunter22"), "{output}");
    checkout.run("vet --policies . --fleet -o json", 1, &[r#""exempt": true"#, "notChecked"]);

    checkout.write(&[("p.yaml", &policy("{reason: all}"))]);
    checkout.run("vet --policies . --fleet", 0, &["no error in 5 instances"]);
    checkout.write(&[("p.yaml", &policy("{reason: over, expires: '2001-01-01'}"))]);
    checkout.run("vet --policies . --fleet", 1, &["3 errors"]);
    checkout.write(&[("p.yaml", &merged(&policy(""), "spec: {kinds: [{kind: ConfigMaps}]}"))]);
    checkout.run("vet --policies . --fleet", 0, &["CuePolicy new selects no object"]);
    checkout.write(&[("p.cue", "package p\n#Policy: {")]);
    checkout.run("vet --policies . --fleet", 2, &["CuePolicy new cannot be loaded"]);
    checkout.run("vet --fleet", 2, &["--fleet needs --policies"]);
}
