//! Passing faults raise no alarm, and none stops the controller.

use std::collections::HashSet;

use kit::Relay;

use crate::support::*;

fn errors(w: &World) -> Vec<Value> {
    w.notifications().into_iter().filter(|event| event["severity"] == "error").collect()
}

#[test]
fn a_request_that_fails_once_is_repeated_quietly() {
    let faults: [fn() -> Fault; 6] = [
        || Fault::Throttle(0),
        || Fault::Refuse(500),
        || Fault::Refuse(503),
        || Fault::Refuse(504),
        || Fault::LoseAnswer,
        || Fault::CutOff,
    ];
    let w = world_running(&[&config_map("a", "0")]);
    for (round, fault) in faults.into_iter().enumerate() {
        let mut failed = HashSet::new();
        w.proxy.spoil(move |request| {
            let request = (request.method.clone(), request.path.clone());
            (!failed.remove(&request) && failed.insert(request)).then(fault)
        });
        let name = format!("new{round}");
        w.declare(&[&config_map("a", &name), &config_map(&name, "1")]);
        w.settled("app");
        assert_eq!(w.api.names("ConfigMap"), ["a", &name]);
    }
    assert_eq!(errors(&w), [] as [Value; 0]);
}

#[test]
fn a_fault_that_lasts_is_reported() {
    let w = world();
    w.proxy.spoil(|request| request.path.contains("/configmaps/").then_some(Fault::Throttle(0)));
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({}));
    w.failed("app", "ReconciliationFailed", "ConfigMap/$NS/a read failed");
    w.proxy.heal();
    w.ready("app");
}

#[test]
fn requests_without_an_answer_hold_no_slot_and_are_repeated() {
    let w = world_with(&["--concurrent=1"]);
    let mut is_first = true;
    w.proxy.spoil(move |request| {
        let hangs = request.path.contains("/configmaps/stuck") && std::mem::take(&mut is_first);
        hangs.then_some(Fault::Hang)
    });
    w.publish(&[
        ("stuck/a.yaml", &config_map("stuck", "1")),
        ("other/a.yaml", &config_map("other", "1")),
    ]);
    w.instance("stuck", json!({"path": "stuck", "timeout": "1h"}));
    until("it to be stuck", || !requests_for(&w, &["configmaps"]).is_empty());
    w.instance("other", json!({"path": "other"}));
    w.ready("other");
    assert!(w.api.get("ConfigMap/stuck").is_none());
    w.ready("stuck");
    assert_eq!(errors(&w), [] as [Value; 0]);
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let mut w = world();
    let relay = Relay::start(&w.proxy.url);
    w.proxy.url.clone_from(&relay.url);
    w.restart();
    // Concurrent requests leave several idle connections behind.
    let maps = ["a", "b", "c", "d"].map(|name| config_map(name, "1"));
    w.declare(&maps.each_ref().map(String::as_str));
    w.instance("app", json!({}));
    w.ready("app");
    relay.silence();
    w.api.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    await_value(&w.api, "a", "1");
    w.declare(&[&config_map("a", "2")]);
    w.ready("app");
}

#[test]
fn an_instance_that_feeds_itself_meets_the_brake() {
    let w = world();
    let clock = r#"package clock
        values: _
        _now: string @tag(now,var=now)
        out: {apiVersion: "v1", kind: "ConfigMap", metadata: name: "input", data: k: _now}"#;
    w.publish(&[("a.cue", clock)]);
    let input = json!([{"kind": "ConfigMap", "name": "input", "allKeys": true, "optional": true}]);
    let start = std::time::Instant::now();
    w.instance("app", json!({"expressions": ["out"], "valuesFrom": input}));
    until("the loop to outlast the burst", || w.controller.reconciles("app") >= 16);
    // The first reconcile has a new revision, ten are the burst, and each of the rest has waited.
    assert!(start.elapsed().as_secs() >= 4);
    w.declare(&[&config_map("input", "calm")]);
    w.instance("app", json!({"valuesFrom": input}));
    w.ready("app");
}
