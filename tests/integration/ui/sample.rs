//! Every page, over the fleet that `make up` shows.

use std::process::Command;

use kit::{
    Browser, Controller, Flux, Ui,
    browser::{ENTER, TAB},
    sample::{self, PAGES, Sample},
};

use crate::support::*;

/// The fleet takes a control plane of its own, so one test goes through all of it.
#[test]
fn someone_on_call_finds_what_is_broken_what_changed_and_the_way_back() {
    let (plane, flux) = (Plane::start().with_crds(), Flux::start());
    let mut command = Command::new(CONTROLLER);
    command.env("RUNTIME_NAMESPACE", "default");
    let _controller = Controller::start(&mut command, &plane.kubeconfig(&plane.controller_token));
    let _sample = Sample::deploy(&plane, &flux);
    let (ui, browser) =
        (Ui::start(CLI, &plane.kubeconfig(&plane.admin_token), &[]), Browser::shared());

    the_fleet_puts_trouble_first_and_filters(&ui, &browser);
    the_graph_shows_where_a_revision_has_got_to(&ui, &browser);
    the_policies_list_violators_and_exemptions(&ui, &browser);
    every_page_fits_a_phone_and_has_both_themes(&ui, &browser);
    the_keyboard_leads_from_a_failing_pod_to_a_rollback(&ui, &browser);
    let restored = plane.api("shop").object("Deployment/checkout");
    assert_eq!(
        restored["spec"]["template"]["spec"]["containers"][0]["image"],
        "registry.example/checkout:2.3.1"
    );
}

fn the_fleet_puts_trouble_first_and_filters(ui: &Ui, browser: &Browser) {
    browser.open(&ui.url);
    let counts = [
        "11\nAll",
        "2\nFailing",
        "1\nProgressing",
        "2\nPending",
        "1\nDrifted",
        "1\nViolating",
        "1\nSuspended",
        "3\nReady",
    ];
    browser.await_text("#counts", &counts);
    assert_eq!(browser.texts("#fleet .name")[..3], ["shop/checkout", "shop/search", "shop/mailer"]);
    browser.await_text(
        "#fleet tr",
        &["shop/reports", "Suspended", "The warehouse is being moved", "behind"],
    );

    browser.click("Failing");
    until("the filter", || browser.texts("#fleet .name") == ["shop/checkout", "shop/search"]);
    browser.type_into("#words", "conflicting");
    browser.await_text(".count", &["1\nAll"]);
    until("the search", || browser.texts("#fleet .name") == ["shop/search"]);
    assert_eq!(
        browser.run("return [location.search, document.activeElement.id]"),
        json!(["?state=failing&q=conflicting", "words"])
    );

    browser.click("shop/search");
    browser.await_text(
        "#failing",
        &[
            "The build fails",
            "conflicting values",
            "\n    apps/search/app.cue:3:",
            "Release 1 stays in place",
        ],
    );
}

fn the_graph_shows_where_a_revision_has_got_to(ui: &Ui, browser: &Browser) {
    browser.open(&ui.at("graph"));
    browser.await_text(".node", &["shop", "GitRepository", "4 of 8"]);
    browser.await_text(".node", &["storefront", "Pending", "behind"]);
    browser.await_text(".node", &["catalog", "Ready", "newest"]);
    let edges =
        ["source", "parent", "dependency"].map(|it| browser.texts(&format!(".scroll .{it}")).len());
    assert_eq!(edges, [8, 2, 4]);
    browser.click_on(".node.drifted rect");
    browser.await_text("#facts", &["Declared by", "flux-system/platform"]);
}

fn the_policies_list_violators_and_exemptions(ui: &Ui, browser: &Browser) {
    browser.open(&ui.at("instances/shop/reviews"));
    browser.await_text(
        "#violating li",
        &["Deployment/shop/reviews", "containers.0.resources", "Audit"],
    );
    browser.click("memory-limits");
    browser.await_text(".policy:target", &["1 violator", "shop/reviews", "sample=true"]);
    browser.await_text(".violators li", &["shop/reports", "Exempt: Its month-end run"]);
    browser.await_text(".exemptions li", &["*/shop/reports", "Expires in "]);
    browser.await_text(".exemptions li", &["Load test", "Expired ", "days ago"]);
    browser.await_text(".policy", &["not-privileged", "No violator"]);
}

fn every_page_fits_a_phone_and_has_both_themes(ui: &Ui, browser: &Browser) {
    browser.set_size(360, 720);
    for (name, path) in PAGES {
        sample::show(browser, ui, path);
        assert_eq!(
            browser.run("return document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{name}"
        );
        assert_eq!(browser.run("return document.querySelectorAll('h1').length"), 1, "{name}");
    }
    browser.set_size(1280, 900);
    let [light, dark] = [false, true].map(|is_dark| {
        browser.set_dark(is_dark);
        browser
            .run("return Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")
    });
    assert!(light.as_u64() > Some(200) && dark.as_u64() < Some(50), "{light} {dark}");
}

fn the_keyboard_leads_from_a_failing_pod_to_a_rollback(ui: &Ui, browser: &Browser) {
    let follow = |text: &str| {
        until(text, || {
            browser.press(TAB);
            browser.texts(":focus-visible").concat().contains(text)
        });
        browser.press(ENTER);
    };
    browser.open(&ui.url);
    follow("shop/checkout");
    let pod = "pod checkout-7c9f6d5b3-x2k4p is in CrashLoopBackOff after OOMKilled";
    browser.await_text("#objects", &["WAVE 0", "Healthy", "WAVE 1", "Unhealthy", pod]);
    browser.await_text("#events li", &["HealthCheckFailed"]);
    follow("Roll back to release 2");
    browser.await_text("del", &["−", "memory: 32Mi"]);
    browser.await_text("ins", &["+", "memory: 256Mi"]);
    follow("Roll back to release 2");
    browser.await_text("#result", &["is done", "release 2 is pinned"]);
    browser.await_text("#objects li", &["Deployment", "Healthy"]);
    browser.await_text(".titled", &["Pinned"]);
    follow("Review and unpin");
    browser.await_text("#confirm", &["has the content of release 3, which has failed"]);
}
