//! `scope: Build`.

use crate::support::*;

fn with_scope(more: &Value) -> Value {
    let mut fields = json!({"mode": "Fail", "scope": "Build"});
    kit::merge(&mut fields, more);
    fields
}

#[test]
fn a_rule_about_the_whole_build_blames_the_instance_even_for_an_empty_list() {
    let (_turn, w) = policy_world();
    guard_namespace(&w);
    publish_policy(
        &w,
        "package policy\nimport \"list\"\n#Policy: list.MinItems(1) & list.MaxItems(1)",
    );
    apply_policy(&w, "p", &with_scope(&json!({"kinds": [{"kind": "Secret"}]})));
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({}));
    w.failed(
        "app",
        "ValidationFailed",
        "CueInstance/$NS/app: invalid list of objects (does not satisfy list.MinItems(1))",
    );
    let [one, two] = ["one", "two"].map(|name| secret(name, &json!({"k": "abc"})));
    w.declare(&[&one]);
    w.ready("app");
    w.declare(&[&one, &two]);
    let message = w.failed("app", "ValidationFailed", "list.MaxItems(1)");
    assert!(!message.contains("abc"), "{message}");
    let exemptions = json!([{"kind": "CueInstance", "name": "app", "reason": "r"}]);
    apply_policy(&w, "p", &with_scope(&json!({"exemptions": exemptions})));
    w.ready("app");
}

#[test]
fn an_exempt_object_hides_no_other_violation() {
    let (_turn, w) = policy_world();
    guard_namespace(&w);
    // A conflict in one item keeps `cue` from reporting the missing field of another.
    publish_policy(
        &w,
        "package policy\n#Policy: [...{data!: {k?: !=\"bad\", owner!: string}, ...}]",
    );
    apply_policy(&w, "p", &with_scope(&json!({"exemptions": [{"name": "a", "reason": "r"}]})));
    w.declare(&[&config_map("a", "bad"), &config_map("b", "1")]);
    w.instance("app", json!({}));
    w.failed("app", "ValidationFailed", "ConfigMap/$NS/b: data.owner: field is required");
    w.declare(&[&config_map("a", "bad"), &merged(&config_map("b", "1"), "data: {owner: me}")]);
    w.ready("app");
}

#[test]
fn an_error_of_the_whole_list_is_not_exempt_by_accident() {
    let (_turn, w) = policy_world();
    guard_namespace(&w);
    publish_policy(
        &w,
        "package policy\nimport \"list\"\n#Policy: list.MaxItems(1) & [...{data!: owner!: string, ...}]",
    );
    // This covers the instance, whose error hides that its objects have no owner.
    apply_policy(&w, "p", &with_scope(&json!({"exemptions": [{"name": "app*", "reason": "r"}]})));
    w.declare(&[&config_map("a", "1"), &config_map("b", "1")]);
    w.instance("app", json!({}));
    w.failed("app", "ValidationFailed", "list.MaxItems(1)");
    apply_policy(&w, "p", &with_scope(&json!({"exemptions": [{"name": "*", "reason": "r"}]})));
    w.ready("app");
}

#[test]
fn any_number_of_exempt_violators_block_nothing_and_hide_nothing() {
    let (_turn, w) = policy_world();
    guard_namespace(&w);
    publish_policy(
        &w,
        "package policy\nimport \"list\"\n#Policy: list.MaxItems(100) & [...{data!: k!: !=\"bad\", ...}]",
    );
    apply_policy(&w, "p", &with_scope(&json!({"exemptions": [{"name": "old-*", "reason": "r"}]})));
    let old: Vec<_> = (0..25).map(|index| config_map(&format!("old-{index}"), "bad")).collect();
    let old = old.join("\n---\n");
    w.declare(&[&old, &config_map("young", "bad")]);
    w.instance("app", json!({}));
    w.failed("app", "ValidationFailed", "ConfigMap/$NS/young");
    w.declare(&[&old, &config_map("young", "1")]);
    w.ready("app");
}

#[test]
fn an_instances_own_schema_can_have_the_scope_too() {
    let w = world();
    let schema = "package app\n#Pair: {#objects: _, [...], if len(#objects) != 2 {error(\"two, please\")}}\n#One: {kind!: string, ...}";
    let validate = |more: Value| json!({"validate": with_scope(&more)});
    w.publish(&[("a.cue", schema), ("a.yaml", &config_map("a", "1"))]);
    w.instance("app", validate(json!({"schema": "#Pair"})));
    w.failed("app", "ValidationFailed", "CueInstance/$NS/app: two, please");
    w.instance("app", validate(json!({"schema": "#One"})));
    w.failed("app", "BuildFailed", "schema \"#One\" cannot be used");
    let dropping = w.manifest("app", &validate(json!({"schema": "#Pair", "mode": "Drop"})));
    assert_contains(&format!("{:?}", w.api.try_apply(&dropping)), &["excludes the mode Drop"]);
}

#[test]
fn the_example_rules_across_objects_catch_what_they_name() {
    let selecting =
        |name, app: &str| merged(&service(name), &format!("spec: {{selector: {{app: {app}}}}}"));
    let budget = |name, selector: &str| {
        object("policy/v1", "PodDisruptionBudget", name, &format!("spec: {{selector: {selector}}}"))
    };
    let deployment = |name, replicas| {
        deployment(name, replicas).replace(r#""app":"a""#, &format!(r#""app":"{name}""#))
    };
    let objects = [
        deployment("single", 1),
        deployment("covered", 2),
        deployment("by-expression", 2),
        deployment("bare", 2),
        deployment("bare-too", 3),
        budget("a", "{matchLabels: {app: covered}}"),
        budget(
            "b",
            "{matchExpressions: [{key: app, operator: In, values: [by-expression]}, {key: x, operator: DoesNotExist}]}",
        ),
        budget("c", "{matchLabels: {app: bare, more: x}}"),
        object("v1", "Pod", "pod", "spec: {containers: []}"),
        selecting("good", "single"),
        selecting("misspelt", "singel"),
        object("v1", "Service", "external", "spec: {type: ExternalName, externalName: a.example}"),
    ];
    let checkout = Checkout::new(&[("a.yaml", &objects.join("\n---\n"))]);
    let line = format!(
        "vet --target-namespace shop --no-schemas --policies {}/examples/policies -o json",
        kit::ROOT
    );
    let output = checkout.command(&line).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let violators = |policy: &str| -> Vec<_> {
        let all = report["violations"].as_array().unwrap().iter();
        all.filter(|it| it["policy"] == policy).map(|it| it["object"].as_str().unwrap()).collect()
    };
    assert_eq!(violators("service-selects-workload"), ["Service/shop/misspelt"], "{report}");
    assert_eq!(
        violators("has-disruption-budget"),
        ["Deployment/shop/bare", "Deployment/shop/bare-too"]
    );
}
