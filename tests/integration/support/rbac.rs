//! A tenant with limited rights.

use kit::until;
use serde_json::{Value, json};

use super::object;

/// Gives the ServiceAccount `tenant` all rights to these resources in its namespace, and no others.
pub fn grant_tenant(api: &kit::Api, resources: &[&str]) {
    let rbac = |kind, rest: Value| {
        object("rbac.authorization.k8s.io/v1", kind, "tenant", &rest.to_string())
    };
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    api.apply(&object("v1", "ServiceAccount", "tenant", "{}"));
    api.apply(&rbac(
        "Role",
        json!({"rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]}),
    ));
    api.apply(&rbac("RoleBinding", role_binding("tenant", "tenant")));
    let may_get = |resource: &str| {
        let attributes = json!({"namespace": api.namespace, "verb": "get", "resource": resource});
        let review = json!({"spec": {"user": api.expand("system:serviceaccount:$NS:tenant"), "resourceAttributes": attributes}});
        api.send(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            "json",
            &review.to_string(),
        )
        .unwrap()["status"]["allowed"]
            == true
    };
    until("the rights to take effect", || {
        ["configmaps", "secrets"]
            .iter()
            .all(|resource| may_get(resource) == resources.contains(resource))
    });
}

/// Returns the fields of a RoleBinding that gives a Role to a ServiceAccount.
pub fn role_binding(role: &str, account: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": "$NS"}]);
    json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}, "subjects": subjects})
}
