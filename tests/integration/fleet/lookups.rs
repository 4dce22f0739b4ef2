//! `spec.lookups`.

use crate::support::*;

/// Declares a ConfigMap for each row.
const COPIES: &str = r#"package app
values: rows: [...]
out: [for row in values.rows {apiVersion: "v1", kind: "ConfigMap", metadata: name: "of-\(row.metadata.name)", data: k: row.data.k}]"#;

/// Declares the ConfigMap `found`, with whatever was found as JSON.
const DUMP: &str = r#"package app
import "encoding/json"
values: rows: _ | *"nothing"
out: {apiVersion: "v1", kind: "ConfigMap", metadata: name: "found", data: k: json.Marshal(values.rows)}"#;

fn copying(more: &Value) -> World<'static> {
    let w = world();
    w.api.apply(&[row("a", "yes", "1"), row("b", "yes", "2"), row("c", "no", "3")].join("\n---\n"));
    w.publish(&[("app.cue", COPIES)]);
    w.instance("app", looking_up(more));
    w.ready("app");
    w
}

fn copies(w: &World) -> Vec<String> {
    w.api.names("ConfigMap").into_iter().filter(|name| name.starts_with("of-")).collect()
}

#[test]
fn a_selector_follows_objects_that_come_change_and_go() {
    let w = copying(&json!({}));
    assert_eq!(copies(&w), ["of-a", "of-b"]);
    w.api.apply(&row("a", "yes", "changed"));
    await_value(&w.api, "of-a", "changed");
    w.api.apply(&row("c", "yes", "3"));
    await_value(&w.api, "of-c", "3");
    w.api.apply(&row("b", "no", "2"));
    w.api.await_gone("ConfigMap/of-b");
    w.api.delete("ConfigMap/a");
    w.api.await_gone("ConfigMap/of-a");
    assert_eq!(copies(&w), ["of-c"]);
}

#[test]
fn a_change_to_another_field_is_read_and_wakes_nothing() {
    let w = copying(&json!({}));
    let reconciles = w.controller.reconciles("app");
    for round in ["1", "2"] {
        w.proxy.take();
        w.api.patch("ConfigMap/a", json!({"data": {"other": round}}));
        until("the listing", || {
            w.proxy.take().iter().any(|it| it.path.contains("labelSelector=row"))
        });
    }
    assert_eq!((w.controller.reconciles("app"), w.controller.builds()), (reconciles, 1));
}

#[test]
fn a_failed_or_empty_listing_deletes_nothing() {
    let w = copying(&json!({"optional": true}));
    for status in [403, 404, 500] {
        w.proxy.spoil(move |it| {
            it.path.contains("labelSelector=row").then_some(Fault::Refuse(status))
        });
        w.api.patch("ConfigMap/a", json!({"data": {"other": status.to_string()}}));
        w.failed(
            "app",
            "BuildFailed",
            "spec.lookups[0]: cannot read ConfigMap/$NS/* with the labels row=yes",
        );
        w.proxy.heal();
        w.ready("app");
    }
    w.instance("app", looking_up(&json!({"optional": true, "kind": "ConfigMaps"})));
    w.failed("app", "BuildFailed", "does not serve ConfigMaps");
    let mut fields = looking_up(&json!({"selector": {"matchLabels": {"row": "later"}}}));
    fields["allowEmpty"] = true.into();
    w.instance("app", fields);
    w.failed("app", "BuildFailed", "found no ConfigMap/$NS/* with the labels row=later");
    assert_eq!(copies(&w), ["of-a", "of-b"]);
    assert_held(&w.api, "of-a", "1");

    w.api.apply(&row("c", "later", "3"));
    w.api.await_gone("ConfigMap/of-a");
}

#[test]
fn a_name_gives_one_object_or_if_it_is_optional_none() {
    let w = world();
    w.publish(&[("app.cue", DUMP)]);
    w.instance("app", looking_up(&json!({"selector": null, "name": "a", "optional": true})));
    await_value(&w.api, "found", r#""nothing""#);
    w.api.apply(&row("a", "no", "1"));
    await_value(&w.api, "found", r#"{"data":{"k":"1"},"metadata":{"name":"a"}}"#);

    let fields =
        json!({"selector": null, "kind": "Namespace", "name": "$NS", "fields": ["/status/phase"]});
    w.instance("app", looking_up(&fields));
    await_value(&w.api, "found", r#"{"status":{"phase":"Active"}}"#);
}

#[test]
fn a_tenant_looks_up_only_what_its_account_may_read() {
    let mut w = world();
    grant_tenant(&w.api, &["configmaps"]);
    w.api.apply(&namespace("$NS-other"));
    w.api.within(&w.expand("$NS-other")).apply(&row("a", "yes", "theirs"));
    w.api.apply(&secret("a", &json!({"k": "hunter22"})));
    w.publish(&[("app.cue", DUMP)]);
    let look_up = |w: &World, more: Value| {
        let mut fields = looking_up(&more);
        fields["serviceAccountName"] = "tenant".into();
        w.instance("app", fields);
    };
    for more in [
        json!({"kind": "Secret", "selector": null, "name": "a", "optional": true}),
        json!({"kind": "Secret", "selector": {"matchLabels": null}, "fields": ["/metadata/name"]}),
        json!({"kind": "Secret", "selector": null, "name": "a", "cluster": "Target"}),
        json!({"kind": "Namespace"}),
        json!({"namespace": "$NS-other"}),
    ] {
        look_up(&w, more);
        w.failed("app", "BuildFailed", "User \"system:serviceaccount:$NS:tenant\" cannot");
    }
    w.restart_with(&["--no-cross-namespace-refs"]);
    w.failed("app", "AccessDenied", "ConfigMap/$NS-other/* is in another namespace");
    assert_eq!(w.api.get("ConfigMap/found"), None);
}

#[test]
fn a_secrets_data_is_masked_and_releases_are_never_found() {
    let w = world();
    let copy = "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter22, a: b}}";
    w.api.apply(&merged(&secret("a", &json!({"k": "hunter22"})), copy));
    w.publish(&[("app.cue", DUMP)]);
    let all = json!({"kind": "Secret", "selector": {"matchLabels": null}, "fields": ["/metadata/name", "/metadata/annotations"]});
    w.instance("app", looking_up(&all));
    w.ready("app");
    w.reconcile("app");
    let found = live_value(&w.api, "found");
    assert_contains(&found, &[r#"{"annotations":{"a":"b"},"name":"a"}"#]);
    assert!(!found.contains("cue.release"), "{found}");
    assert_eq!(stored_releases(&w.api)[0], "v1");

    let source = "package app\nimport \"encoding/base64\"\nvalues: rows: data: k: \"x\"\nout: \"\\(base64.Decode(null, values.rows.data.k))\" & \"y\"";
    w.publish(&[("app.cue", source)]);
    w.instance("app", looking_up(&json!({"kind": "Secret", "selector": null, "name": "a"})));
    let message = w.failed("app", "BuildFailed", "***");
    assert!(!message.contains("hunter22") && !message.contains("aHVudGVy"), "{message}");
    w.instance(
        "app",
        looking_up(&json!({"kind": "Secret", "selector": null, "name": "cue.release.v1.app.v1"})),
    );
    w.failed("app", "BuildFailed", "found no Secret/$NS/cue.release");
}

#[test]
fn a_lookup_reads_our_own_cluster_unless_it_names_the_target() {
    let w = world();
    let there = remote(&w);
    w.api.apply(&row("a", "yes", "here"));
    there.apply(&row("a", "yes", "there"));
    w.publish(&[("app.cue", COPIES)]);
    for (cluster, expected) in [(json!(null), "here"), (json!("Target"), "there")] {
        let mut fields = looking_up(&json!({"cluster": cluster}));
        kit::merge(&mut fields, &remote_spec());
        w.instance("app", fields);
        await_value(&there, "of-a", expected);
    }
    there.apply(&row("a", "yes", "changed"));
    await_value(&there, "of-a", "changed");
    let built = Checkout::of(&w, &[("app.cue", COPIES)]);
    w.ready("app");
    built.run("diff app", 0, &["no changes"]);
}

#[test]
fn an_object_moves_with_its_row_even_if_the_new_owner_reads_that_late() {
    let w = copying(&json!({}));
    w.instance("other", looking_up(&json!({"selector": {"matchLabels": {"row": "no"}}})));
    w.ready("other");
    let uid = w.api.uid("ConfigMap/of-a");
    w.proxy.spoil(|it| it.path.contains("labelSelector=row%3Dno").then_some(Fault::Refuse(403)));
    w.api.apply(&row("a", "no", "1"));
    w.await_condition("app", "PrunePending", "$NS/other");
    w.proxy.heal();
    until("the move", || w.inventory("app") == ["of-b__ConfigMap"]);
    assert_eq!((w.api.uid("ConfigMap/of-a"), owner(&w, "ConfigMap/of-a")), (uid, json!("other")));
}

#[test]
fn an_object_moves_with_its_row_in_a_remote_cluster_even_if_the_new_owner_fails() {
    let w = world();
    let there = remote(&w);
    there.apply(&[row("a", "yes", "1"), row("b", "yes", "2"), row("c", "no", "3")].join("\n---\n"));
    w.publish(&[(
        "app.cue",
        &format!(
            "{COPIES}\nvalues: most: int\nif len(values.rows) > values.most {{out: \"too many\"}}"
        ),
    )]);
    let instance = |name, label, most| {
        let lookup = json!({"cluster": "Target", "selector": {"matchLabels": {"row": label}}});
        let mut fields = looking_up(&lookup);
        kit::merge(&mut fields, &remote_spec());
        fields["values"] = json!({"most": most});
        w.instance(name, fields);
        w.ready(name);
    };
    instance("app", "yes", 2);
    instance("other", "no", 1);
    let uid = there.uid("ConfigMap/of-a");
    there.apply(&row("a", "no", "1"));
    w.failed("other", "BuildFailed", "too many");
    w.await_condition("app", "PrunePending", "$NS/other");

    let cli = Checkout::of(&w, &[]);
    cli.run("get app", 0, &["PrunePending; Applied"]);
    cli.run("reconcile app", 0, &["not deleted yet: ", "of-a"]);
    instance("other", "no", 2);
    until("the move", || w.inventory("app") == ["of-b__ConfigMap"]);
    assert_eq!(there.uid("ConfigMap/of-a"), uid);
}

#[test]
fn one_bad_child_blocks_none_of_its_siblings() {
    let w = world();
    let child = w.manifest("NAME", &json!({"path": "PATH", "interval": "INTERVAL"})).to_string();
    let child = child
        .replace("\"NAME\"", "row.metadata.name")
        .replace("\"PATH\"", "\"children/\\(row.metadata.name)\"")
        .replace("\"INTERVAL\"", "row.data.k");
    w.publish(&[
        (
            "app.cue",
            &format!("package app\nvalues: rows: [...]\nout: [for row in values.rows {child}]"),
        ),
        ("children/broken/a.yaml", "not: a manifest"),
        ("children/good/a.yaml", &config_map("of-good", "1")),
    ]);
    for (name, interval) in [("broken", "1h"), ("good", "1h"), ("refused", "soon")] {
        w.api.apply(&row(name, "yes", interval));
    }
    w.instance("app", looking_up(&json!({})));
    w.failed("app", "ReconciliationFailed", "CueInstance/$NS/refused dry-run failed");
    w.failed("broken", "BuildFailed", "");
    w.ready("good");
    w.api.delete("ConfigMap/refused");
    w.ready("app");
}

#[test]
fn a_lookup_that_cannot_work_is_refused() {
    let w = world();
    for more in [
        json!({"name": "a"}),
        json!({"selector": null}),
        json!({"fields": []}),
        json!({"fields": ["data.k"]}),
    ] {
        assert!(w.api.try_apply(&w.manifest("app", &looking_up(&more))).is_err(), "{more}");
    }
    w.publish(&[("app.cue", COPIES)]);
    w.instance("app", looking_up(&json!({"selector": {"matchLabels": {"row": "yes,!a"}}})));
    w.await_condition("app", "Stalled", "\"yes,!a\" is not the key or value of a label");
}

#[test]
fn the_cli_answers_from_data_and_from_the_cluster() {
    let w = copying(&json!({}));
    let instance = w.manifest("app", &looking_up(&json!({}))).to_string();
    let rows = [row("b", "yes", "from a file"), row("d", "yes", "4"), row("e", "no", "5")];
    let cli = Checkout::of(
        &w,
        &[
            ("src/app.cue", COPIES),
            ("i.yaml", &instance),
            ("data/rows.yaml", &rows.join("\n---\n")),
        ],
    );
    let built = |flags: &str| -> Vec<_> {
        let objects = kit::documents(&cli.run(&format!("build src -f i.yaml {flags}"), 0, &[]));
        objects.iter().map(|it| it["data"]["k"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(built("--data data"), ["from a file", "4"]);
    assert_eq!(built("--from-cluster"), ["1", "2"]);
    assert_eq!(built("--from-cluster --data data"), ["1", "from a file", "4"]);
    cli.run(
        "build src -f i.yaml",
        2,
        &["no file holds ConfigMap/$NS/* with the labels row=yes; give it with --data"],
    );
    cli.run("vet src -f i.yaml --data data", 0, &["in 2 objects"]);
    cli.run("diff app src", 0, &["no changes"]);
    cli.run("diff app src --data data", 1, &["of-d", "from a file"]);
    cli.write(&[("unlabelled.yaml", &config_map("a", "1"))]);
    assert_eq!(built("--from-cluster --data unlabelled.yaml"), ["2"]);
    cli.run("diff app src --data unlabelled.yaml", 1, &["of-a"]);
}

#[test]
fn a_review_takes_a_services_fields_only_from_data() {
    let lookup =
        json!({"selector": null, "kind": "Service", "name": "db", "fields": ["/spec/clusterIP"]});
    let fields = looking_up(&lookup).to_string();
    let source =
        DUMP.replace("json.Marshal(values.rows)", "json.Marshal(values.rows.spec.clusterIP)");
    let cli = Checkout::new(&[
        ("repo/app.yaml", &instance_of("app", "app", &fields[1..fields.len() - 1])),
        ("repo/db.yaml", &instance_of("db", "db", "")),
        ("repo/app/app.cue", &source),
        ("repo/db/service.yaml", &service("db")),
        ("data/db.yaml", &merged(&service("db"), "spec: {clusterIP: 10.0.0.1}")),
    ]);
    cli.run("vet --all repo", 0, &["not checked: spec.lookups[0]: no file holds Service/apps/db"]);
    cli.run("vet --all repo --data data --strict", 0, &["2 instances, with 2 objects"]);
}
