//! `flux-cue diff --all --base`.

use crate::support::*;

fn lines(manifests: &[String]) -> String {
    manifests.join("\n")
}

#[test]
fn every_kind_of_change_shows_under_its_instance() {
    let map = config_map;
    let kept = annotated(&map("kept", "1"), "prune", "disabled");
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "force: true")),
        (
            "a/a.yaml",
            &lines(&[
                map("same", "1"),
                map("changed", "1"),
                map("gone", "1"),
                map("moves", "1"),
                kept,
                job("j", "app:1"),
            ]),
        ),
        ("b.yaml", &instance_of("b", "b", "")),
        ("b/a.yaml", &job("k", "app:1")),
        ("old.yaml", &instance_of("old", "old", "")),
        ("old/a.yaml", &map("old", "1")),
    ]);
    let c = c.committed();
    assert!(c.changes(0, &["no changes"]).is_empty());

    c.remove("old.yaml");
    c.write(&[
        (
            "a/a.yaml",
            &lines(&[map("same", "1"), map("changed", "2"), map("new", "1"), job("j", "app:2")]),
        ),
        ("b/a.yaml", &job("k", "app:2")),
        ("new.yaml", &instance_of("new", "new", "")),
        ("new/a.yaml", &map("moves", "1")),
    ]);
    let everything = || [c.path(), &c.path().join(".git")].map(kit::read_tree);
    let before = everything();
    assert_eq!(
        c.changes(1, &["from CueInstance apps/a", "set spec.force"]),
        [
            "apps/a ConfigMap/apps/gone pruned",
            "apps/a Job/apps/j recreated",
            "apps/a ConfigMap/apps/kept orphaned",
            "apps/a ConfigMap/apps/new created",
            "apps/a ConfigMap/apps/changed changed",
            "apps/b Job/apps/k refused",
            "apps/new added",
            "apps/new ConfigMap/apps/moves moved",
            "apps/new CueInstance/apps/new created",
            "apps/old removed",
            "apps/old ConfigMap/apps/old pruned",
            "apps/old CueInstance/apps/old pruned",
        ]
    );
    c.run(
        "diff --all --base HEAD",
        1,
        &["► ConfigMap/apps/changed changed", "-  k: \"1\"\n+  k: \"2\""],
    );
    c.run(
        "diff --all --base HEAD -o markdown",
        1,
        &["### flux-cue: 3 pruned, 1 recreated", "<details>"],
    );
    assert!(everything() == before, "the repository was written to");
}

#[test]
fn nothing_is_pruned_where_the_controller_would_leave_it() {
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "prune: false, allowEmpty: true")),
        ("a/a.yaml", &instance_of("child", "child", "")),
        ("child/a.yaml", &config_map("a", "1")),
        ("b.yaml", &instance_of("b", "b", "deletionPolicy: Orphan")),
        ("b/a.yaml", &config_map("b", "1")),
        ("c.yaml", &instance_of("c", "c", "")),
        ("c/a.yaml", &config_map("c", "1")),
        ("c/namespace.yaml", &namespace("apps")),
    ]);
    let c = c.committed();
    c.write(&[("a/a.yaml", "")]);
    c.remove("b.yaml");
    c.remove("c/namespace.yaml");
    let mut changes = c.changes(
        1,
        &["spec.prune is off", "the instance itself stays", "it holds ConfigMap/apps/c"],
    );
    changes.retain(|change| change.ends_with("pruned"));
    assert_eq!(changes, ["apps/b CueInstance/apps/b pruned"]);
}

#[test]
fn what_cannot_be_built_is_never_shown_as_a_deletion() {
    let declares = format!("package a\nout: {}", instance_of("child", "child", ""));
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "expressions: [out]")),
        ("a/a.cue", &declares),
        ("child/a.yaml", &config_map("a", "1")),
    ]);
    let c = c.committed();
    c.write(&[("a/a.cue", "package a\nout: nope")]);
    assert_eq!(c.changes(2, &["nope"]), ["apps/a failed", "apps/child notCompared"]);
    for broken in
        ["kind: CueInstance\n[", &instance_of("a", "a", "").replace("CueInstance", "CueInstanse")]
    {
        c.write(&[("a.yaml", broken)]);
        assert_eq!(c.changes(2, &["a.yaml:"]), ["apps/a notCompared", "apps/child notCompared"]);
    }
}

#[test]
fn a_secret_shows_its_keys_and_no_value() {
    let manifests = |password: &str| {
        let data = json!({"password": password, "user": "app"});
        lines(&[secret("db", &data), config_map("url", &format!("db://{password}"))])
    };
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "")),
        ("a/a.yaml", &manifests("hunter2-old")),
    ]);
    let c = c.committed();
    c.write(&[("a/a.yaml", &manifests("hunter2-new"))]);
    for format in ["text", "json", "markdown"] {
        let shown =
            c.run(&format!("diff --all --base HEAD -o {format}"), 1, &["password: ", "(after)"]);
        assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVy"), "{shown}");
    }
    c.run("diff --all --base HEAD", 1, &["Secret/apps/db changed; keys: password\n"]);
}

#[test]
fn time_and_chance_are_no_change() {
    let source = "package a\nnow: string @tag(now,var=now)\nrand: int @tag(rand,var=rand,type=int)\n\
        out: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"a\", data: k: \"\\(now) \\(rand)\"}";
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "expressions: [out]")),
        ("a/a.cue", source),
    ]);
    assert!(c.committed().changes(0, &[]).is_empty());
}

#[test]
fn the_base_has_its_submodules_and_any_folder_may_be_the_top() {
    let library = Checkout::new(&[("a.yaml", &config_map("a", "1"))]).committed();
    let c = Checkout::new(&[("deploy/a.yaml", &instance_of("a", "library", ""))]).committed();
    c.git(&format!("submodule --quiet add {} deploy/library", library.path().display()));
    c.git("commit --quiet --message library");
    c.run("diff --all --base HEAD deploy", 0, &["no changes"]);
    c.write(&[("deploy/library/a.yaml", &config_map("a", "2"))]);
    c.run("diff --all --base HEAD deploy -f deploy/a.yaml", 1, &["ConfigMap/apps/a changed"]);
}

#[test]
fn a_base_that_is_no_commit_is_named() {
    let c = Checkout::new(&[("a.yaml", &instance_of("a", "a", ""))]);
    c.run("diff --all --base HEAD", 2, &["needs a Git repository"]);
    let c = c.committed();
    for reference in ["origin/main", "--output=x"] {
        c.run(&format!("diff --all --base={reference}"), 2, &["is no commit", "fetch it"]);
    }
    c.run("diff --all", 2, &["--base"]);
}

#[test]
fn a_change_is_called_refused_exactly_if_the_server_refuses_it() {
    let pods = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: a, image: a}]}}";
    let workload = |kind| object("apps/v1", kind, "NAME", &format!("spec: {{{pods}}}"));
    let selector = "spec: {selector: {matchLabels: {c: d}}}";
    let claim = merged(&volume_claim("NAME", "1Gi"), "spec: {storageClassName: a}");
    let frozen = merged(&config_map("NAME", "1"), "immutable: true");
    let binding = object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "NAME",
        "roleRef: {kind: Role, name: a}",
    );
    let class = object("storage.k8s.io/v1", "StorageClass", "NAME", "provisioner: a");
    let cases = [
        (workload("Deployment"), selector),
        (workload("Deployment"), "spec: {replicas: 3}"),
        (workload("DaemonSet"), selector),
        (workload("StatefulSet"), "spec: {serviceName: b}"),
        (workload("StatefulSet"), "spec: {podManagementPolicy: OrderedReady}"),
        (workload("StatefulSet"), "spec: {podManagementPolicy: Parallel}"),
        (workload("StatefulSet"), "spec: {volumeClaimTemplates: []}"),
        (job("NAME", "a"), "spec: {template: {metadata: {labels: {a: b}}}}"),
        (job("NAME", "a"), "spec: {parallelism: 2}"),
        (service("NAME"), "spec: {clusterIP: None}"),
        (merged(&service("NAME"), "spec: {clusterIP: None}"), "spec: {clusterIP: null}"),
        (secret("NAME", &json!({})), "type: Opaque"),
        (secret("NAME", &json!({})), "type: a.example/b"),
        (frozen.clone(), "data: {k: '2'}"),
        (frozen, "metadata: {labels: {a: b}}"),
        (claim.clone(), "spec: {storageClassName: b}"),
        (claim, "spec: {accessModes: [ReadWriteMany]}"),
        (binding.clone(), "roleRef: {name: b}"),
        (binding, "roleRef: {apiGroup: rbac.authorization.k8s.io}"),
        (class.clone(), "parameters: {a: b}"),
        (class.clone(), "reclaimPolicy: Retain"),
        (class, "allowVolumeExpansion: true"),
        (object("scheduling.k8s.io/v1", "PriorityClass", "NAME", "value: 1"), "value: 2"),
        (
            object(
                "networking.k8s.io/v1",
                "IngressClass",
                "NAME",
                "spec: {controller: a.example/a}",
            ),
            "spec: {controller: a.example/b}",
        ),
    ];
    let w = world();
    let [mut before, mut after, mut refused] = [const { Vec::new() }; 3];
    for (index, (manifest, patch)) in cases.iter().enumerate() {
        let name = w.expand(&format!("$NS-{index}"));
        let old = manifest.replace("NAME", &name);
        let new = merged(&old, patch);
        server_side(&w, &old, false).unwrap();
        refused.extend(server_side(&w, &new, true).err().map(|_| name));
        before.push(old);
        after.push(new);
    }
    let c = Checkout::new(&[("a.yaml", &instance_of("a", "a", "")), ("a/a.yaml", &lines(&before))])
        .committed();
    c.write(&[("a/a.yaml", &lines(&after))]);
    let changes = c.changes(1, &[]);
    let called = changes.iter().filter_map(|it| it.strip_suffix(" refused")?.rsplit('/').next());
    let mut called: Vec<_> = called.collect();
    called.sort_unstable();
    refused.sort();
    assert_eq!(called, refused);
}
