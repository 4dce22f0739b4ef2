//! Guarantee 12: each object is held to the manifest that was last written to it.

use crate::support::*;

fn break_build(w: &World) {
    w.publish(&[("app.yaml", "kind: [")]);
    w.failed("app", "BuildFailed", "");
}

/// Returns a Deployment in wave 0, and the ConfigMaps `early` beside it and `late` in wave 1.
fn waves(version: u32) -> [String; 3] {
    let value = version.to_string();
    let late = annotated(&config_map("late", &value), "wave", "1");
    [deployment("web", version), config_map("early", &value), late]
}

/// Returns a world in which release 2 waits for its Deployment, and `gone` awaits its prune.
fn half_applied() -> World<'static> {
    let w = world();
    let [web, early, late] = waves(1);
    w.declare(&[&web, &early, &late, &config_map("gone", "1")]);
    w.instance("app", json!({}));
    roll_out(&w.api, "web", 1);
    w.ready("app");
    w.declare(&waves(2).each_ref().map(String::as_str));
    w.await_condition("app", "Ready", "before wave 1");
    w
}

#[test]
fn drift_is_undone_while_the_build_fails_or_the_source_is_gone_also_after_a_restart() {
    let mut w = world_running(&[&config_map("a", "1"), &secret("s", &json!({"k": "v"}))]);
    break_build(&w);
    assert_held(&w.api, "a", "1");
    w.await_event("app", "DriftCorrected", "ConfigMap/$NS/a");

    w.api.delete("GitRepository/source");
    w.failed("app", "ArtifactFailed", "not found");
    w.controller.kill();
    w.api.delete("ConfigMap/a");
    w.api.delete("Secret/s");
    w.restart();
    await_value(&w.api, "a", "1");
    w.api.await_object("Secret/s", |it| it["data"]["k"] == "dg==");
    assert_held(&w.api, "a", "1");
    w.failed("app", "ArtifactFailed", "not found");
}

#[test]
fn drift_is_undone_while_a_dependency_is_broken() {
    let w = world();
    w.api.apply(&deployment("db", 1));
    roll_out(&w.api, "db", 1);
    w.declare(&[&config_map("a", "1")]);
    w.instance(
        "app",
        json!({"dependsOn": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "db"}]}),
    );
    w.ready("app");
    roll_out(&w.api, "db", 0);
    w.declare(&[&config_map("a", "2")]);
    w.failed("app", "DependencyNotReady", "");
    assert_held(&w.api, "a", "1");
    roll_out(&w.api, "db", 1);
    await_value(&w.api, "a", "2");
}

#[test]
fn report_only_reports_while_the_build_fails() {
    let w = world();
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({"driftPolicy": "Report"}));
    w.ready("app");
    break_build(&w);
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    w.await_condition("app", "Drifted", "data.k");
    assert_eq!(live_value(&w.api, "a"), "edited");
}

#[test]
fn behind_a_closed_gate_drift_is_reported_and_left_until_it_opens() {
    let mut w = world();
    let publish = |w: &World, open: &str| {
        w.publish(&[(
            "app.cue",
            &format!("package app\nopen: {open}\nout: {}", config_map("a", "1")),
        )]);
    };
    publish(&w, "true");
    w.instance("app", json!({"expressions": ["out"], "gates": [{"name": "g", "expr": "open"}]}));
    w.ready("app");
    publish(&w, "false");
    w.failed("app", "GateClosed", "");
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    w.await_condition("app", "Drifted", "data.k");
    publish(&w, "[");
    w.failed("app", "BuildFailed", "");
    w.restart();
    w.reconcile("app");
    assert_eq!(live_value(&w.api, "a"), "edited");
    publish(&w, "true");
    assert_eq!(condition(&w.ready("app"), "Drifted"), &Value::Null);
    assert_eq!(live_value(&w.api, "a"), "1");
}

#[test]
fn what_a_policy_now_refuses_is_reported_and_the_rest_is_corrected() {
    for mode in ["Fail", "Drop"] {
        let (_turn, w) = policy_world();
        w.declare(&[&config_map("good", "1"), &config_map("refused", "bad")]);
        w.instance("app", json!({}));
        w.ready("app");
        enforce_no_bad(&w, mode);
        w.await_condition("app", "Validated", "refused");
        w.api.patch("ConfigMap/refused", json!({"data": {"k": "edited"}}));
        w.await_condition("app", "Drifted", "ConfigMap/$NS/refused");
        assert_held(&w.api, "good", "1");
        break_build(&w);
        assert_held(&w.api, "good", "1");
        assert_eq!(live_value(&w.api, "refused"), "edited");
        unguard_namespace(&w);
        await_value(&w.api, "refused", "bad");
    }
}

#[test]
fn a_half_applied_release_does_not_flap() {
    let mut w = half_applied();
    for step in 0..3 {
        match step {
            1 => w.restart(),
            2 => break_build(&w),
            _ => {}
        }
        for (name, value) in [("early", "2"), ("late", "1"), ("gone", "1")] {
            assert_held(&w.api, name, value);
        }
        assert_eq!(w.api.object("Deployment/web")["metadata"]["generation"], 2);
    }
    // The rollout goes on although the newest build fails, and prunes nothing without one.
    roll_out(&w.api, "web", 2);
    await_value(&w.api, "late", "2");
    w.await_instance("app", |it| releases(it)[0] == "2* Healthy");
    assert_held(&w.api, "gone", "1");
    w.failed("app", "BuildFailed", "");
}

#[test]
fn an_object_whose_entry_was_not_stored_is_not_taken_back() {
    let mut w = world_running(&[&config_map("a", "1")]);
    kill_after_writing(&mut w, "2");
    let version = w.api.object("ConfigMap/a")["metadata"]["resourceVersion"].take();
    w.api.delete("GitRepository/source");
    w.restart();
    w.await_instance("app", |it| releases(it)[0] == "2* Healthy");
    assert_eq!(w.api.object("ConfigMap/a")["metadata"]["resourceVersion"], version);
}

#[test]
fn a_refused_manifest_stops_no_correction_and_keeps_the_release_that_objects_are_at() {
    let w = world();
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({"historyLimit": 1}));
    w.ready("app");
    w.declare(&[&config_map("a", "2"), &config_map("Refused", "1")]);
    w.failed("app", "ReconciliationFailed", "Refused");
    assert_held(&w.api, "a", "1");
}

#[test]
fn suspend_stops_everything() {
    let w = world_running(&[&config_map("a", "1")]);
    break_build(&w);
    w.instance("app", json!({"suspend": true}));
    w.reconcile("app");
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    annotate(&w, "app", "pin", Some("1"));
    w.reconcile("app");
    assert_eq!(live_value(&w.api, "a"), "edited");
}
