//! Everything under `examples/` works as it is written.

use jiff::{SignedDuration, Timestamp, civil::Weekday, tz::TimeZone};

use crate::support::*;

/// Waits until the latest revision is held for this reason.
#[track_caller]
fn held(w: &World, name: &str, reason: &str) -> Value {
    w.await_instance(name, |it| {
        condition(it, "Pending")["reason"] == reason
            && it["status"]["plan"]["revision"] == w.revision()
    })
}

#[test]
fn every_example_becomes_ready_with_exactly_what_the_cli_builds() {
    let w = world_with(&["--allow-commands"]);
    let examples = Examples::publish(&w);
    let instances = examples.apply("");
    assert_eq!(instances.len(), 13);
    for environment in ["$NS-staging", "$NS-production"] {
        run_image(&w.api.within(&w.expand(environment)), "shop", "nginx:1.28");
    }
    complete_job(&w, "Job/orders-migrate-1-28");
    for name in ["orders", "search"] {
        run_image(&w.api, name, "nginx:1.28");
    }
    held(&w, "billing", "ApprovalRequired");
    examples.cli.run("approve billing --yes", 0, &[]);
    // Whether a window is open depends on the date.
    let checkout = w.await_instance("checkout", |it| {
        condition(it, "Ready")["status"] == "True" || it["status"]["plan"].is_object()
    });
    let expedite = json!({"cue.contrib.flux.io/expedite": checkout["status"]["plan"]["digest"]});
    w.api.patch("CueInstance/checkout", json!({"metadata": {"annotations": expedite}}));
    for instance in &instances {
        w.ready(instance["metadata"]["name"].as_str().unwrap());
    }
    assert_eq!(
        w.api.names("ConfigMap"),
        [
            "billing",
            "cache",
            "checkout",
            "greeting-dev",
            "greeting-ops",
            "notice",
            "printed-by-a-command",
            "site"
        ]
    );
    assert_eq!(
        w.api.object("ConfigMap/notice")["data"],
        json!({"message": "Deployed without Timoni", "version": "0.0.0-devel"})
    );
    assert_eq!(
        w.api.within(&w.expand("$NS-production")).object("Deployment/shop")["spec"]["replicas"],
        3
    );
    assert_eq!(w.api.names("Ingress").len(), 1);
    assert_eq!(condition(&w.ready("cache"), "Validated")["status"], "True");

    for instance in &instances {
        let name = instance["metadata"]["name"].as_str().unwrap();
        let root = instance["spec"]["root"].as_str().unwrap();
        let built = kit::documents(&examples.cli.run(
            &format!("build -f {root}/instance.yaml --name {name}"),
            0,
            &[],
        ));
        assert_eq!(built.len(), w.inventory(name).len());
        for mut object in built {
            // Applying it as the controller would change nothing: no value, and no field that it owns.
            kit::merge(
                &mut object,
                &json!({"metadata": {"labels": {"cue.contrib.flux.io/name": name, "cue.contrib.flux.io/namespace": w.api.namespace}}}),
            );
            let path = w.api.path_of(&object);
            let applied = w.api.send(
                "PATCH",
                &format!("{path}?fieldManager=cue-controller&dryRun=All"),
                "apply-patch+yaml",
                &object.to_string(),
            );
            assert_eq!(applied, w.api.send("GET", &path, "json", ""));
        }
    }
}

#[test]
fn the_policy_refuses_what_only_the_overlay_of_store_introduces() {
    let w = world();
    let mut examples = Examples::publish(&w);
    examples.apply("overlay");
    w.ready("store");
    let before = w.api.object("Deployment/store")["spec"].take();
    assert_eq!(before["replicas"], 3);
    let selector = json!({"topology.kubernetes.io/region": "eu-west"});
    assert_eq!(before["template"]["spec"]["nodeSelector"], selector);

    examples.commit("overlay/production/store.yaml", "hostNetwork: false", "hostNetwork: true");
    let origin = "; from examples/overlay/base/store.yaml:1, changed by examples/overlay/production/store.yaml";
    let message = w.failed("store", "ValidationFailed", origin);
    assert_contains(&message, &["store: spec.template.spec.hostNetwork: "]);
    assert_eq!(w.api.object("Deployment/store")["spec"], before);
}

#[test]
fn production_gets_a_revision_only_when_staging_is_healthy_with_it() {
    let w = world();
    let mut examples = Examples::publish(&w);
    let [staging, production] =
        ["$NS-staging", "$NS-production"].map(|name| w.api.within(&w.expand(name)));
    let promote = |from: Option<&str>, to: &str| {
        staging.await_object("Deployment/shop", |it| image(it) == to);
        w.failed("shop-production", "DependencyNotReady", "shop-staging");
        let live = production.get("Deployment/shop");
        assert_eq!(live.as_ref().and_then(|it| image(it).as_str()), from);
        run_image(&staging, "shop", to);
        run_image(&production, "shop", to);
        w.ready("shop-production");
    };
    examples.apply("environments");
    promote(None, "nginx:1.28");
    examples.commit("environments/base.cue", "nginx:1.28", "nginx:1.29");
    promote(Some("nginx:1.28"), "nginx:1.29");
}

#[test]
fn each_change_to_billing_waits_for_its_own_approval() {
    let w = world();
    let mut examples = Examples::publish(&w);
    let currency = || w.api.object("ConfigMap/billing")["data"]["currency"].take();
    examples.apply("approval");
    held(&w, "billing", "ApprovalRequired");
    assert_eq!(w.api.get("ConfigMap/billing"), None);
    examples.cli.run("approve billing --yes", 0, &[]);
    assert_eq!(currency(), "EUR");

    examples.commit("approval/billing.cue", "EUR", "CHF");
    held(&w, "billing", "ApprovalRequired");
    let plan = examples.cli.command("plan billing").output().unwrap().stdout;
    assert_contains(&String::from_utf8(plan).unwrap(), &["currency: EUR", "currency: CHF"]);
    assert_eq!(currency(), "EUR");
    examples.cli.run("approve billing --yes", 0, &[]);
    assert_eq!(currency(), "CHF");
}

#[test]
fn the_freeze_holds_all_but_an_urgent_fix_and_the_correction_of_drift() {
    let w = world();
    let mut examples = Examples::publish(&w);
    let provider = || w.api.object("ConfigMap/checkout")["data"]["provider"].take();
    let days = |count: i64| SignedDuration::from_hours(24 * count);
    // The freeze is moved to yesterday, so that it is in force on any date.
    let now = Timestamp::now();
    let yesterday = (now - days(1)).to_zoned(TimeZone::UTC);
    examples.commit(
        "freeze/instance.yaml",
        "20 DEC",
        &format!("{} {}", yesterday.day(), yesterday.month()),
    );
    examples.apply("freeze");
    let instance = held(&w, "checkout", "WindowClosed");
    assert_eq!(w.api.get("ConfigMap/checkout"), None);
    let message = condition(&instance, "Pending")["message"].as_str().unwrap();
    let opens: Timestamp = message
        .split_once("opens at ")
        .unwrap()
        .1
        .split_inclusive('Z')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!((now + days(12)..now + days(17)).contains(&opens), "{message}");
    // Nine o'clock in Berlin is seven or eight in UTC.
    let opens = opens.to_zoned(TimeZone::UTC);
    assert!(matches!(opens.hour(), 7 | 8), "{message}");
    assert!(
        !matches!(opens.weekday(), Weekday::Friday | Weekday::Saturday | Weekday::Sunday),
        "{message}"
    );

    examples.cli.run("approve checkout --ignore-windows --yes", 0, &[]);
    assert_eq!(provider(), "cards");

    examples.commit("freeze/checkout.cue", "cards", "invoices");
    held(&w, "checkout", "WindowClosed");
    w.api.patch("ConfigMap/checkout", json!({"data": {"provider": "edited"}}));
    until("the edit to be undone", || provider() != "edited");
    assert_eq!(provider(), "cards");

    let always = json!([{"kind": "Allow", "schedule": "@daily", "duration": "48h"}]);
    w.api.patch("CueInstance/checkout", json!({"spec": {"windows": always}}));
    w.ready("checkout");
    assert_eq!(provider(), "invoices");
}

#[test]
fn a_stuck_rollout_of_search_is_rolled_back_and_the_next_commit_goes_through() {
    let w = world();
    let mut examples = Examples::publish(&w);
    examples.apply("rollback");
    run_image(&w.api, "search", "nginx:1.28");
    w.ready("search");

    examples.commit("rollback/search.cue", "nginx:1.28", "nginx:broken");
    let live = w.api.await_object("Deployment/search", |it| image(it) == "nginx:broken");
    let stuck =
        json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    w.api.set_status(
        "Deployment/search",
        json!({"observedGeneration": live["metadata"]["generation"], "conditions": stuck}),
    );
    run_image(&w.api, "search", "nginx:1.28");
    w.failed("search", "RolledBack", "ProgressDeadlineExceeded");
    examples.cli.run("history search", 0, &["Failed", "Healthy"]);

    examples.commit("rollback/search.cue", "nginx:broken", "nginx:1.29");
    run_image(&w.api, "search", "nginx:1.29");
    assert_eq!(w.ready("search")["status"]["release"], 3);
}

#[test]
fn each_version_of_orders_is_rolled_out_only_after_its_migration() {
    let w = world();
    let mut examples = Examples::publish(&w);
    let migrate = |job: &str, from: Option<&str>, to: &str| {
        w.await_condition("orders", "Ready", &format!("Waiting before wave 0: Job/$NS/{job}"));
        let live = w.api.get("Deployment/orders");
        assert_eq!(live.as_ref().and_then(|it| image(it).as_str()), from);
        complete_job(&w, &format!("Job/{job}"));
        run_image(&w.api, "orders", to);
        w.settled("orders");
        until("the earlier Job to go", || w.api.names("Job") == [job]);
    };
    examples.apply("migration");
    migrate("orders-migrate-1-28", None, "nginx:1.28");
    examples.commit("migration/orders.cue", "1.28", "1.29");
    migrate("orders-migrate-1-29", Some("nginx:1.28"), "nginx:1.29");
}

#[test]
fn the_site_gets_new_pods_exactly_when_a_page_changes() {
    let w = world();
    let mut examples = Examples::publish(&w);
    examples.apply("site");
    let pod_templates = || {
        w.ready("site");
        w.api.object("Deployment/site")["metadata"]["generation"].take()
    };
    assert_eq!(pod_templates(), 1);
    examples.commit("site/site.cue", "// Each file", "// Every file");
    assert_eq!(pod_templates(), 1);
    examples.commit("site/pages/index.html", "Welcome", "Hello");
    assert_eq!(pod_templates(), 2);
    let pages = json!({"404.html": "<h1>Not found</h1>\n", "index.html": "<h1>Hello</h1>\n"});
    assert_eq!(w.api.object("ConfigMap/site")["data"], pages);
}
