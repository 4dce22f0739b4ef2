//! Instances that come without releases in their status: from a backup, or from an upgrade.

use crate::support::*;

fn object_writes(w: &World) -> Vec<kit::Request> {
    let requests = requests_for(w, &["configmaps", "secrets", "jobs"]).into_iter();
    requests.filter(|it| it.is_write() && !it.path.contains("cue.release")).collect()
}

#[test]
fn a_restored_instance_takes_its_inventory_from_its_release() {
    let mut w = world();
    let spec = json!({"driftPolicy": "Report"});
    let once = merged(&job("once", "one"), "spec: {ttlSecondsAfterFinished: 0}");
    let kept = [config_map("drifted", "1"), secret("s", &json!({"k": "v"})), once];
    let [drifted, s, once] = kept.each_ref().map(String::as_str);
    w.declare(&[drifted]);
    w.instance("app", spec.clone());
    w.ready("app");
    w.declare(&[drifted, s, once, &config_map("removed", "1"), &config_map("given-away", "1")]);
    w.ready("app");
    lose_instance(&mut w, "app");
    w.api.delete("Job/once");
    w.api.patch("ConfigMap/drifted", json!({"data": {"k": "edited"}}));
    w.api.patch("Secret/s", json!({"stringData": {"k": "edited"}}));
    w.api.patch("ConfigMap/given-away", json!({"metadata": {"labels": null}}));

    w.declare(&[drifted, s, once]);
    w.instance("app", spec);
    w.proxy.take();
    w.restart();
    let restored = w.settled("app");
    assert_eq!(releases(&restored), ["3* Healthy", "2 Applied", "1 Healthy"]);
    assert_contains(
        &condition(&restored, "Drifted").to_string(),
        &["drifted: data.k", "s: data.k"],
    );
    assert_eq!(w.api.names("ConfigMap"), ["drifted", "given-away"]);
    assert!(object_writes(&w).iter().all(|it| it.path.contains("/removed")));
}

#[test]
fn a_restored_instance_corrects_drift_before_its_source_is_back_and_needs_no_new_approval() {
    let mut w = world_running(&[&config_map("a", "1")]);
    lose_instance(&mut w, "app");
    w.api.delete("GitRepository/source");
    w.instance("app", json!({"approval": {"required": "Always"}}));
    w.restart();
    w.failed("app", "ArtifactFailed", "");
    assert_held(&w.api, "a", "1");
    w.declare(&[&config_map("a", "1")]);
    assert_eq!(releases(&w.ready("app")), ["1* Healthy"]);
}

#[test]
fn a_restored_pin_stays_at_its_release() {
    let mut w = world_running(&[&config_map("a", "1")]);
    w.declare(&[&config_map("a", "2")]);
    w.ready("app");
    pin(&w, 1);
    lose_instance(&mut w, "app");
    w.instance("app", json!({}));
    annotate(&w, "app", "pin", Some("1"));
    w.proxy.take();
    w.restart();
    await_plan(&w, "app", "Pinned");
    assert!(object_writes(&w).is_empty());
}

#[test]
fn without_its_key_nothing_is_pruned_from_a_release() {
    let mut w = world_running(&[&config_map("a", "1"), &config_map("removed", "1")]);
    lose_instance(&mut w, "app");
    w.api.delete("Secret/cue-controller-release-key");
    w.declare(&[&config_map("a", "2")]);
    w.instance("app", json!({}));
    w.restart();
    assert_eq!(releases(&w.settled("app")), ["1* Healthy"]);
    assert_eq!(w.api.names("ConfigMap"), ["a", "removed"]);
}

#[test]
fn a_release_gives_no_claim_on_what_the_account_may_not_write() {
    let mut w = world();
    grant_tenant(&w.api, &["configmaps"]);
    w.declare(&[&config_map("a", "1"), &annotated(&service("theirs"), "wave", "1")]);
    w.instance("app", json!({"serviceAccountName": "tenant"}));
    w.failed("app", "ReconciliationFailed", "forbidden");
    lose_instance(&mut w, "app");
    w.instance("app", json!({"serviceAccountName": "tenant"}));
    w.restart();
    w.failed("app", "ReconciliationFailed", "forbidden");
    assert_eq!(w.inventory("app"), ["a__ConfigMap"]);
}

#[test]
fn an_instance_from_before_releases_gets_its_first_without_a_write_or_an_approval() {
    let mut w = world_running(&[&config_map("a", "1"), &secret("s", &json!({"k": "v"}))]);
    w.controller.kill();
    w.api.delete("Secret/cue.release.v1.app.v1");
    w.api.set_status(
        "CueInstance/app",
        json!({"release": null, "releases": null, "lastBuild": null}),
    );
    w.instance("app", json!({"approval": {"required": "Always"}}));
    w.proxy.take();
    w.restart();
    assert_eq!(releases(&w.ready("app")), ["1* Healthy"]);
    assert_eq!(stored_releases(&w.api), ["v1"]);
    assert!(object_writes(&w).is_empty());
}

#[test]
fn a_restore_does_not_bring_back_what_was_rolled_back() {
    let mut w = world();
    let spec = json!({"rollback": {"onFailure": true}});
    w.declare(&[&config_map("a", "good")]);
    w.instance("app", spec.clone());
    w.ready("app");
    w.declare(&[&config_map("a", "bad"), &annotated(&config_map("Refused", "1"), "wave", "1")]);
    w.failed("app", "RolledBack", "");
    lose_instance(&mut w, "app");
    w.instance("app", spec);
    w.request_reconcile("app");
    w.proxy.take();
    w.restart();
    w.failed("app", "RolledBack", "release 2 has failed");

    w.declare(&[&config_map("a", "good")]);
    w.ready("app");
    lose_instance(&mut w, "app");
    w.instance("app", json!({"approval": {"required": "Always"}}));
    w.restart();
    assert_eq!(releases(&w.ready("app")), ["2 Failed", "1* Healthy"]);
    assert!(object_writes(&w).is_empty());
}

#[test]
fn a_restored_release_is_the_way_back_from_a_newer_commit() {
    let mut w = world_running(&[&config_map("a", "1")]);
    lose_instance(&mut w, "app");
    w.declare(&[&config_map("a", "2"), &annotated(&config_map("Refused", "1"), "wave", "1")]);
    w.instance("app", json!({"rollback": {"onFailure": true}}));
    w.restart();
    w.failed("app", "RolledBack", "to release 1");
    assert_eq!(live_value(&w.api, "a"), "1");
}

#[test]
fn a_restored_release_that_was_refused_recreates_nothing_without_a_plan() {
    let mut w = world_running(&[&config_map("a", "1")]);
    let uid = w.api.uid("ConfigMap/a");
    w.api.patch("ConfigMap/a", json!({"immutable": true}));
    w.declare(&[&config_map("a", "2")]);
    w.failed("app", "ReconciliationFailed", "set spec.force");
    lose_instance(&mut w, "app");
    w.instance("app", json!({"approval": {"required": "OnDelete"}, "force": true}));
    w.restart();
    w.failed("app", "ReconciliationFailed", "waits for a new plan");
    let replaced =
        json!([{"action": "replace", "object": format!("ConfigMap/{}/a", w.api.namespace)}]);
    assert_eq!(w.reconcile("app")["status"]["plan"]["objects"], replaced);

    w.publish(&[("app.yaml", "kind: [")]);
    w.failed("app", "BuildFailed", "");
    w.reconcile("app");
    w.declare(&[&config_map("a", "2"), &config_map("other", "1")]);
    let held = w.await_instance("app", |it| it["status"]["plan"]["revision"] == w.revision());
    let plan = &held["status"]["plan"];
    assert_eq!((&plan["objects"][0], w.api.uid("ConfigMap/a")), (&replaced[0], uid));
    annotate(&w, "app", "approve", plan["digest"].as_str());
    w.ready("app");
    assert_eq!(live_value(&w.api, "a"), "2");
}

#[test]
fn force_that_is_newer_than_a_restored_release_needs_no_approval_to_do_nothing() {
    let mut w = world_running(&[&config_map("a", "1"), &secret("s", &json!({"k": "v"}))]);
    lose_instance(&mut w, "app");
    w.instance("app", json!({"approval": {"required": "Always"}, "force": true}));
    w.proxy.take();
    w.restart();
    assert_eq!(condition(&w.ready("app"), "Pending"), &Value::Null);
    assert!(object_writes(&w).is_empty());
}

#[test]
fn a_restored_release_is_not_rolled_back_although_it_has_needed_a_new_plan() {
    let mut w = world_running(&[&config_map("a", "1")]);
    w.declare(&[&config_map("a", "2"), &job("slow", "one")]);
    w.ready("app");
    lose_instance(&mut w, "app");
    let spec = json!({
        "approval": {"required": "OnDelete"}, "force": true,
        "rollback": {"onFailure": true}, "wait": true, "timeout": "5s",
    });
    w.instance("app", spec);
    w.restart();
    w.failed("app", "HealthCheckFailed", "Job/$NS/slow");
    assert_eq!(w.api.object("CueInstance/app")["status"]["rolledBack"], Value::Null);
    assert_eq!(live_value(&w.api, "a"), "2");
}

#[test]
fn a_new_cluster_gets_its_objects_although_drift_is_only_reported() {
    let once = merged(&job("once", "one"), "spec: {ttlSecondsAfterFinished: 0}");
    let mut w = world();
    w.declare(&[&namespace(&format!("{}-own", w.api.namespace)), &config_map("a", "1"), &once]);
    w.instance("app", json!({}));
    w.ready("app");
    lose_instance(&mut w, "app");
    w.api.delete("ConfigMap/a");
    w.api.delete("Job/once");
    w.instance("app", json!({"driftPolicy": "Report", "approval": {"required": "Always"}}));
    w.restart();
    assert_eq!(releases(&w.ready("app")), ["1* Healthy"]);
    assert_eq!((w.api.names("ConfigMap"), w.api.names("Job").len()), (vec!["a".to_owned()], 0));
}

#[test]
fn a_restored_plan_goes_if_it_is_no_longer_held() {
    let mut w = world_running(&[&config_map("a", "1")]);
    w.instance("app", json!({"approval": {"required": "Always"}}));
    w.ready("app");
    w.declare(&[&config_map("a", "2")]);
    await_plan(&w, "app", "ApprovalRequired");
    lose_instance(&mut w, "app");
    w.instance("app", json!({}));
    w.restart();
    w.ready("app");
    assert_eq!(stored_releases(&w.api), ["v1", "v2"]);
}
