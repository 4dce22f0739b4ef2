//! `kubeConfig.configMapRef`, against a second API server that trusts the first as an issuer.

use std::sync::LazyLock;

use kit::{Api, Plane};

use crate::support::*;

static SPOKE: LazyLock<Plane> = LazyLock::new(|| Plane::trusting(Plane::shared()));

const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}";

/// Stores the ConfigMap `spoke`, with these changes to its data.
fn describe_spoke(w: &World, changes: &Value) {
    let mut data = json!({"provider": "generic", "address": SPOKE.url, "ca.crt": SPOKE.certificate, "serviceAccountName": "deployer"});
    kit::merge(&mut data, changes);
    w.api.apply(&object("v1", "ConfigMap", "spoke", &format!("data: {data}")));
}

/// Creates the instance `app`, and lets the account administer its namespace in the spoke.
fn set_up(w: &World) -> Api {
    let there = SPOKE.api(&w.api.namespace);
    there.apply(&namespace("$NS"));
    there.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: hub},
          roleRef: {kind: ClusterRole, name: cluster-admin},
          subjects: [{kind: User, name: 'hub:system:serviceaccount:$NS:deployer'}]}",
    );
    w.declare(&[&config_map("a", "1")]);
    w.instance("app", json!({"kubeConfig": {"configMapRef": {"name": "spoke"}}}));
    there
}

fn tokens_issued(w: &World) -> usize {
    w.proxy.take().iter().filter(|request| request.path.ends_with("/token")).count()
}

#[test]
fn a_token_of_the_named_account_applies_watches_and_deletes() {
    let mut w = world();
    let there = set_up(&w);
    w.failed("app", "ReconciliationFailed", "the ConfigMap of spec.kubeConfig was not found");
    describe_spoke(&w, &json!({}));
    w.failed("app", "ReconciliationFailed", "was not found: ServiceAccount/$NS/deployer");
    w.api.apply(ACCOUNT);
    assert_eq!(w.ready("app")["status"]["target"]["server"], SPOKE.url);
    there.patch("ConfigMap/a", json!({"data": {"k": "edited"}}));
    await_value(&there, "a", "1");
    assert!(w.api.get("ConfigMap/a").is_none());
    let tree = Checkout::of(&w, &[]).run("tree app", 0, &["ConfigMap/", "healthy"]);
    assert!(!tree.contains("not found"), "{tree}");
    assert_eq!(tokens_issued(&w), 1);

    describe_spoke(&w, &json!({"audiences": "fleet\n"}));
    w.failed("app", "ReconciliationFailed", "allow it with --kubeconfig-audience");
    w.restart_with(&["--kubeconfig-audience=fleet"]);
    w.ready("app");
    w.remove("app");
    assert!(there.get("ConfigMap/a").is_none());
}

#[test]
fn a_cluster_that_does_not_trust_ours_or_is_not_trusted_is_told_with_the_cure() {
    let w = world();
    set_up(&w);
    w.api.apply(ACCOUNT);
    describe_spoke(&w, &json!({"address": REMOTE.url, "ca.crt": REMOTE.certificate}));
    w.failed("app", "ReconciliationFailed", "trust this one as an OIDC issuer");
    Checkout::of(&w, &[]).run("tree app", 2, &["trust this one as an OIDC issuer"]);
    describe_spoke(&w, &json!({"ca.crt": null}));
    w.failed("app", "ReconciliationFailed", "or with configMapRef as ca.crt");
}

#[test]
fn a_token_that_would_be_good_here_is_never_sent() {
    let own = "https://kubernetes.default.svc";
    let mut w = world_with(&[&format!("--kubeconfig-audience={own}")]);
    let there = set_up(&w);
    w.api.apply(ACCOUNT);
    describe_spoke(&w, &json!({"audiences": format!("{}\n{own}", SPOKE.url)}));
    w.failed("app", "ReconciliationFailed", "this cluster itself accepts that audience");
    describe_spoke(&w, &json!({"provider": "aws"}));
    w.failed("app", "ReconciliationFailed", "the provider aws is not supported");
    describe_spoke(&w, &json!({"serviceAccountName": null}));
    w.failed("app", "ReconciliationFailed", "set its key serviceAccountName");

    // This controller runs as the very account that the ConfigMap names.
    w.controller.kill();
    describe_spoke(&w, &json!({}));
    w.api.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
          roleRef: {kind: ClusterRole, name: cluster-admin},
          subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}",
    );
    let kubeconfig = w.plane.kubeconfig(&w.api.token_of("deployer"));
    let mut command = std::process::Command::new(CONTROLLER);
    command
        .arg(w.expand("--watch-label-selector=test=$NS"))
        .env("RUNTIME_NAMESPACE", &w.api.namespace);
    w.controller = kit::Controller::start(&mut command, &kubeconfig);
    w.failed("app", "ReconciliationFailed", "its ServiceAccount is the controller's own");
    assert!(there.get("ConfigMap/a").is_none());
}

#[test]
fn access_ends_with_the_account() {
    let w = world();
    let there = set_up(&w);
    w.api.apply(ACCOUNT);
    describe_spoke(&w, &json!({}));
    w.ready("app");
    w.api.delete("ServiceAccount/deployer");
    w.failed("app", "ReconciliationFailed", "the ServiceAccount of spec.kubeConfig was not found");
    w.remove("app");
    w.await_event("app", "PruneFailed", "the ServiceAccount of spec.kubeConfig is gone");
    assert_eq!(live_value(&there, "a"), "1");
}

#[test]
fn a_token_that_is_about_to_expire_is_renewed() {
    let w = world();
    w.proxy.spoil(|request| {
        let long_ago = Fault::Rewrite(r#""expirationTimestamp":"2"#, r#""expirationTimestamp":"1"#);
        request.path.ends_with("/token").then_some(long_ago)
    });
    w.api.apply(ACCOUNT);
    describe_spoke(&w, &json!({}));
    set_up(&w);
    w.ready("app");
    assert!(tokens_issued(&w) > 1);
}
