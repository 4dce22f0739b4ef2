//! An inventory near etcd's limit of 1.5 MiB. A few very long names stand in for many objects.

use crate::support::*;

const LARGEST_OBJECT: usize = 1536 << 10;

/// Returns Roles whose entries take 20 kB each.
fn roles(prefix: &str, count: usize) -> String {
    let role = |index| {
        let name = format!("{prefix}{index}-{}", "x".repeat(20_000));
        object("rbac.authorization.k8s.io/v1", "Role", &name, "{}")
    };
    (0..count).map(role).collect::<Vec<_>>().join("\n---\n")
}

#[test]
fn a_build_that_cannot_be_listed_is_refused_with_cause_and_cure() {
    let kept = config_map("kept", "1");
    let w = world_running(&[&kept, &roles("old", 40)]);
    w.declare(&[&kept, &roles("new", 80)]);
    let message = w.failed("app", "ReconciliationFailed", "the status cannot list 81 objects");
    assert_contains(&message, &["1.5 MiB", "split it into several instances"]);
    Checkout::of(&w, &[("a.yaml", &roles("new", 80))]).run("diff app", 2, &["cannot list 80"]);
    w.declare(&[&kept, &roles("new", 40)]);
    w.failed("app", "ReconciliationFailed", "remove those in a revision of their own");
    assert!(w.api.names("Role").iter().all(|name| name.starts_with("old")));

    w.declare(&[&kept]);
    w.settled("app");
    w.declare(&[&kept, &roles("new", 40)]);
    w.ready("app");
    assert_eq!(w.api.names("Role").len(), 40);
}

/// Adds entries until the instance is within 4 KiB of the limit. Their ids lack the namespace, so
/// it takes no request to find that their objects are gone.
fn fill_inventory(w: &World, digest: Option<&str>) {
    let instance = w.api.object("CueInstance/app");
    let mut entries = instance["status"]["inventory"]["entries"].as_array().unwrap().clone();
    let entry = |index: usize| {
        let mut entry = json!({"id": format!("_{index:0>240}__ConfigMap"), "v": "v1"});
        kit::merge(&mut entry, &json!({"d": digest}));
        entry
    };
    let free = LARGEST_OBJECT - instance.to_string().len() - 4096;
    entries.extend((0..free / (entry(0).to_string().len() + 1)).map(entry));
    w.api.set_status("CueInstance/app", json!({"inventory": {"entries": entries}}));
}

#[test]
fn an_inventory_at_the_limit_can_be_pruned_and_deleted() {
    let [a, b] = ["a", "b"].map(|name| config_map(name, "1"));
    // The original controller stores no digests.
    for digest in [Some("0123456789abcdef"), None] {
        let mut w = world_running(&[&a, &b]);
        w.controller.kill();
        fill_inventory(&w, digest);
        w.declare(&[&a]);
        w.restart();
        w.settled("app");
        assert_eq!(w.inventory("app"), ["a__ConfigMap"]);

        w.controller.kill();
        fill_inventory(&w, digest);
        w.api.delete("CueInstance/app");
        w.restart();
        w.api.await_gone("CueInstance/app");
        assert!(w.api.names("ConfigMap").is_empty());
    }
}

#[test]
fn a_status_that_the_server_finds_too_large_says_so() {
    let kept = config_map("kept", "1");
    let w = world_running(&[&kept]);
    // The controller does not reckon with these, as it does not with a lower limit.
    let padding = |index| {
        json!({
            "type": format!("Padding{index}"), "status": "True", "reason": "Test",
            "message": "x".repeat(32_000), "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let conditions: Vec<_> = (0..45).map(padding).collect();
    w.api.set_status("CueInstance/app", json!({"conditions": conditions}));
    w.declare(&[&kept, &roles("new", 10)]);
    let message = w.failed("app", "ReconciliationFailed", "cannot store a status that lists all");
    assert_contains(&message, &["too large", "several instances"]);
    assert!(w.api.names("Role").is_empty());
    w.declare(&[&kept, &roles("new", 1)]);
    w.ready("app");
}
