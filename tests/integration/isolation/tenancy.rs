//! Acting as the tenant, and never as the controller.

use crate::support::*;

#[test]
fn apply_prune_health_and_dependencies_have_only_the_tenants_rights() {
    let w = world_with(&["--default-service-account=tenant"]);
    let refusal = |verb: &str| {
        format!("User \"system:serviceaccount:$NS:tenant\" cannot {verb} resource \"secrets\"")
    };
    grant_tenant(&w.api, &["configmaps"]);
    w.api.apply(&secret("private", &json!({})));
    w.declare(&[&config_map("a", "1"), &secret("s", &json!({"k": "a long value"}))]);
    w.instance("app", json!({}));
    w.failed(
        "app",
        "ReconciliationFailed",
        &format!("(Forbidden): secrets \"s\" is forbidden: {}", refusal("get")),
    );
    assert!(w.inventory("app").is_empty());
    grant_tenant(&w.api, &["configmaps", "secrets"]);
    w.ready("app");

    grant_tenant(&w.api, &["configmaps"]);
    let private = json!([{"apiVersion": "v1", "kind": "Secret", "name": "private"}]);
    w.declare(&[&config_map("a", "1")]);
    w.failed("app", "PruneFailed", &refusal("get"));
    w.instance("healthy", json!({"healthChecks": private}));
    w.await_condition("healthy", "Ready", &refusal("get"));
    w.instance("dependent", json!({"dependsOn": private}));
    w.failed("dependent", "DependencyNotReady", &refusal("get"));
    assert_eq!(w.api.names("Secret"), ["private", "s"]);
}

#[test]
fn a_missing_or_malformed_account_gets_no_other_accounts_rights() {
    let w = world_with(&["--default-service-account=tenant"]);
    grant_tenant(&w.api, &["configmaps"]);
    w.declare(&[&config_map("a", "1")]);
    w.instance("other", json!({"serviceAccountName": "nobody"}));
    w.failed("other", "ReconciliationFailed", "system:serviceaccount:$NS:nobody");
    w.instance("odd", json!({"serviceAccountName": "a:b\nc"}));
    w.failed("odd", "ReconciliationFailed", "is not the name of a ServiceAccount");
    assert!(w.api.names("ConfigMap").is_empty());
}

#[test]
fn a_tenant_without_bind_can_apply_a_role_with_its_binding() {
    let w = world();
    grant_tenant(&w.api, &["configmaps", "roles", "rolebindings", "serviceaccounts", "pods"]);
    let rbac = |kind, rest: &str| object("rbac.authorization.k8s.io/v1", kind, "reader", rest);
    w.declare(&[
        &rbac("RoleBinding", &role_binding("reader", "runner").to_string()),
        &rbac("Role", "rules: [{apiGroups: [''], resources: [configmaps], verbs: [get]}]"),
        &object(
            "v1",
            "Pod",
            "p",
            "spec: {serviceAccountName: runner, containers: [{name: a, image: a}]}",
        ),
        &object("v1", "ServiceAccount", "runner", "{}"),
    ]);
    w.instance("app", json!({"serviceAccountName": "tenant"}));
    assert_eq!(w.ready("app")["status"]["inventory"]["entries"].as_array().unwrap().len(), 4);
}

#[test]
fn nobody_can_claim_what_they_may_not_write() {
    // A sibling that is refused holds up a deletion for this long.
    let w = world_with(&["--prune-wait=1s"]);
    grant_tenant(&w.api, &["secrets"]);
    w.publish(&[
        ("owner/a.yaml", &config_map("a", "1")),
        ("squatter/a.yaml", &config_map("a", "1")),
    ]);
    w.instance("owner", json!({"path": "owner"}));
    w.ready("owner");
    w.instance("squatter", json!({"path": "squatter", "serviceAccountName": "tenant"}));
    w.failed("squatter", "ReconciliationFailed", "Forbidden");
    w.remove("owner");
    assert!(w.inventory("squatter").is_empty());
    assert!(w.api.names("ConfigMap").is_empty());
}

#[test]
fn no_tenant_holds_up_a_prune_by_owner_labels_or_by_a_source_that_it_may_not_use() {
    let w = world_with(&["--no-cross-namespace-refs"]);
    w.declare(&[&config_map("a", "1"), &config_map("b", "1")]);
    w.instance("app", json!({}));
    w.ready("app");
    let tenant = w.plane.api(&w.expand("$NS-tenant"));
    tenant.apply(&namespace("$NS"));
    let labels = "{cue.contrib.flux.io/name: app, cue.contrib.flux.io/namespace: $NS}";
    for (name, source, patch) in [
        ("labelled", json!({"name": "missing"}), format!("metadata: {{labels: {labels}}}")),
        ("sibling", json!({"namespace": "$NS"}), "{}".to_owned()),
    ] {
        let manifest = w.manifest(name, &json!({"sourceRef": source})).to_string();
        tenant.apply(&w.expand(&merged(&manifest, &patch)));
        let id = format!("CueInstance/{name}");
        tenant.await_object(&id, |it| condition(it, "Ready")["status"] == "False");
    }
    w.declare(&[&config_map("a", "1")]);
    w.api.await_gone("ConfigMap/b");
}

#[test]
fn references_to_other_namespaces_can_be_forbidden() {
    let w = world_with(&["--no-cross-namespace-refs"]);
    w.declare(&[&config_map("a", "1")]);
    for fields in [
        json!({"sourceRef": {"namespace": "default"}}),
        json!({"dependsOn": [{"name": "x", "namespace": "default"}]}),
    ] {
        w.instance("app", fields);
        w.failed("app", "AccessDenied", "--no-cross-namespace-refs");
        let stalled = w.api.object("CueInstance/app");
        assert_eq!(condition(&stalled, "Stalled")["status"], "True");
        assert_eq!(stalled["status"]["observedGeneration"], stalled["metadata"]["generation"]);
    }
    w.instance("app", json!({"sourceRef": {"namespace": "$NS"}}));
    assert!(condition(&w.ready("app"), "Stalled").is_null());
}

#[test]
fn an_instance_whose_account_is_gone_is_released() {
    let w = world();
    grant_tenant(&w.api, &["configmaps"]);
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({"serviceAccountName": "tenant"}));
    w.ready("app");
    w.api.delete("RoleBinding/tenant");
    w.api.delete("ServiceAccount/tenant");
    w.remove("app");
    w.await_event(
        "app",
        "PruneFailed",
        "because ServiceAccount/$NS/tenant is gone: ConfigMap/$NS/a",
    );
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}
