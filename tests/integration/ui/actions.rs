//! Each action is confirmed, and does what the command of its name does.

use crate::support::*;

fn world_with_plan() -> (World<'static>, String) {
    let w = world_running(&[&config_map("a", "1")]);
    w.instance("app", json!({"approval": {"required": "Always"}}));
    let digest = propose(&w, "2");
    (w, digest)
}

fn propose(w: &World, value: &str) -> String {
    w.declare(&[&config_map("a", value)]);
    await_plan(w, "app", "ApprovalRequired")["digest"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_is_for_the_plan_that_was_on_screen() {
    let (w, first) = world_with_plan();
    let (ui, browser) = open_page(&w, "instances/$NS/app");
    browser.click("Review and approve");
    browser.await_text("ins", &["k: \"2\""]);
    browser.await_text("#confirm button", &[&first]);

    let second = propose(&w, "3");
    browser.await_text("#notice", &[&format!("holds plan {second} now, and not {first}")]);
    assert_eq!(browser.texts("button"), [""; 0]);
    // A page that has lost its connection would still send the first digest.
    let late = post_form(&ui, &w.expand("instances/$NS/app/approve"), &format!("digest={first}"));
    let result = late.headers["location"].to_str().unwrap().splitn(3, '/').nth(2).unwrap();
    assert_contains(&await_page(&ui, result, "has failed").text, &["review that one"]);
    assert_eq!(live_value(&w.api, "a"), "1");

    browser.click("Review and approve");
    browser.await_text("ins", &["k: \"3\""]);
    browser.click(&format!("Approve plan {second}"));
    browser.await_text("#result", &["is done", "Applied revision"]);
    assert_eq!(live_value(&w.api, "a"), "3");
}

#[test]
fn a_closed_window_is_passed_only_on_purpose() {
    let w = world_running(&[&config_map("a", "1")]);
    w.instance(
        "app",
        json!({"windows": [{"kind": "Deny", "schedule": "* * * * *", "duration": "1h"}]}),
    );
    w.declare(&[&config_map("a", "2")]);
    await_plan(&w, "app", "WindowClosed");
    let (_ui, browser) = open_page(&w, "instances/$NS/app");
    browser.click("Review and approve");
    browser.await_text("#confirm button", &["Approve plan"]);
    assert_eq!(browser.run("return document.forms.confirm.checkValidity()"), false);
    browser.click("even if no change window is open");
    browser.click("Approve plan");
    browser.await_text("#result", &["is done"]);
    assert_eq!(live_value(&w.api, "a"), "2");
}

#[test]
fn any_two_releases_are_compared_and_one_is_pinned_and_unpinned() {
    let w = world_running(&[&config_map("a", "1")]);
    for value in ["2", "3"] {
        w.declare(&[&config_map("a", value)]);
        w.ready("app");
    }
    let (_ui, browser) = open_page(&w, "instances/$NS/app");
    browser.click_on("[name=from] [value='1']");
    // The choice outlasts an update that adds an option.
    w.instance("app", json!({"historyLimit": 5}));
    w.declare(&[&config_map("a", "4")]);
    browser.await_text("#releases li", &["Release 4", "Healthy"]);
    browser.click_on("[name=to] [value='3']");
    browser.click("Compare");
    browser.await_text("main", &["From release 1 to 3", "−\n  k: \"1\"", "+\n  k: \"3\""]);

    browser.click(&w.expand("$NS/app"));
    browser.click_on("[id='release/1'] a[href*=rollback]");
    browser.await_text("main", &["back to release 1?", "−\n  k: \"4\"", "+\n  k: \"1\""]);
    assert_eq!(live_value(&w.api, "a"), "4");
    browser.click_on("#confirm button");
    browser.await_text("#result", &["is done"]);
    browser.await_text("#releases li", &["Release 1", "pinned"]);
    assert_eq!(live_value(&w.api, "a"), "1");

    browser.click_on("#unpin");
    browser.await_text("ins", &["k: \"4\""]);
    w.declare(&["not: [yaml"]);
    browser.await_text("#notice", &["another build behind its pin"]);
    browser.click("Review and unpin");
    browser.await_text("#confirm", &["The source cannot be applied", "app.yaml"]);
    w.declare(&[&config_map("a", "3")]);
    browser.click("Review and unpin");
    browser.await_text("ins", &["k: \"3\""]);
    browser.click_on("#confirm button");
    browser.await_text("#result", &["is done"]);
    assert_eq!(live_value(&w.api, "a"), "3");
}

#[test]
fn an_instance_is_suspended_with_a_reason_resumed_and_reconciled() {
    let w = world_running(&[&config_map("a", "1")]);
    let (_ui, browser) = open_page(&w, "instances/$NS/app");
    browser.click_on("#suspend");
    browser.type_into("[name=reason]", "moving a & b");
    browser.click_on("#confirm button");
    browser.await_text("#suspended", &["moving a & b"]);
    assert_eq!(w.api.object("CueInstance/app")["spec"]["suspend"], true);

    w.declare(&[&config_map("a", "2")]);
    browser.click_on("#resume");
    browser.click_on("#confirm button");
    browser.await_text("#result", &["resume is done"]);
    assert_eq!(live_value(&w.api, "a"), "2");

    let handled = || w.api.object("CueInstance/app")["status"]["lastHandledReconcileAt"].take();
    let before = handled();
    browser.click_on("#reconcile");
    browser.click_on("#confirm button");
    browser.await_text("#result", &["reconcile is done"]);
    assert_ne!(handled(), before);
}

#[test]
fn a_suspended_instance_shows_its_pin_as_it_is_now_and_dates_the_rest() {
    let w = world_running(&[&config_map("a", "1")]);
    let (ui, app) = (serve_page(&w, &[]), w.expand("instances/$NS/app"));
    annotate(&w, "app", "pin", Some("99"));
    assert_contains(
        &await_page(&ui, &app, "Its pin cannot be applied").text,
        &["names no release"],
    );
    w.instance("app", json!({"suspend": true}));
    annotate(&w, "app", "pin", Some("1"));
    let page = await_page(&ui, &app, "The pin names release 1").text;
    assert_contains(&page, &["This dates from before it was suspended"]);
}

#[test]
fn a_read_only_page_offers_no_action_and_refuses_each() {
    let (w, digest) = world_with_plan();
    let ui = serve_page(&w, &["--read-only"]);
    let app = w.expand("instances/$NS/app");
    let before = w.api.object("CueInstance/app")["metadata"]["annotations"].take();
    let pages =
        [await_page(&ui, &app, "Healthy"), await_page(&ui, &format!("{app}/plan"), "<ins>")];
    for action in ["reconcile", "suspend", "resume", "approve", "rollback", "unpin"] {
        let (path, form) = (format!("{app}/{action}"), format!("digest={digest}&to=1"));
        assert!(pages.iter().all(|page| !page.text.contains(&path)), "{action}");
        assert_eq!(request_page(&ui.at(&format!("{path}?{form}")), &[], None).status, 403);
        assert_eq!(post_form(&ui, &path, &form).status, 403);
    }
    assert_eq!(w.api.object("CueInstance/app")["metadata"]["annotations"], before);
}
