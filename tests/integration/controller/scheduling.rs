//! Which events start a reconcile, and which do not.

use crate::support::*;

const RECONCILES: &str = "gotk_reconcile_duration_seconds_count";

#[test]
fn an_instance_that_leaves_the_shard_is_forgotten_and_is_served_again_when_it_returns() {
    let w = world_running(&[&config_map("a", "1")]);
    let label = |shard: &str| json!({"metadata": {"labels": {"test": shard}}});
    assert!(w.controller.metrics().contains(RECONCILES));
    w.api.patch("CueInstance/app", label("another"));
    until("its metrics to go", || !w.controller.metrics().contains(RECONCILES));
    w.declare(&[&config_map("a", "2")]);
    w.api.patch("CueInstance/app", label(&w.api.namespace));
    w.ready("app");
    assert_eq!(live_value(&w.api, "a"), "2");
}

#[test]
fn a_new_instance_under_the_name_of_a_deleted_one_starts_afresh() {
    let w = world_running(&[&config_map("a", "1")]);
    let first = w.api.uid("ConfigMap/a");
    w.remove("app");
    w.instance("app", json!({}));
    w.ready("app");
    assert_ne!(w.api.uid("ConfigMap/a"), first);
    assert!(w.events("app", "DriftCorrected").is_empty());
}

/// A build that uses `rand` is never cached, so every reconcile shows as a build.
#[test]
fn each_change_starts_one_reconcile_and_our_own_writes_start_none() {
    let w = world();
    let program = "package app\nout: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"a\", \
                   data: k: \"\\(_k)\"}\n_k: int @tag(k,type=int,var=rand)";
    w.publish(&[("a.cue", program)]);
    w.instance("app", json!({"expressions": ["out"]}));
    w.ready("app");
    w.publish(&[("a.cue", program), ("README", "new")]);
    w.ready("app");
    w.instance("app", json!({"expressions": ["out"], "interval": "2h"}));
    w.ready("app");
    w.reconcile("app");
    assert_eq!(w.controller.builds(), 4);
}
