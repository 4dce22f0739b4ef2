//! What is told when an instance that another one declares fails.

use crate::support::*;

fn publish(w: &World, path: &str, files: &[(&str, &str)]) {
    let child = w.manifest("child", &json!({"path": path})).to_string();
    w.publish(&[files, &[("root/child.yaml", &child)]].concat());
}

#[test]
fn a_parent_that_waits_for_its_child_quotes_why_that_fails() {
    let w = world();
    let broken = [("app/a.cue", "package a\na: 1 & 2")];
    publish(&w, "app", &broken);
    w.instance("root", json!({"path": "root", "wait": true}));
    w.await_condition("root", "Ready", "child (BuildFailed: ");
    publish(&w, "app", &[("app/a.yaml", &config_map("a", "1"))]);
    w.ready("root");
    publish(&w, "app", &broken);
    w.failed("child", "BuildFailed", "conflicting values");
    w.api.patch("CueInstance/root", json!({"spec": {"interval": "2h"}}));
    w.await_condition("root", "Ready", "child (BuildFailed: ");
}
