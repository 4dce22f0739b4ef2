//! Sources that could be built into something other than what they declare.

use crate::support::*;

#[test]
fn a_kustomize_overlay_is_refused_until_its_files_are_named() {
    let w = world_running(&[&config_map("a", "1"), &config_map("b", "1")]);
    w.publish(&[
        ("kustomization.yaml", "resources: [base]\npatches: [{path: patch.yaml}]"),
        ("patch.yaml", &config_map("a", "2")),
        ("base/all.yaml", &[config_map("a", "1"), config_map("b", "1")].join("\n")),
    ]);
    assert_contains(&w.failed("app", "BuildFailed", "kustomization.yaml"), &["spec.manifests"]);
    assert_eq!(w.api.names("ConfigMap"), ["a", "b"]);
    assert_eq!(live_value(&w.api, "a"), "1");
    w.instance("app", json!({"manifests": ["base/*.yaml"]}));
    w.ready("app");
}

#[test]
fn a_pattern_leaves_out_testdata() {
    let w = world();
    let package = |name: &str| format!("package app\nout: {}", config_map(name, "1"));
    w.publish(&[("a/a.cue", &package("a")), ("testdata/b.cue", &package("b"))]);
    w.instance("app", json!({"inputs": ["./..."], "expressions": ["out"]}));
    w.ready("app");
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}

#[test]
fn a_conflict_outside_the_expressions_fails_the_build() {
    let w = world();
    let source = format!("replicas: 50, limit: replicas & <10\nout: {}", config_map("a", "1"));
    w.publish(&[("main.cue", &source)]);
    w.instance("app", json!({"inputs": ["main.cue"], "expressions": ["out"]}));
    w.failed("app", "BuildFailed", "limit: invalid value 50");
    assert!(w.api.names("ConfigMap").is_empty());
}
