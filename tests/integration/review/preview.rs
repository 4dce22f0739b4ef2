//! Diffs against a cluster of what is no instance there.

use crate::support::*;

#[test]
fn diff_shows_what_an_instance_would_do_that_does_not_exist_yet() {
    let w = world_running(&[&config_map("taken", "1")]);
    let manifest = w.manifest("new", &json!({"root": "new"})).to_string();
    let c = Checkout::of(&w, &[("new.yaml", &manifest), ("new/a.yaml", &config_map("a", "1"))]);
    c.run("diff new -f new.yaml", 1, &["does not exist yet", "► ConfigMap/$NS/a created"]);
    let report: Value =
        serde_json::from_str(&c.run("diff new -f new.yaml -o json", 1, &[])).unwrap();
    assert_eq!(report["instances"][0]["state"], "added");
    assert_eq!(report["instances"][0]["objects"][0]["action"], "created");
    c.run("diff new -f new.yaml -o markdown", 1, &["### flux-cue: 1 created"]);
    c.run("diff new", 2, &["not found", "-f gives one that does not exist yet"]);
    assert!(w.api.get("ConfigMap/a").is_none());
}

#[test]
fn diff_and_a_dry_run_show_what_apply_would_do_and_write_nothing() {
    let w = world();
    let c =
        Checkout::of(&w, &[("a.yaml", &config_map("a", "1")), ("b.yaml", &config_map("b", "1"))]);
    let flags = "web --target-namespace $NS";
    c.run(
        &format!("apply {flags} --dry-run"),
        0,
        &["ConfigMap/$NS/a created", "nothing was applied"],
    );
    assert!(w.api.get("ConfigMap/a").is_none() && w.api.get("ConfigMap/flux-cue.web").is_none());

    c.run(&format!("apply {flags}"), 0, &[]);
    c.run(&format!("diff {flags}"), 0, &["no changes"]);
    c.remove("b.yaml");
    c.write(&[("a.yaml", &config_map("a", "2"))]);
    let before = w.api.list("ConfigMap");
    let shown = c.run(
        &format!("diff {flags}"),
        1,
        &["ConfigMap/$NS/a configured", "ConfigMap/$NS/b deleted"],
    );
    assert_eq!(c.run(&format!("apply {flags} --dry-run"), 0, &[]), shown);
    assert_eq!(w.api.list("ConfigMap"), before);
}
