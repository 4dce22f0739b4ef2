//! A small fleet with something in each state, for `make up` and for pictures of the web page.

mod workloads;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use self::workloads::Workloads;
use crate::{Api, Browser, Flux, Plane, ROOT, Ui, condition, merge, read_tree};

/// Each commit replaces the `app` of these folders.
const COMMITS: [&[(&str, &str)]; 3] = [
    &[
        ("billing", r#"version: "4.0.2", settings: CURRENCY: "EUR""#),
        ("catalog", r#"version: "1.18.0", replicas: 3"#),
        ("checkout", r#"version: "2.3.0", settings: PAYMENT_TIMEOUT: "30s""#),
        ("mailer", r#"version: "0.9.1""#),
        ("reports", r#"version: "1.2.0", memory: """#),
        ("reviews", r#"version: "3.1.4""#),
        ("search", r#"version: "7.0.0""#),
        ("storefront", r#"version: "5.6.0", replicas: 4"#),
    ],
    &[("checkout", r#"version: "2.3.1", settings: PAYMENT_TIMEOUT: "30s""#)],
    &[
        (
            "billing",
            r#"version: "4.1.0", replicas: 3, settings: {CURRENCY: "EUR", VAT_RATE: "19"}"#,
        ),
        ("checkout", r#"version: "2.4.0", memory: "32Mi", settings: PAYMENT_TIMEOUT: "10s""#),
        ("mailer", r#"version: "1.0.0-rc1""#),
        ("reviews", r#"version: "3.2.0", memory: """#),
        ("search", "version: 7.1"),
        ("storefront", r#"version: "5.7.0", replicas: 4"#),
    ],
];

/// The pages that between them show all there is, each with a name for its picture. A `|` is
/// followed by a link to click there.
pub const PAGES: [(&str, &str); 17] = [
    ("fleet", ""),
    ("graph", "graph"),
    ("policies", "policies"),
    ("unhealthy", "instances/shop/checkout"),
    ("build-error", "instances/shop/search"),
    ("held", "instances/shop/billing"),
    ("drifted", "instances/data/cache"),
    ("violating", "instances/shop/reviews"),
    ("parent", "instances/flux-system/platform"),
    ("diff", "instances/shop/checkout/diff?from=1&to=3"),
    ("plan", "instances/shop/billing/plan"),
    ("rollback", "instances/shop/checkout|Roll back to release 2"),
    ("approve", "instances/shop/billing|Review and approve"),
    ("refused", "instances/shop/reports/reconcile"),
    ("suspend", "instances/shop/catalog/suspend"),
    ("no-match", "?q=nothing&policy=memory-limits"),
    ("missing", "instances/shop/basket"),
];

/// Shows one of [`PAGES`], and waits until all of it is read.
pub fn show(browser: &Browser, ui: &Ui, page: &str) {
    let (path, link) = page.split_once('|').unwrap_or((page, ""));
    browser.open(&ui.at(path));
    if !link.is_empty() {
        browser.click(link);
        browser.await_text("#confirm", &[]);
    }
    browser.await_none(".loading");
}

/// Its Deployments get a status for as long as this lives.
pub struct Sample {
    _workloads: Workloads,
}

impl Sample {
    /// Returns once every instance is in its state. A controller must serve the whole cluster.
    pub fn deploy(plane: &Plane, flux: &Flux) -> Self {
        let (system, shop) = (plane.api("flux-system"), plane.api("shop"));
        let sample = Self { _workloads: Workloads::start(system.clone()) };
        system.apply("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}");
        let services =
            [("cache", r#"version: "8.0.1""#), ("postgres", r#"version: "17.2", replicas: 1"#)];
        publish(flux, &system, "platform", &services);
        instance(
            &system,
            "platform",
            json!({"sourceRef": {"name": "platform"}, "path": "./platform"}),
        );
        await_reason(&system, "platform", "ReconciliationSucceeded");
        policies(&system);

        let mut apps = COMMITS[0].to_vec();
        let mut revision = publish(flux, &system, "shop", &apps);
        for (name, _) in COMMITS[0] {
            let mut spec = json!({"path": format!("./apps/{name}"), "targetNamespace": "shop", "wait": true, "timeout": "24h"});
            merge(&mut spec, &particulars(name));
            instance(&shop, name, spec);
        }
        for commit in &COMMITS[1..] {
            for (name, _) in &apps {
                shop.await_object(&format!("CueInstance/{name}"), |it| {
                    it["status"]["lastAppliedRevision"] == revision
                });
            }
            if *commit == COMMITS[2] {
                shop.patch(
                    "CueInstance/billing",
                    json!({"spec": {"approval": {"required": "Always"}}}),
                );
                let reason =
                    json!({"cue.contrib.flux.io/suspend-reason": "The warehouse is being moved"});
                shop.patch(
                    "CueInstance/reports",
                    json!({"metadata": {"annotations": reason}, "spec": {"suspend": true}}),
                );
            }
            apps.retain(|(name, _)| commit.iter().all(|(changed, _)| changed != name));
            apps.extend(*commit);
            revision = publish(flux, &system, "shop", &apps);
        }
        await_states(&shop);
        sample
    }
}

fn particulars(app: &str) -> Value {
    match app {
        "catalog" | "checkout" => json!({"dependsOn": [{"name": "postgres", "namespace": "data"}]}),
        "storefront" => json!({"dependsOn": [{"name": "checkout"}, {"name": "catalog"}]}),
        _ => json!({}),
    }
}

fn publish(flux: &Flux, api: &Api, source: &str, apps: &[(&str, &str)]) -> String {
    let mut files = read_tree(format!("{ROOT}/tests/kit/sample"));
    let policies = read_tree(format!("{ROOT}/examples/policies"));
    files.extend(policies.into_iter().map(|(name, content)| (format!("policies/{name}"), content)));
    for (name, fields) in apps {
        let text = format!("package apps\n\napp: {{name: \"{name}\", {fields}}}\n");
        files.push((format!("apps/{name}/app.cue"), text.into()));
    }
    flux.publish_files(api, &format!("GitRepository/{source}"), &files)
}

fn instance(api: &Api, name: &str, fields: Value) {
    let source = json!({"kind": "GitRepository", "name": "shop", "namespace": "flux-system"});
    let mut spec =
        json!({"interval": "10m", "prune": true, "sourceRef": source, "expressions": ["objects"]});
    merge(&mut spec, &fields);
    apply(api, "CueInstance", name, spec);
}

fn policies(api: &Api) {
    let in_days = |days: i64| {
        (Timestamp::now() + SignedDuration::from_hours(days * 24)).strftime("%F").to_string()
    };
    let exemptions = json!([
        {"namespace": "shop", "name": "reports", "reason": "Its month-end run has not been measured yet", "expires": in_days(5)},
        {"namespace": "shop", "name": "reviews", "reason": "Load test", "expires": in_days(-3)},
    ]);
    for (name, fields) in [
        (
            "memory-limits",
            json!({"schema": "#ResourceLimits", "mode": "Audit", "exemptions": exemptions}),
        ),
        ("not-privileged", json!({"schema": "#NotPrivileged", "mode": "Fail"})),
    ] {
        let source =
            json!({"kind": "GitRepository", "name": "platform", "namespace": "flux-system"});
        let mut spec = json!({"sourceRef": source, "root": "./policies", "namespaceSelector": {"matchLabels": {"sample": "true"}}});
        merge(&mut spec, &fields);
        apply(api, "CuePolicy", name, spec);
        api.await_object(&format!("CuePolicy/{name}"), |it| {
            condition(it, "Ready")["status"] == "True"
        });
    }
}

fn apply(api: &Api, kind: &str, name: &str, spec: Value) {
    let object = json!({"apiVersion": "cue.contrib.flux.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    api.try_apply(&object).unwrap();
}

fn await_reason(api: &Api, name: &str, reason: &str) {
    let has_it = |it: &Value| {
        it["status"]["conditions"].as_array().into_iter().flatten().any(|it| it["reason"] == reason)
    };
    api.await_object(&format!("CueInstance/{name}"), has_it);
}

fn await_states(shop: &Api) {
    for (name, reason) in [
        ("billing", "ApprovalRequired"),
        ("checkout", "HealthCheckFailed"),
        ("mailer", "Progressing"),
        ("reviews", "ValidationFailed"),
        ("search", "BuildFailed"),
        ("storefront", "DependencyNotReady"),
    ] {
        await_reason(shop, name, reason);
    }
    let data = shop.within("data");
    await_reason(&data, "cache", "ReconciliationSucceeded");
    data.patch_as("kubectl-edit", "Deployment/cache", "", json!({"spec": {"replicas": 5}}));
    await_reason(&data, "cache", "DriftDetected");
}
