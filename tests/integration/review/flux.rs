//! Reviews of a repository as Flux users lay it out, with Kustomizations, overlays and SOPS.

use crate::support::*;

fn flux_kustomization(name: &str, path: &str) -> String {
    let spec = format!(
        "{{metadata: {{namespace: apps}}, spec: {{interval: 10m, prune: true, path: {path}, \
         sourceRef: {{kind: GitRepository, name: repo}}, postBuild: {{substitute: {{env: {name}}}}}}}}}"
    );
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", &spec)
}

/// Returns two clusters, each with an overlay of one instance, and a policy for production only.
fn repository() -> Checkout {
    let policy = "spec: {sourceRef: {kind: GitRepository, name: repo, namespace: apps}, root: policy, schema: '#P', mode: Fail}";
    Checkout::new(&[
        ("clusters/prod/apps.yaml", &flux_kustomization("prod", "./apps/prod")),
        ("clusters/test/apps.yaml", &flux_kustomization("test", "./apps/test")),
        ("apps/base/kustomization.yaml", "resources: [web.yaml]"),
        ("apps/base/web.yaml", &instance_of("web", "web/${env}", "")),
        ("apps/prod/kustomization.yaml", "resources: [../base, policy.yaml]"),
        (
            "apps/prod/policy.yaml",
            &object("cue.contrib.flux.io/v1alpha1", "CuePolicy", "p", policy),
        ),
        ("apps/test/kustomization.yaml", "resources: [../base]"),
        ("policy/p.cue", "package p\n#P: {data: k: \"prod\", ...}"),
        ("web/prod/a.yaml", &config_map("a", "prod")),
        ("web/test/a.yaml", &config_map("a", "test")),
    ])
}

#[test]
fn an_instance_is_vetted_in_each_cluster_as_its_kustomization_gives_it() {
    let c = repository();
    assert!(c.findings("--all --strict", 0, &["no error in 2 instances"]).is_empty());
    let patch = "apiVersion: cue.contrib.flux.io/v1alpha1\nkind: CueInstance\n\
        metadata: {name: web, namespace: apps}\nspec:\n  timeout: soon\n";
    c.write(&[
        ("apps/test/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]"),
        ("apps/test/patch.yaml", patch),
        ("web/prod/a.yaml", &config_map("a", "test")),
    ]);
    assert_eq!(
        c.findings("--all", 1, &[]),
        [
            "error web/prod/a.yaml:1 apps/web ConfigMap/apps/a data.k",
            "error apps/test/patch.yaml:5 apps/web CueInstance/apps/web spec.timeout",
        ]
    );
}

#[test]
fn an_instance_that_a_kustomization_drops_is_removed_from_that_cluster() {
    let c = repository().committed();
    c.write(&[("apps/prod/kustomization.yaml", "resources: [policy.yaml]")]);
    let removal = [
        "apps/web removed",
        "apps/web ConfigMap/apps/a pruned",
        "apps/web CueInstance/apps/web pruned",
    ];
    assert_eq!(c.changes(1, &["clusters/prod"]), removal);

    let keeps = merged(&flux_kustomization("prod", "./apps/prod"), "spec: {prune: false}");
    c.write(&[("clusters/prod/apps.yaml", &keeps)]);
    c.run("diff --all --base HEAD", 1, &["► 2 orphaned", "Kustomization apps/apps does not prune"]);
}

#[test]
fn a_kustomization_that_cannot_be_built_is_named_only_if_it_leads_to_an_instance() {
    let c = repository().committed();
    let other =
        flux_kustomization("prod", "./missing").replace("\"name\":\"apps\"", "\"name\":\"other\"");
    c.write(&[("clusters/prod/other.yaml", &other)]);
    c.run("vet --all --strict", 0, &[]);
    c.write(&[("apps/test/kustomization.yaml", "resources: [../base, missing.yaml]")]);
    c.run("vet --all --strict", 1, &["Kustomization apps/apps (clusters/test)", "is not known"]);
    assert_eq!(c.changes(0, &["cannot be built here"]), ["apps/web notCompared"]);
}

#[test]
fn without_a_key_all_but_the_encrypted_values_is_reviewed() {
    let age = Age::generate();
    let encrypted = |password| {
        let plain = secret("db", &json!({"password": password}));
        age.encrypt_with("json", &plain, &["--encrypted-regex", "^stringData$"])
    };
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "decryption: {provider: sops}")),
        ("a/secret.yaml", &encrypted("old")),
        ("a/map.yaml", &config_map("a", "1")),
        (
            "b.yaml",
            &instance_of("b", "b", "postBuild: {substituteFrom: [{kind: Secret, name: db}]}"),
        ),
        ("b/a.yaml", &config_map("b", "db://${password}")),
    ]);
    let c = c.committed();
    assert_eq!(
        c.findings("--all", 0, &["its encrypted values"]),
        ["notChecked a.yaml:1 apps/a", "notChecked b.yaml:1 apps/b"]
    );
    c.run("diff --all --base HEAD", 0, &["✔ no changes\n"]);

    c.write(&[("a/secret.yaml", &encrypted("new")), ("a/map.yaml", &config_map("Bad", "1"))]);
    c.run("vet --all", 1, &["ConfigMap/apps/Bad: metadata.name"]);
    let parts = [
        "ConfigMap/apps/a pruned",
        "Secret/apps/db changed; keys: password",
        "ConfigMap/apps/b changed",
    ];
    assert!(!c.run("diff --all --base HEAD", 1, &parts).contains("encryptedvalue"));
}
