//! Marks that protect an object, whichever tool they were meant for.

use crate::support::*;

const MARKS: [&str; 6] = [
    "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}",
    "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}",
    "annotations: {action.timoni.sh/prune: disabled}",
    "annotations: {helm.sh/resource-policy: keep}",
    "annotations: {argocd.argoproj.io/sync-options: 'Validate=false,Prune=false'}",
    "annotations: {argocd.argoproj.io/sync-options: Delete=confirm}",
];

/// Returns a ConfigMap for each mark, and one without.
fn marked(prefix: &str) -> String {
    let marked = MARKS.iter().enumerate().map(|(index, mark)| {
        merged(&config_map(&format!("{prefix}-{index}"), "1"), &format!("metadata: {{{mark}}}"))
    });
    let plain = config_map(&format!("{prefix}-plain"), "1");
    marked.chain([plain]).collect::<Vec<_>>().join("\n---\n")
}

#[track_caller]
fn assert_only_marked_stay(w: &World, prefix: &str) {
    let mut names = w.api.names("ConfigMap");
    names.retain(|name| name.starts_with(prefix));
    let expected: Vec<_> = (0..MARKS.len()).map(|index| format!("{prefix}-{index}")).collect();
    assert_eq!(names, expected);
}

#[test]
fn another_tools_mark_protects_in_a_diff_a_prune_and_a_deletion() {
    let [pruned, deleted] = ["pruned", "deleted"].map(marked);
    let w = world_running(&[&pruned, &deleted]);
    let shown = Checkout::of(&w, &[("a.yaml", &deleted)]).run(
        "diff app",
        1,
        &["not pruned: ConfigMap/$NS/pruned-0", "ConfigMap/$NS/pruned-plain deleted"],
    );
    assert_eq!(shown.lines().filter(|line| line.ends_with(" deleted")).count(), 1, "{shown}");
    w.declare(&[&deleted]);
    w.settled("app");
    assert_only_marked_stay(&w, "pruned");
    w.remove("app");
    assert_only_marked_stay(&w, "deleted");
}

#[test]
fn another_tools_mark_protects_from_flux_cue_delete() {
    let w = world();
    let c = Checkout::of(&w, &[("a.yaml", &marked("applied"))]);
    c.run("apply app --target-namespace $NS", 0, &[]);
    c.run("delete app --yes", 0, &[]);
    assert_only_marked_stay(&w, "applied");
}
