//! The per-object keys of Flux and of other tools.

use crate::support::*;

fn with_key(manifest: &str, key: &str, value: &str) -> String {
    merged(manifest, &json!({"metadata": {"annotations": {key: value}}}).to_string())
}

fn for_flux(manifest: &str, key: &str, value: &str) -> String {
    with_key(manifest, &format!("kustomize.toolkit.fluxcd.io/{key}"), value)
}

#[test]
fn fluxs_keys_work_with_kustomize_or_post_build() {
    for fields in [json!({"kustomize": {"path": "."}}), json!({"postBuild": {}})] {
        let w = world();
        let sealed = Age::generate().encrypt("yaml", "password: hunter-two");
        let declare = |value: &str| {
            w.declare(&[
                &for_flux(&config_map("skipped", value), "reconcile", "disabled"),
                &for_flux(&config_map("once", value), "ssa", "IfNotPresent"),
                &for_flux(&config_map("merged", value), "ssa", "merge"),
                &for_flux(
                    &merged(&config_map("forced", value), "immutable: true"),
                    "force",
                    "enabled",
                ),
                &for_flux(&config_map("sealed", &sealed), "decrypt", "disabled"),
                &config_map("paused", value),
            ]);
        };
        declare("1");
        w.instance("app", fields);
        w.ready("app");
        let pause = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}});
        w.api.patch_as("kubectl-annotate", "ConfigMap/paused", "", pause);
        w.api.patch_as("kubectl-edit", "ConfigMap/merged", "", json!({"data": {"added": "1"}}));
        w.reconcile("app");
        declare("2");
        w.ready("app");
        assert_eq!(w.api.get("ConfigMap/skipped"), None);
        assert_eq!(["once", "paused", "forced"].map(|it| live_value(&w.api, it)), ["1", "1", "2"]);
        assert_eq!(w.api.object("ConfigMap/merged")["data"], json!({"k": "2", "added": "1"}));
        assert!(w.events("app", "KeyIgnored").is_empty());

        w.remove("app");
        assert_eq!(w.api.names("ConfigMap"), ["paused"]);
    }
}

#[test]
fn keys_that_are_not_honoured_give_one_warning() {
    let w = world();
    let declare = |value: &str| {
        w.declare(&[
            &for_flux(&config_map("a", value), "ssa", "IfNotPresent"),
            &with_key(&config_map("b", value), "helm.sh/hook", "pre-install"),
            &with_key(&config_map("c", value), "helm.sh/hook", "test"),
            &for_flux(&config_map("d", value), "prune", "disabled"),
        ]);
    };
    declare("1");
    w.instance("app", json!({}));
    w.ready("app");
    declare("2");
    w.ready("app");
    assert_eq!(live_value(&w.api, "a"), "2");
    let mut warnings = w.notifications();
    warnings.retain(|event| event["reason"] == "KeyIgnored");
    assert_eq!(warnings.len(), 1);
    let lines: Vec<_> = warnings[0]["message"].as_str().unwrap().lines().collect();
    assert_eq!(lines.len(), 2);
    assert_contains(
        lines[0],
        &["ConfigMap/", "/b, ", "/c: the key helm.sh/hook means nothing here"],
    );
    assert_contains(lines[1], &["/a: the key kustomize.toolkit.fluxcd.io/ssa counts only with"]);
}
