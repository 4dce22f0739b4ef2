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
    let inline = "spec: {patches: [{target: {kind: CueInstance}, patch: '- {op: add, path: /spec/wait, value: soon}'}]}";
    c.write(&[(
        "clusters/test/apps.yaml",
        &merged(&flux_kustomization("test", "./apps/test"), inline),
    )]);
    assert_eq!(
        c.findings("--all", 2, &[]),
        ["error clusters/test/apps.yaml:1 apps/web CueInstance/apps/web spec.wait"]
    );

    let c = repository();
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
fn a_broken_kustomization_is_an_error_on_the_way_to_an_instance() {
    let c = repository().committed();
    let overlay = "apps/test/kustomization.yaml";
    c.write(&[(overlay, "resources: [../base, missing.yaml]")]);
    assert_eq!(
        c.findings("--all", 2, &["missing.yaml"]),
        ["error apps/test/kustomization.yaml:1 apps/apps"]
    );
    assert_eq!(c.changes(2, &["cannot be built"]), ["apps/web notCompared"]);

    for resources in ["../bsae", "../base, https://example.invalid/a.yaml"] {
        c.write(&[(overlay, &format!("resources: [{resources}]"))]);
        c.run(
            "vet --all --strict",
            1,
            &["Kustomization apps/apps (clusters/test)", "is not known"],
        );
        assert_eq!(c.changes(2, &[]), ["apps/web notCompared"]);
    }
    c.write(&[("clusters/test/apps.yaml", "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: [")]);
    assert_eq!(c.changes(2, &["clusters/test/apps.yaml:"]), ["apps/web notCompared"]);
}

#[test]
fn a_kustomization_that_has_nothing_to_do_with_instances_is_passed_over() {
    let c = repository();
    let named = |name, path| {
        merged(&flux_kustomization("prod", path), &format!("metadata: {{name: {name}}}"))
    };
    c.write(&[
        ("clusters/prod/remote.yaml", &named("remote", "./remote")),
        ("remote/kustomization.yaml", "resources: [https://example.invalid/a.yaml]"),
        (
            "clusters/prod/tenant.yaml",
            &merged(&named("tenant", "./"), "spec: {sourceRef: {name: tenant}}"),
        ),
    ]);
    assert!(c.findings("--all --strict", 0, &["in 2 instances"]).is_empty());
}

#[test]
fn an_instance_whose_file_is_put_aside_is_removed() {
    let c = repository().committed();
    c.git("mv apps/base apps/retired");
    c.write(&[
        ("apps/prod/kustomization.yaml", "resources: [policy.yaml]"),
        ("apps/test/kustomization.yaml", "resources: []"),
    ]);
    c.run("diff --all --base HEAD", 1, &["► 4 pruned"]);
    c.run("vet --all", 0, &["no Kustomization that could be built here applies"]);
}

#[test]
fn the_removal_of_a_kustomization_that_cannot_be_built_is_not_taken_for_no_change() {
    let needs_more = "spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: missing}]}}";
    let c = Checkout::new(&[
        ("clusters/prod/apps.yaml", &merged(&flux_kustomization("prod", "./apps"), needs_more)),
        ("apps/a.yaml", &instance_of("a", "a", "")),
        ("a/a.yaml", &config_map("a", "1")),
    ]);
    let c = c.committed();
    c.remove("clusters/prod/apps.yaml");
    assert_eq!(
        c.changes(0, &["is removed, and may take instances with it"]),
        ["apps/a notCompared"]
    );
}

#[test]
fn a_file_stays_with_its_cluster_when_another_borrows_it() {
    let c = Checkout::new(&[
        ("clusters/prod/a.yaml", &instance_of("a", "a", "")),
        ("clusters/test/apps.yaml", &flux_kustomization("test", "./test")),
        ("test/kustomization.yaml", "resources: [../clusters/prod/a.yaml]"),
        ("a/a.yaml", &config_map("a", "1")),
    ]);
    let c = c.committed();
    c.write(&[("a/a.yaml", &config_map("a", "2"))]);
    c.run("diff --all --base HEAD", 1, &["(clusters/prod)", "(clusters/test)", "► 2 changed"]);
}

#[test]
fn a_secret_that_a_kustomization_decrypts_excuses_no_mistake_and_uses_a_key_if_there_is_one() {
    let age = Age::generate();
    let encrypted = |value| {
        let plain = merged(&secret("flag", &json!({"p": value})), "metadata: {namespace: apps}");
        age.encrypt_with("json", &plain, &["--encrypted-regex", "^stringData$"])
    };
    let source = format!(
        "package a\nvalues: p: string\nout: [{}, if values.p == \"on\" {{{}}}]",
        config_map("a", "1"),
        config_map("b", "1")
    );
    let spec = "expressions: [out], valuesFrom: [{kind: Secret, name: flag, allKeys: true}]";
    let decrypting =
        merged(&flux_kustomization("prod", "./apps"), "spec: {decryption: {provider: sops}}");
    let c = Checkout::new(&[
        ("clusters/prod/apps.yaml", &decrypting),
        ("apps/a.yaml", &instance_of("a", "a", spec)),
        ("apps/secret.yaml", &encrypted("on")),
        ("a/a.cue", &source),
    ]);
    let c = c.committed();
    c.write(&[("apps/secret.yaml", &encrypted("off"))]);
    assert_eq!(
        c.changes(0, &["an encrypted value that it reads has changed"]),
        ["apps/a notCompared"]
    );

    c.write(&[("a/b.cue", "package a\n_p: \"hunter2\" & \"hunter3\"\nout: [{data: p: _p}, ...]")]);
    c.run("vet --all", 2, &["a/b.cue:2"]);
    assert!(!c.run("diff --all --base HEAD -o markdown", 2, &[]).contains("hunter"));

    c.remove("a/b.cue");
    c.write(&[(".config/sops/age/keys.txt", &age.0)]);
    assert_eq!(c.changes(1, &[]), ["apps/a ConfigMap/apps/b pruned"]);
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
