//! What the server's refusals may show, and when they are tried again.

use crate::support::*;

const PREVIOUS: &str = "previous-7f3a\"9c";

#[track_caller]
fn assert_hidden(w: &World) {
    let instance = w.api.object("CueInstance/app");
    let seen = json!([instance["status"], w.api.list("Event"), w.flux.notifications()]);
    for text in [seen.to_string(), w.controller.log()] {
        // The second is how the value begins in base64.
        assert!(!text.contains("previous-7f3a") && !text.contains("cHJldmlvdXMt"), "{text}");
    }
}

#[test]
fn the_servers_refusal_does_not_show_the_previous_value_of_a_rotated_secret() {
    let mut w = world();
    let rule = "{rule: self == oldSelf, messageExpression: \"'it must stay ' + oldSelf\"}";
    install_crd(
        &w,
        &typed_widget_crd(&format!("token: {{type: string, x-kubernetes-validations: [{rule}]}}")),
    );
    w.api.apply(&object("v1", "ServiceAccount", "default", "{}"));
    w.api.apply(&secret("input", &json!({"token": PREVIOUS})));
    let cue = r#"package app
        _token: string @tag(token)
        out: [
            {apiVersion: "v1", kind: "Pod", metadata: name: "p", spec: containers: [{name: "a", image: "a", env: [{name: "TOKEN", value: _token}]}]},
            {apiVersion: "$NS.example/v1", kind: "Widget", metadata: name: "w", spec: token: _token},
        ]"#;
    w.publish(&[("a.cue", cue)]);
    let tag =
        json!({"name": "token", "valueFrom": {"secretKeyRef": {"name": "input", "key": "token"}}});
    w.instance("app", json!({"expressions": ["out"], "tags": [tag]}));
    w.ready("app");
    w.controller.kill();
    w.api.apply(&secret("input", &json!({"token": "the next one"})));
    w.controller = w.replica(&[]);
    let message =
        w.failed("app", "ReconciliationFailed", "spec: Forbidden: pod updates may not change");
    assert_contains(
        &message,
        &["(it differs in Value)", "spec.token: Invalid value", "it must stay ***"],
    );
    w.await_event("app", "ReconciliationFailed", "it must stay");
    assert_hidden(&w);
}

#[test]
fn a_dump_of_the_merged_object_is_left_out() {
    let w = world();
    let template = json!({"metadata": {"annotations": {"token": PREVIOUS}}});
    w.api.apply(&merged(&job("j", "app:1"), &json!({"spec": {"template": template}}).to_string()));
    w.declare(&[&job("j", "app:2")]);
    w.instance("app", json!({}));
    w.failed("app", "ReconciliationFailed", "spec.template: Invalid value: field is immutable");
    assert_hidden(&w);
}

#[test]
fn a_webhooks_echo_of_the_old_object_is_masked_for_an_update_and_a_deletion() {
    let both = |value: &str| [config_map("a", value), secret("a", &json!({"k": value}))];
    let w = world_running(&both(PREVIOUS).each_ref().map(String::as_str));
    let _webhook = judge_updates(&w, |request| {
        let old = &request["oldObject"];
        Some(json!({"code": 403, "message": format!("no {} of {old}", request["operation"])}))
    });
    w.declare(&both("the next one").each_ref().map(String::as_str));
    let message = w.failed("app", "ReconciliationFailed", r#"denied the request: no "UPDATE" of"#);
    assert_eq!(message.matches(r#""data":{"k":"***"}"#).count(), 2, "{message}");
    w.declare(&[&service("other")]);
    w.failed("app", "PruneFailed", r#"no "DELETE" of"#);
    assert_hidden(&w);
}

#[test]
fn a_policys_echo_of_the_old_object_is_masked() {
    let w = world_running(&[&config_map("a", PREVIOUS)]);
    w.forbid("UPDATE", "a");
    let rule = json!({
        "expression": w.expand("request.namespace != '$NS'"),
        "messageExpression": "'data.k must stay ' + oldObject.data.k",
    });
    let policy = w.expand("ValidatingAdmissionPolicy/$NS");
    w.api.patch(&policy, json!({"spec": {"validations": [rule]}}));
    w.declare(&[&config_map("a", "the next one")]);
    w.failed("app", "ReconciliationFailed", "denied request: data.k must stay ***");
    assert_hidden(&w);
    w.allow();
}

#[test]
fn a_port_or_an_address_that_is_taken_is_tried_again_with_backoff() {
    let w = world();
    for (field, pointer) in
        [("nodePort", "/spec/ports/0/nodePort"), ("clusterIP", "/spec/clusterIP")]
    {
        w.api.apply(&merged(&service("holder"), "spec: {type: NodePort}"));
        let taken = w.api.object("Service/holder").pointer(pointer).unwrap().clone();
        let spec = match field {
            "nodePort" => json!({"type": "NodePort", "ports": [{"port": 80, field: taken}]}),
            _ => json!({field: taken}),
        };
        w.declare(&[&merged(&service(&field.to_lowercase()), &json!({"spec": spec}).to_string())]);
        w.instance("app", json!({}));
        w.failed("app", "ReconciliationFailed", "already allocated");
        w.api.delete("Service/holder");
        w.ready("app");
    }
}

#[test]
fn a_refusal_by_a_crd_that_is_then_upgraded_is_tried_again_with_backoff() {
    let w = world();
    install_crd(&w, &typed_widget_crd("size: {type: integer, maximum: 0}"));
    w.declare(&[&widget("v1", "w")]);
    w.instance("app", json!({}));
    w.failed("app", "ReconciliationFailed", "spec.size: Invalid value");
    install_crd(&w, &typed_widget_crd("size: {type: integer}"));
    w.ready("app");
    w.declare(&[&merged(&widget("v1", "w"), "spec: {mode: a}")]);
    w.failed("app", "ReconciliationFailed", ".spec.mode: field not declared");
    install_crd(&w, &typed_widget_crd("{size: {type: integer}, mode: {type: string}}"));
    w.ready("app");
}

#[test]
fn an_immutable_object_that_someone_deletes_is_made_anew() {
    let w = world_running(&[&job("j", "app:1")]);
    w.declare(&[&job("j", "app:2")]);
    w.failed("app", "ReconciliationFailed", "field is immutable");
    w.api.delete("Job/j");
    w.ready("app");
}

#[test]
fn a_warning_does_not_show_the_previous_value() {
    let w = world_running(&[&config_map("a", PREVIOUS), &config_map("b", PREVIOUS)]);
    w.api.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
            matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]},
            validations: [{expression: \"request.namespace != '$NS'\", messageExpression: \"'it was ' + oldObject.data.k\"}]}}\n---\n\
        {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
            spec: {policyName: $NS, validationActions: [Warn]}}",
    );
    until("the policy to take effect", || {
        let mut kubectl = w.plane.kubectl();
        kubectl.args(["label", "--dry-run=server", "-n", &w.api.namespace, "cm/a", "a=b"]);
        String::from_utf8_lossy(&kubectl.output().unwrap().stderr).contains("it was")
    });
    // One changed object is applied without a dry run, and two with one.
    w.declare(&[&config_map("a", "2"), &config_map("b", PREVIOUS)]);
    w.await_event("app", "ServerWarning", "ConfigMap/$NS/a: Validation failed");
    w.declare(&[&config_map("a", "3"), &config_map("b", "3")]);
    w.await_event("app", "ServerWarning", "it was ***");
    assert_hidden(&w);
}
