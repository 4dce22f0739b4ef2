//! The commands of `flux-cue` that need no cluster.

use std::process::Stdio;

use crate::support::*;

fn names(yaml: &str) -> Vec<String> {
    kit::documents(yaml)
        .iter()
        .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn init_gives_something_that_builds_and_passes_its_policy() {
    let c = Checkout::new(&[("latest.yaml", "image: nginx:latest")]);
    c.run("init app", 0, &["instance.yaml"]);
    let before = kit::read_tree(c.path());
    let built = kit::documents(&c.run("build app -f app/instance.yaml", 0, &[]));
    assert_eq!(built.len(), 2);
    assert_eq!(built[1]["spec"]["replicas"], 2);
    assert_eq!(
        serde_json::from_str::<Value>(&c.run("build app -f app/instance.yaml -o json", 0, &[]))
            .unwrap()["items"],
        json!(built)
    );
    c.run("vet app -f app/instance.yaml", 0, &["no violation in 2 objects"]);
    c.run(
        "vet app -f app/instance.yaml --values latest.yaml",
        1,
        &[
            "objects.deployment: Deployment/default/app: spec.template.spec.containers.0.image",
            "policy.cue:",
        ],
    );
    assert_eq!(c.run("build app -f app/instance.yaml --values latest.yaml", 1, &["[Fail]"]), "");
    c.run("build app -e objects", 2, &["instance.yaml holds a CueInstance; build by it with -f"]);
    c.run("init app", 2, &["exists already"]);
    assert_eq!(kit::read_tree(c.path()), before);
}

#[test]
fn a_build_sees_the_files_that_flux_would_pack() {
    let package = |name: &str| {
        format!(
            "package app\nout: {name}: {}",
            merged(&config_map(name, "1"), "metadata: {namespace: a}")
        )
    };
    let image = "@extern(embed)\npackage app\n_logo: _ @embed(file=logo.png,type=text)";
    let c = Checkout::new(&[
        ("a.cue", &package("a")),
        ("local.cue", &package("local")),
        ("real/b.cue", &package("linked")),
        ("logo.cue", image),
        ("logo.png", ""),
    ]);
    std::os::unix::fs::symlink("real/b.cue", c.path().join("b.cue")).unwrap();
    c.run("build -e out", 2, &["logo.png", "ignored files"]);
    c.write(&[(".sourceignore", "local.cue")]);
    assert_eq!(names(&c.run("build -e out", 0, &[])), ["a"]);
    c.run("build -e out.linked", 2, &["b.cue is a symlink"]);
}

#[test]
fn inputs_come_from_flags_and_files() {
    let source = r#"package app
        _image: string @tag(web_api), _tag: string @tag(t), _own: string @tag(i,var=instanceName)
        out: [
            {apiVersion: "v1", kind: "ConfigMap", metadata: name: "a", data: {
                image: _image, tag: _tag, own: _own, k: values.k}},
            {apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: name: "b"},
            {apiVersion: "a.example/v1", kind: "Widget", metadata: name: "c"}]"#;
    let instance = |name: &str| {
        let spec = "spec: {interval: 1m, prune: true, sourceRef: {kind: Bucket, name: a}, expressions: [out], manifests: [], targetNamespace: there,
            tags: [{name: t, value: file}], valuesFrom: [{kind: Secret, name: s, allKeys: true}]}";
        object("cue.contrib.flux.io/v1alpha1", "CueInstance", name, spec)
    };
    let c = Checkout::new(&[
        ("a.cue", source),
        ("both.yaml", &[instance("one"), instance("two")].join("\n---\n")),
        ("typo.yaml", &instance("one").replace("expressions", "expresions")),
        ("secret.yaml", &secret("s", &json!({"k": "from a file"}))),
        (
            "images.json",
            r#"{"builds": [{"imageName": "registry.example/web-api", "tag": "registry.example/web-api:1@sha256:0"}]}"#,
        ),
    ]);
    c.run("build -f both.yaml", 2, &["one, two; pick one with --name"]);
    c.run("build -f typo.yaml", 2, &["spec.expresions is not a field"]);
    c.run("build -f both.yaml --name two", 2, &["Secret s not found; give it with --data"]);
    let built = kit::documents(&c.run(
        "build -f both.yaml --name two --data secret.yaml -t t=a=b --build-artifacts images.json",
        0,
        &[],
    ));
    assert_eq!(
        built[1]["data"],
        json!({"image": "registry.example/web-api:1@sha256:0", "tag": "a=b", "own": "two", "k": "from a file"})
    );
    assert_eq!(
        built.iter().map(|object| object["metadata"]["namespace"].as_str()).collect::<Vec<_>>(),
        [None, Some("there"), Some("there")]
    );
}

#[test]
fn own_keys_decrypt_and_commands_run() {
    let age = Age::generate();
    let tool = format!(
        "package app\nimport \"tool/cli\"\ncommand: dump: p: cli.Print & {{text: {}}}",
        json!(config_map("printed", "1"))
    );
    let c = Checkout::new(&[
        (".config/sops/age/keys.txt", &age.0),
        ("a.yaml", &age.encrypt("json", &config_map("a", "plaintext"))),
        ("dump_tool.cue", &tool),
    ]);
    c.run("build --target-namespace a", 2, &["a.yaml is encrypted"]);
    c.run("build --target-namespace a --decrypt", 0, &["k: plaintext"]);
    assert_eq!(names(&c.run("build --target-namespace a --command dump", 0, &[])), ["printed"]);
}

#[test]
fn vet_speaks_json_and_github() {
    let manifests =
        format!("{}\n---\n{}", config_map("good", "1"), config_map("bad", "50%\nwrong"));
    let c = Checkout::new(&[
        ("app/policy.cue", "package policy\n#P: {data: k: \"1\", ...}"),
        ("app/a,b.yaml", &manifests),
    ]);
    let vet = "vet app --schema #P --target-namespace a";
    let report: Value = serde_json::from_str(&c.run(&format!("{vet} -o json"), 1, &[])).unwrap();
    let [violation] = &report["violations"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        [&violation["object"], &violation["field"], &violation["source"], &violation["rule"]],
        ["ConfigMap/a/bad", "data.k", "a,b.yaml:3", "policy.cue:2:15"]
    );
    let annotation = c.run(
        &format!("{vet} -o github"),
        1,
        &["::error file=app/a%2Cb.yaml,line=3,title=ConfigMap/a/bad::data.k: ", "50%25"],
    );
    assert_eq!(annotation.lines().count(), 1);
    c.run(&format!("{vet} --mode Ignore"), 0, &[]);
    c.run("vet app --target-namespace a", 2, &["no policy to judge by"]);
}

#[test]
fn it_has_kubectls_manners() {
    let big = "package app\nimport \"list\"\nout: [for i in list.Range(0, 100, 1) {apiVersion: \"v1\", kind: \"Namespace\", metadata: name: \"n\\(i)\"}]";
    let dead = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{}", kit::free_port())}}]});
    let c = Checkout::new(&[("a.cue", big), ("dead", &dead.to_string())]);
    let mut child =
        c.command("build -e out").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(output.stderr.is_empty());
    for (line, path, cause) in [
        ("build -e out", "", "cue is not on the PATH"),
        ("get", "/bin", "cannot find a cluster"),
        ("get --kubeconfig dead", "/bin", "cannot reach the API server"),
    ] {
        let output = c.command(line).env("PATH", path).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(said.contains(cause), "{said}");
        assert_eq!(said.lines().count(), 1, "{said}");
    }
    let mut vet = c
        .command("vet -e out --schema {nope!:1}")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    drop(vet.stdout.take());
    assert_eq!(vet.wait().unwrap().code(), Some(1), "a closed pipe must not hide the verdict");
    let completion = c.run("completion bash", 0, &[])
        + "\nCOMP_WORDS=(flux-cue reconcile --wi) COMP_CWORD=2; _flux__cue flux-cue --wi reconcile; echo $COMPREPLY";
    assert_eq!(
        kit::run(
            &mut std::process::Command::new("bash"),
            &completion.replace(
                "_flux__cue flux-cue",
                &format!("{} flux-cue", completion.split('(').next().unwrap())
            )
        ),
        "--with-source\n"
    );
    assert_eq!(c.run("__complete re", 0, &[]), "reconcile\nresume\n:4\n");
    assert_eq!(c.run("__complete build -o t", 0, &[]), "terraform\n:4\n");
    c.run(
        "install --export --image registry.example/c:1",
        0,
        &["image: registry.example/c:1", "name: cuepolicies.cue.contrib.flux.io"],
    );
}
