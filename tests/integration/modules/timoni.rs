//! How the objects of a Timoni module are applied.

use super::{changed_module, timoni_module};
use crate::support::*;

fn spec(values: &Value) -> Value {
    json!({"timoni": {}, "targetNamespace": null, "wait": true, "values": values})
}

/// Returns a world in which the instance `app` has applied the first two groups.
fn deploying(values: &Value) -> World<'static> {
    let w = world();
    w.publish_archive(&kit::pack(&timoni_module()));
    w.instance("app", spec(values));
    w.api.await_object("Deployment/app-web", |_| true);
    w
}

#[test]
fn groups_are_applied_in_turn_and_the_test_runs_again_for_new_values() {
    let w = deploying(&json!({"test": {"enabled": true}}));
    let waiting = w.await_condition("app", "Reconciling", "before wave 2: Deployment/$NS/app-web");
    assert!(!condition(&waiting, "Reconciling").to_string().contains("app-worker"));
    assert_eq!(w.api.get("Job/app"), None);
    roll_out(&w.api, "app-web", 1);
    complete_job(&w, "Job/app");
    w.ready("app");
    let settings = w.api.object("ConfigMap/app");
    assert_eq!(settings["metadata"]["annotations"], Value::Null);
    assert!(settings["data"]["kubernetes"].as_str().unwrap().starts_with("1.34."), "{settings}");
    let (job, token) = (w.api.uid("Job/app"), w.api.object("Secret/app")["data"].take());

    w.instance("app", spec(&json!({"test": {"enabled": true}, "greeting": "Hi"})));
    w.api.await_object("Job/app", |it| it["metadata"]["uid"] != job);
    complete_job(&w, "Job/app");
    w.ready("app");
    assert_eq!(w.api.object("ConfigMap/app")["data"]["greeting"], "Hi");
    assert_eq!(w.api.object("Secret/app")["data"], token, "it is one-off");
    assert!(w.events("app", "KeyIgnored").is_empty());
}

#[test]
fn a_stored_release_keeps_the_order_of_the_groups() {
    let mut w = deploying(&json!({"test": {"enabled": true}}));
    roll_out(&w.api, "app-web", 1);
    complete_job(&w, "Job/app");
    w.ready("app");
    w.instance("app", spec(&json!({"replicas": 2})));
    w.api.await_gone("Job/app");
    w.restart();
    annotate(&w, "app", "pin", Some("1"));
    w.api.await_object("Deployment/app-web", |it| it["spec"]["replicas"] == 1);
    let wave = |instance: &Value, kind: &str| {
        let mut entries = instance["status"]["inventory"]["entries"].as_array().unwrap().iter();
        entries.find(|it| it["id"].as_str().unwrap().ends_with(kind)).map(|it| it["w"].clone())
    };
    roll_out(&w.api, "app-web", 1);
    let pinned = w.await_instance("app", |it| {
        it["status"]["release"] == 1 && condition(it, "Ready")["status"] == "True"
    });
    assert_eq!(
        [wave(&pinned, "ConfigMap"), wave(&pinned, "Deployment")],
        [Some(Value::Null), Some(json!(1))]
    );
}

#[test]
fn another_order_of_the_same_objects_is_another_release() {
    let w = deploying(&json!({}));
    roll_out(&w.api, "app-web", 1);
    assert_eq!(w.ready("app")["status"]["release"], 1);
    w.publish_archive(&kit::pack(&changed_module(
        "apply: setup:",
        "apply: first: [], apply: setup:",
    )));
    assert_eq!(w.ready("app")["status"]["release"], 2);
}

#[test]
fn what_timoni_has_applied_is_taken_over_with_its_fields() {
    let w = world();
    let labels = json!({"instance.timoni.sh/name": "app"});
    let applied = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app", "labels": labels}, "data": {"greeting": "Hello", "old": "1"}});
    let path = format!("{}?fieldManager=timoni", w.api.path("ConfigMap/app"));
    let uid = w.api.send("PATCH", &path, "apply-patch+yaml", &applied.to_string()).unwrap()["metadata"]["uid"].take();
    w.publish_archive(&kit::pack(&timoni_module()));
    w.instance("app", json!({"timoni": {}}));
    w.ready("app");
    let live = w.api.object("ConfigMap/app");
    assert_eq!([&live["metadata"]["uid"], &live["data"]["old"]], [&uid, &Value::Null]);
    assert_eq!(live["metadata"]["labels"]["instance.timoni.sh/name"], Value::Null);
    assert!(w.events("app", "OwnershipConflict").is_empty());
}

#[test]
fn patches_reach_a_module_and_leave_its_order() {
    let w = world();
    w.publish_archive(&kit::pack(&timoni_module()));
    let images = json!([{"name": "nginx", "newName": "mirror.example/nginx"}]);
    w.instance("app", json!({"timoni": {}, "kustomize": {"images": images}, "values": {"test": {"enabled": true}}}));
    w.await_condition("app", "Reconciling", "before wave 2");
    assert_contains(
        &w.api.object("Deployment/app-web").to_string(),
        &["mirror.example/nginx:1.28"],
    );
}

#[test]
fn fields_that_timoni_sets_itself_are_refused_at_admission() {
    let w = world();
    for fields in
        [json!({"expressions": ["a"]}), json!({"inputs": ["./a"]}), json!({"valuesPath": "a"})]
    {
        let mut instance = w.manifest("app", &fields);
        instance["spec"]["timoni"] = json!({});
        assert_contains(
            &format!("{:?}", w.api.try_apply(&instance).unwrap_err()),
            &["timoni excludes"],
        );
    }
}

#[test]
fn the_cli_builds_a_module_from_flags_and_a_values_file_of_timonis() {
    let module = timoni_module();
    let mut files: Vec<_> = module.iter().map(|(name, text)| (&**name, &**text)).collect();
    files.push(("env/prod.cue", "values: greeting: \"Good \" + \"day\""));
    let line = "build --timoni --timoni-name shop --timoni-namespace web --values env/prod.cue";
    Checkout::new(&files).run(line, 0, &["greeting: Good day", "shop.web.svc", "0.0.0-devel"]);
}
