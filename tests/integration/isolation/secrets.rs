//! A canary in every kind of secret input, through every failure that could quote it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::{Engine, prelude::*};

use crate::support::*;

const CANARY: &str = "canary-7x3q\"9c";

/// Each case has files, a spec, and the reason with which they fail.
type Case = (Vec<(&'static str, String)>, Value, &'static str);

#[expect(clippy::too_many_lines, reason = "it is a table")]
fn cases(age: &Age) -> Vec<Case> {
    let quoted = json!(CANARY).to_string();
    let cue = |body: &str| {
        ("a.cue", format!("@extern(embed)\npackage app\nout: {}\n{body}", config_map("a", "1")))
    };
    let manifest = |text: String| vec![("a.yaml", text)];
    let from = |key: &str| json!({"secretKeyRef": {"name": "input", "key": key}});
    let tag = json!([{"name": "t", "valueFrom": from("text")}]);
    let values = |key: &str| json!({"expressions": ["out"], "valuesFrom": [{"kind": "Secret", "name": "input", "valuesKey": key}]});
    let out = || decrypting(json!({"expressions": ["out"]}));
    let into_label = "_t: string @tag(t)\nout: metadata: labels: l: _t";
    let encrypted = age.encrypt("json", &secret("s", &json!({"k": CANARY})));
    vec![
        (
            vec![
                cue("_f: {a: [int]} @embed(file=f.toml)"),
                ("f.toml", age.encrypt("binary", &format!("# it's so\na = [{quoted}]"))),
            ],
            out(),
            "BuildFailed",
        ),
        (
            vec![cue(""), ("b.cue", age.encrypt("binary", "package app\nx: canary7x3q"))],
            out(),
            "BuildFailed",
        ),
        (
            vec![cue("x: \"other\" @tag(t)")],
            json!({"expressions": ["out"], "tags": tag}),
            "BuildFailed",
        ),
        (
            vec![cue("x: int @tag(t,type=int)")],
            json!({"expressions": ["out"], "tags": tag}),
            "BuildFailed",
        ),
        (
            vec![cue("x: =~\"^a\" @tag(k,var=t)")],
            json!({"expressions": ["out"], "tagVars": tag}),
            "BuildFailed",
        ),
        (
            vec![cue(into_label)],
            json!({"expressions": ["out"], "tags": tag}),
            "ReconciliationFailed",
        ),
        (
            vec![cue(&format!("{into_label}\n#P: {{metadata: labels: l: \"ok\"}}"))],
            json!({"expressions": ["out"], "tags": tag, "validate": {"schema": "#P", "type": "all", "mode": "Fail"}}),
            "ValidationFailed",
        ),
        (vec![cue("values: a: int")], values("document"), "BuildFailed"),
        (vec![cue("")], values("broken"), "BuildFailed"),
        (
            vec![
                cue("_f: {a: int} @embed(file=f.json)"),
                ("f.json", age.encrypt("json", &json!({"a": CANARY}).to_string())),
            ],
            out(),
            "BuildFailed",
        ),
        (
            vec![
                cue("x: int"),
                ("b.cue", age.encrypt("binary", &format!("package app\nx: {quoted}"))),
            ],
            out(),
            "BuildFailed",
        ),
        (
            manifest(merged(&secret("s", &json!({})), &format!("stringData: [{quoted}]"))),
            json!({}),
            "ReconciliationFailed",
        ),
        (
            manifest(merged(&secret("s", &json!({})), &format!("data: {{k: {quoted}}}"))),
            json!({}),
            "ReconciliationFailed",
        ),
        (
            manifest(merged(
                &secret("s", &json!({".dockerconfigjson": CANARY})),
                "type: kubernetes.io/dockerconfigjson",
            )),
            json!({}),
            "ReconciliationFailed",
        ),
        (
            manifest(age.encrypt(
                "json",
                &merged(&config_map("a", "1"), &format!("metadata: {{labels: {{l: {quoted}}}}}")),
            )),
            decrypting(json!({})),
            "ReconciliationFailed",
        ),
        (
            manifest(merged(&encrypted, &format!("stringData: {{clear: {quoted}}}"))),
            decrypting(json!({})),
            "DecryptionFailed",
        ),
        (
            manifest(encrypted),
            json!({"decryption": {"provider": "sops", "secretRef": {"name": "input"}}}),
            "DecryptionFailed",
        ),
        (
            manifest(config_map("a", "1")),
            json!({"kubeConfig": {"secretRef": {"name": "input", "key": "broken"}}}),
            "ReconciliationFailed",
        ),
        (
            manifest(config_map("a", "1")),
            json!({"kubeConfig": {"secretRef": {"name": "input", "key": "kubeconfig"}}}),
            "ReconciliationFailed",
        ),
    ]
}

#[test]
fn no_secret_reaches_status_events_notifications_logs_metrics_or_argv() {
    let w = world_with(&["--log-level=trace"]);
    let age = Age::generate();
    age.store(&w);
    let input = json!({
        "text": CANARY, "document": json!({"a": CANARY}).to_string(), "broken": format!("a: [{CANARY}\n: :"),
        "kubeconfig": w.plane.kubeconfig(CANARY).to_string(), "bad.agekey": format!("AGE-SECRET-KEY-{CANARY}"),
    });
    w.api.apply(&secret("input", &input));
    let is_over = AtomicBool::new(false);
    let mut seen = Vec::new();
    let arguments = std::thread::scope(|scope| {
        let spy = scope.spawn(|| {
            std::iter::repeat_with(|| w.controller.children())
                .take_while(|_| !is_over.load(Relaxed))
                .flatten()
                .collect::<std::collections::BTreeSet<_>>()
        });
        let drive = scope.spawn(|| {
            for (index, (files, mut spec, reason)) in cases(&age).into_iter().enumerate() {
                let name = format!("case-{index}");
                w.flux.publish(&w.api, &format!("GitRepository/{name}"), "1", &kit::pack(&files));
                spec["sourceRef"] = json!({"name": name});
                w.instance(&name, spec);
                w.failed(&name, reason, "");
                w.await_event(&name, reason, "");
                seen.push(w.api.object(&format!("CueInstance/{name}")).to_string());
            }
            w.declare(&[&secret("drifting", &json!({"k": CANARY}))]);
            w.instance("app", json!({"driftPolicy": "Report"}));
            w.ready("app");
            w.api.patch("Secret/drifting", json!({"stringData": {"k": format!("{CANARY}!")}}));
            seen.push(w.await_condition("app", "Drifted", "data.k").to_string());
            w.await_event("app", "DriftDetected", "");
        });
        let driven = drive.join();
        is_over.store(true, Relaxed);
        driven.unwrap();
        spy.join().unwrap()
    });
    assert!(arguments.iter().any(|line| line.contains("cue eval")), "no command line was caught");
    assert!(
        seen.iter().filter(|status| status.contains("***")).count() >= 8,
        "the failures quote too little to prove anything"
    );
    seen.extend([
        json!(w.api.list("Event")).to_string(),
        json!(w.flux.notifications()).to_string(),
        w.controller.log(),
        w.controller.metrics(),
    ]);
    for text in seen.iter().chain(&arguments) {
        assert!(!text.contains("7x3q"), "{text}");
        assert!(!text.contains(&BASE64_STANDARD.encode(&CANARY[..12])), "{text}");
    }
}
