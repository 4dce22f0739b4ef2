//! Change windows against the real clock. Their arithmetic has a table of its own, beside the code.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

const REASON: &str = "WindowClosed";

/// Returns a daily window that began an hour ago, and ends so many seconds from now.
fn ending_in(kind: &str, seconds: i64) -> Value {
    // The zone has no summer time, and is not a whole number of hours from UTC.
    let now = Timestamp::now().as_second();
    let start = now / 60 * 60 - 3600;
    let local = Timestamp::from_second(start).unwrap() + SignedDuration::from_mins(330);
    let schedule = local.strftime("%-M %-H * * *").to_string();
    let duration = format!("{}s", now + seconds - start);
    json!({"windows": [{"kind": kind, "schedule": schedule, "duration": duration, "timeZone": "Asia/Kolkata"}]})
}

#[test]
fn a_timer_wakes_the_instance_when_a_window_opens() {
    let w = world_running(&[&config_map("a", "1")]);
    w.instance("app", ending_in("Deny", 3600));
    w.ready("app");
    w.declare(&[&config_map("a", "2")]);
    await_plan(&w, "app", REASON);
    assert_held(&w.api, "a", "1");
    let opens = Timestamp::now().as_second() + 5;
    w.instance("app", ending_in("Deny", 5));
    await_value(&w.api, "a", "2");
    assert!(Timestamp::now().as_second() >= opens);
}

#[test]
fn a_rollout_that_has_begun_finishes_after_its_window_has_closed() {
    let mut w = world_running(&[&config_map("gone", "1")]);
    let late = |value| annotated(&config_map("late", value), "wave", "1");
    w.instance("app", ending_in("Allow", 3600));
    w.ready("app");
    w.declare(&[&deployment("web", 1), &late("1")]);
    w.await_condition("app", "Ready", "before wave 1");
    w.instance("app", ending_in("Allow", -60));
    w.await_condition("app", "Ready", "before wave 1");
    w.declare(&[&deployment("web", 1), &late("2")]);
    w.await_condition("app", "Pending", "which opens at");
    w.restart();
    roll_out(&w.api, "web", 1);
    await_value(&w.api, "late", "1");
    w.api.await_gone("ConfigMap/gone");
    let plan = await_plan(&w, "app", REASON);
    assert_eq!(plan["summary"], json!({"create": 0, "change": 1, "replace": 0, "delete": 0}));
}

#[test]
fn approval_comes_first_and_expedite_lets_one_plan_through() {
    let w = world_running(&[&config_map("a", "1")]);
    let mut spec = ending_in("Deny", 3600);
    spec["approval"] = json!({"required": "Always"});
    w.instance("app", spec);
    w.ready("app");
    w.declare(&[&config_map("a", "2")]);
    let plan = await_plan(&w, "app", "ApprovalRequired");
    annotate(&w, "app", "approve", plan["digest"].as_str());
    await_plan(&w, "app", REASON);
    annotate(&w, "app", "expedite", plan["digest"].as_str());
    w.ready("app");
    w.declare(&[&config_map("a", "3")]);
    let next = await_plan(&w, "app", "ApprovalRequired");
    annotate(&w, "app", "approve", next["digest"].as_str());
    await_plan(&w, "app", REASON);

    // Neither a rollback nor a deletion waits.
    pin(&w, 1);
    assert_eq!(live_value(&w.api, "a"), "1");
    w.remove("app");
    assert!(w.api.names("ConfigMap").is_empty());
}

#[test]
fn a_window_that_cannot_be_read_applies_nothing_new() {
    let w = world_running(&[&config_map("a", "1")]);
    let window =
        json!({"kind": "Deny", "schedule": "@daily", "duration": "1h", "timeZone": "Berlin"});
    w.instance("app", json!({"windows": [window]}));
    w.failed(
        "app",
        "ReconciliationFailed",
        "spec.windows[0].timeZone: \"Berlin\" is not a time zone",
    );
    w.declare(&[&config_map("a", "2")]);
    w.reconcile("app");
    assert_held(&w.api, "a", "1");
}
