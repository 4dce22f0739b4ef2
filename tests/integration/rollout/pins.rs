//! What a pin applies, deletes and leaves.

use crate::support::*;

#[test]
fn a_pin_applies_and_enforces_a_release_until_it_goes() {
    let mut w = world_running(&[
        &config_map("a", "1"),
        &config_map("old", "1"),
        &secret("s", &json!({"k": "1"})),
    ]);
    let first = w.revision();
    w.declare(&[&config_map("a", "2"), &config_map("new", "1"), &secret("s", &json!({"k": "2"}))]);
    w.settled("app");
    let pinned = pin(&w, 1);
    assert_eq!(releases(&pinned), ["2 Healthy", "1* Healthy"]);
    assert_eq!(pinned["status"]["lastAppliedRevision"], first);
    assert_eq!(
        pinned["status"]["plan"]["summary"],
        json!({"create": 1, "change": 2, "replace": 0, "delete": 1})
    );
    assert_eq!(w.api.names("ConfigMap"), ["a", "old"]);
    w.await_event("app", "Pinned", "These get their old content back: Secret/$NS/s");
    assert!(w.controller.metric("cue_controller_rollbacks_total{") > 0.0);

    w.restart();
    w.declare(&[&config_map("a", "3")]);
    await_plan(&w, "app", "Pinned");
    assert_held(&w.api, "a", "1");
    annotate(&w, "app", "pin", None);
    assert_eq!(releases(&w.settled("app")), ["3* Healthy", "2 Healthy", "1 Healthy"]);
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}

#[test]
fn a_pin_needs_no_source() {
    let w = world_running(&[&config_map("a", "1")]);
    w.declare(&[&config_map("a", "2"), &config_map("new", "1")]);
    w.ready("app");
    w.api.delete("GitRepository/source");
    w.failed("app", "ArtifactFailed", "");
    let pinned = pin(&w, 1);
    assert_contains(condition(&pinned, "Pending")["message"].as_str().unwrap(), &["not found"]);
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
    assert_held(&w.api, "a", "1");
}

#[test]
fn a_pin_that_names_no_kept_release_applies_nothing_new() {
    let w = world_running(&[&config_map("a", "1")]);
    for value in ["7", "latest", "-1"] {
        annotate(&w, "app", "pin", Some(value));
        w.failed("app", "Pinned", &format!("is \"{value}\", but the releases that are kept are 1"));
    }
    w.declare(&[&config_map("a", "2")]);
    w.reconcile("app");
    assert_held(&w.api, "a", "1");
}

#[test]
fn a_rollback_leaves_data_jobs_instances_and_what_it_has_not_created() {
    let w = world();
    let labelled = |manifest: &str, value: u32| {
        merged(manifest, &format!("metadata: {{labels: {{v: '{value}'}}}}"))
    };
    let data = |value| labelled(&volume_claim("data", "1Gi"), value);
    w.declare(&[&config_map("a", "1"), &data(1), &job("migrate-1", "one")]);
    w.instance("app", json!({}));
    complete_job(&w, "Job/migrate-1");
    w.ready("app");
    w.api.apply(&config_map("adopted", "by hand"));
    let child = w.manifest("child", &json!({"suspend": true})).to_string();
    let later = [
        config_map("adopted", "2"),
        config_map("created", "2"),
        volume_claim("more", "1Gi"),
        job("migrate-2", "two"),
        child,
        config_map("a", "2"),
        data(2),
    ];
    w.declare(&later.each_ref().map(String::as_str));
    w.settled("app");

    pin(&w, 1);
    assert_eq!(w.api.names("ConfigMap"), ["a", "adopted"]);
    assert_eq!(w.api.names("Job"), ["migrate-2"]);
    assert_eq!(w.api.names("CueInstance"), ["app", "child"]);
    assert_eq!(w.api.object("PersistentVolumeClaim/data")["metadata"]["labels"]["v"], "2");
    assert!(!is_terminating(&w.api.object("PersistentVolumeClaim/more")));
    let event = w.await_event("app", "Pinned", "Left as they are");
    assert_contains(&event, &["adopted", "/data", "/more", "migrate-1", "migrate-2", "child"]);
    assert_held(&w.api, "adopted", "2");
}

#[test]
fn a_rollback_spares_an_object_that_moved_in_and_takes_none_back() {
    let w = world();
    declare_siblings(
        &w,
        &[&config_map("a", "1"), &config_map("out", "1")],
        &[&config_map("in", "1")],
    );
    for name in ["app", "other"] {
        w.instance(name, json!({"path": name}));
        w.ready(name);
    }
    let uid = w.api.uid("ConfigMap/in");
    declare_siblings(
        &w,
        &[&config_map("a", "2"), &config_map("in", "2")],
        &[&config_map("out", "2")],
    );
    w.settled("app");
    w.settled("other");
    pin(&w, 1);
    assert_eq!(live_value(&w.api, "a"), "1");
    assert_eq!(w.api.uid("ConfigMap/in"), uid);
    assert_eq!(
        (live_value(&w.api, "out"), owner(&w, "ConfigMap/out")),
        ("2".into(), json!("other"))
    );
}

#[test]
fn a_pin_is_judged_by_todays_policies() {
    let (_turn, w) = policy_world();
    w.declare(&[&config_map("a", "bad")]);
    w.instance("app", json!({}));
    w.ready("app");
    w.declare(&[&config_map("a", "2")]);
    w.ready("app");
    enforce_no_bad(&w, "Fail");
    annotate(&w, "app", "pin", Some("1"));
    w.failed("app", "Pinned", "policy violation");
    assert_held(&w.api, "a", "2");
    apply_policy(&w, "p", &json!({"mode": "Drop"}));
    w.await_condition("app", "Validated", "Drop: not applied");
    assert_held(&w.api, "a", "2");
    apply_policy(&w, "p", &json!({"mode": "Fail"}));
    w.await_condition("app", "Validated", "Fail: nothing is applied");
}

#[test]
fn a_parent_leaves_the_pin_alone() {
    let w = world();
    let publish = |value: &str| {
        let child = w.manifest("app", &json!({"path": "app", "timeout": format!("{value}m")}));
        w.publish(&[
            ("root/app.yaml", &child.to_string()),
            ("app/a.yaml", &config_map("a", value)),
        ]);
    };
    publish("1");
    w.instance("root", json!({"path": "root"}));
    w.ready("root");
    w.ready("app");
    publish("2");
    w.ready("root");
    w.ready("app");
    pin(&w, 1);
    publish("3");
    w.ready("root");
    w.reconcile("root");
    await_plan(&w, "app", "Pinned");
    assert_held(&w.api, "a", "1");
}

#[test]
fn what_spec_validate_has_dropped_is_not_applied_from_the_stored_release() {
    let w = world();
    let publish = |value: &str| {
        let maps = [config_map("a", value), config_map("dropped", "bad")].join("\n---\n");
        w.publish(&[("policy.cue", NO_BAD), ("app.yaml", &maps)]);
    };
    publish("1");
    w.instance("app", json!({"validate": {"schema": "#Policy", "mode": "Drop"}}));
    w.ready("app");
    publish("2");
    w.ready("app");
    pin(&w, 1);
    assert_eq!(live_value(&w.api, "a"), "1");
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}

#[test]
fn a_write_whose_entry_was_not_stored_is_rolled_back_even_under_report() {
    let mut w = world();
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({"driftPolicy": "Report"}));
    w.ready("app");
    kill_after_writing(&mut w, "2");
    annotate(&w, "app", "pin", Some("1"));
    w.restart();
    pin(&w, 1);
    assert_eq!(live_value(&w.api, "a"), "1");
}

#[test]
fn a_job_that_is_deleted_does_not_run_again_while_pinned() {
    let w = world_running(&[&config_map("a", "1"), &job("migrate", "one")]);
    pin(&w, 1);
    w.api.delete("Job/migrate");
    w.reconcile("app");
    assert!(w.api.names("Job").is_empty());
}
