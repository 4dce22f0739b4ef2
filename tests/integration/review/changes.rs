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
            "apps/a ConfigMap/apps/changed changed",
            "apps/a ConfigMap/apps/new created",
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
        &["apps/a does not prune", "apps/child itself stays", "it holds ConfigMap/apps/c"],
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
    assert_eq!(c.changes(2, &["fails at a/a.cue:2"]), ["apps/a failed", "apps/child notCompared"]);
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
    let claims = |size| {
        let spec = format!(
            "{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}"
        );
        merged(
            &workload("StatefulSet"),
            &format!("spec: {{volumeClaimTemplates: [{{metadata: {{name: a}}, spec: {spec}}}]}}"),
        )
    };
    let cases = [
        (workload("Deployment"), selector),
        (workload("Deployment"), "spec: {replicas: 3}"),
        (workload("DaemonSet"), selector),
        (workload("StatefulSet"), "spec: {serviceName: b}"),
        (workload("StatefulSet"), "spec: {podManagementPolicy: OrderedReady}"),
        (workload("StatefulSet"), "spec: {podManagementPolicy: Parallel}"),
        (workload("StatefulSet"), "spec: {volumeClaimTemplates: []}"),
        (job("NAME", "a"), "spec: {template: {metadata: {labels: {a: b}}}}"),
        (
            claims("1024Mi"),
            "spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: {volumeMode: Filesystem, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}",
        ),
        (
            claims("1G"),
            "spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}",
        ),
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

#[test]
fn an_instance_that_its_parent_drops_is_removed_although_its_file_stays() {
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "manifests: [child.yaml, b.yaml]")),
        ("a/b.yaml", &config_map("b", "1")),
        ("a/child.yaml", &instance_of("child", "child", "")),
        ("child/a.yaml", &config_map("a", "1")),
    ]);
    let c = c.committed();
    c.write(&[("a.yaml", &instance_of("a", "a", "manifests: [b.yaml]"))]);
    assert_eq!(
        c.changes(1, &[])[2..],
        ["apps/child removed", "apps/child ConfigMap/apps/a pruned"]
    );
}

#[test]
fn what_may_be_another_clusters_hides_no_deletion() {
    let shared = config_map("shared", "1");
    let c = Checkout::new(&[
        ("dev/a.yaml", &[instance_of("a", "a", ""), instance_of("dev", "b", "")].concat()),
        ("prod/a.yaml", &instance_of("a", "a", "")),
        ("prod/b.yaml", &instance_of("prod", "b", "")),
        ("a/a.yaml", &config_map("a", "1")),
        ("b/a.yaml", &shared),
    ]);
    let c = c.committed();
    c.remove("prod/a.yaml");
    c.remove("prod/b.yaml");
    let changes = c.changes(1, &["--clusters"]);
    assert_eq!(changes[0], "apps/a notCompared");
    assert!(changes.contains(&"apps/prod ConfigMap/apps/shared orphaned".to_owned()));
    c.run("diff --all --base HEAD --clusters {dev,prod}", 1, &["► 4 pruned"]);
}

#[test]
fn a_removed_instance_shows_even_if_it_cannot_be_built() {
    let far = instance_of("a", ".", "sourceRef: {kind: Bucket}");
    let c = Checkout::new(&[("a.yaml", &far)]).committed();
    c.run(
        "diff --all --base HEAD -o markdown",
        0,
        &["### flux-cue: no changes; 1 instance not compared"],
    );
    c.remove("a.yaml");
    assert_eq!(
        c.changes(1, &["not listed"]),
        ["apps/a removed", "apps/a CueInstance/apps/a pruned"]
    );
}

#[test]
fn a_checkout_that_would_mislead_is_named() {
    let c = Checkout::new(&[
        ("x/a.yaml", &instance_of("a", "a", "")),
        ("a/a.yaml", &config_map("a", "1")),
    ]);
    let c = c.committed();
    c.write(&[("a/a.yaml", &config_map("a", "2"))]);
    c.git("commit --quiet --all --message later");
    c.git("tag later");
    c.git("config uploadpack.allowFilter true");

    let partial = Checkout::new(&[]);
    partial.git(&format!("clone --quiet --filter=blob:none file://{} .", c.path().display()));
    let before = kit::read_tree(partial.path().join(".git"));
    partial.run("diff --all --base HEAD~1", 1, &["1 changed"]);
    assert!(kit::read_tree(partial.path().join(".git")) == before, "the clone was written to");

    c.git("checkout --quiet HEAD~1");
    c.run("diff --all --base later", 1, &["later has commits that HEAD lacks"]);
    c.git("sparse-checkout set a");
    c.run("diff --all --base HEAD", 2, &["sparse-checkout disable"]);
}
