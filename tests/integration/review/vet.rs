//! `flux-cue vet`, for a repository and for one instance.

use crate::support::*;

const MODULE: (&str, &str) =
    ("cue.mod/module.cue", "module: \"example.com/a\"\nlanguage: version: \"v0.16.0\"\n");
const BAD_SERVICE: &str =
    "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec:\n  prots: []\n";

#[test]
fn ten_mistakes_among_200_instances_are_all_that_is_reported() {
    let mut files = kit::monorepo::files(200);
    for (file, right, wrong) in [
        ("apps/app-10/app.cue", "\t\treplicas:", "\t\treplica:"),
        ("apps/app-11/app.cue", "containerPort: 80", "containerPort: \"80\""),
        ("apps/app-12/app.cue", "\"Deployment\"", "\"Deploymnet\""),
        ("apps/app-13/app.cue", "networking.k8s.io/v1", "extensions/v1beta1"),
        ("apps/app-14/app.cue", "image: \"app:1\"", "image: imag"),
        ("apps/app-15/app.cue", "\"ServiceAccount\"}", "\"ServiceAccount\"}\nopen: false"),
        ("clusters/prod/app-15.yaml", "  prune:", "  gates: [{name: open, expr: open}]\n  prune:"),
        ("clusters/prod/app-16.yaml", "10m", "ten minutes"),
        ("clusters/prod/app-17.yaml", "  prune:", "  dependsOn: [{name: db}]\n  prune:"),
        ("clusters/prod/app-18.yaml", "  prune:", "  dependsOn: [{name: app-19}]\n  prune:"),
        ("clusters/prod/app-19.yaml", "  prune:", "  dependsOn: [{name: app-18}]\n  prune:"),
        (
            "apps/app-21/app.cue",
            "out: account:",
            "extra: {apiVersion: \"v1\", kind: \"ServiceAccount\", metadata: name: \"app-20\", secrets: []}\nout: account:",
        ),
        ("clusters/prod/app-21.yaml", "[out]", "[out, extra]"),
    ] {
        let (_, text) = files.iter_mut().find(|(name, _)| name == file).unwrap();
        assert!(text.contains(right), "{file}");
        *text = text.replace(right, wrong);
    }
    let c = Checkout::new(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>());
    let port = "spec.template.spec.containers[0].ports[0].containerPort";
    assert_eq!(
        c.findings(
            "--all",
            2,
            &["10 errors in 200 instances", "did you mean replicas?", "removed in Kubernetes 1.22"]
        ),
        [
            "error apps/app-10/app.cue:12 apps/app-10 Deployment/apps/app-10 spec.replica",
            &format!("error apps/app-11/app.cue:18 apps/app-11 Deployment/apps/app-11 {port}"),
            "error apps/app-12/app.cue:10 apps/app-12 Deploymnet/apps/app-12 kind",
            "error apps/app-13/app.cue:29 apps/app-13 Ingress/apps/app-13 apiVersion",
            "error apps/app-14/app.cue:17 apps/app-14",
            "error clusters/prod/app-15.yaml:10 apps/app-15",
            "error clusters/prod/app-16.yaml:5 apps/app-16 CueInstance/apps/app-16 spec.interval",
            "error clusters/prod/app-17.yaml:10 apps/app-17 CueInstance/apps/app-17 spec.dependsOn[0]",
            "error clusters/prod/app-18.yaml:10 apps/app-18 CueInstance/apps/app-18 spec.dependsOn[0]",
            "error apps/app-21/app.cue:33 apps/app-21 ServiceAccount/apps/app-20 secrets",
        ]
    );
}

#[test]
fn declared_instances_are_built_from_what_other_builds_declare() {
    let child = instance_of(
        "child",
        "child",
        "expressions: [out], valuesFrom: [{kind: ConfigMap, name: port, allKeys: true}]",
    );
    let c = Checkout::new(&[
        MODULE,
        ("root.yaml", &instance_of("root", "root", "expressions: [out]")),
        (
            "root/a.cue",
            &format!(
                "package a\nout: [{child}, {}]",
                object("v1", "ConfigMap", "port", "data: {port: '80'}")
            ),
        ),
        (
            "child/a.cue",
            "package a\nvalues: _\nout: {apiVersion: \"v1\", kind: \"Service\", metadata: name: \"s\", spec: ports: [{port: values.port}]}",
        ),
    ]);
    let findings = c.findings("--all", 1, &["1 error in 2 instances", "remove the quotes"]);
    let [finding] = &findings[..] else { panic!("{findings:?}") };
    assert_contains(finding, &["apps/child Service/apps/s spec.ports[0].port"]);
}

#[test]
fn a_file_that_a_build_takes_counts_once_and_as_that_build_gives_it() {
    let parent = "postBuild: {substitute: {env: prod}}";
    let c = Checkout::new(&[
        ("clusters/prod/self.yaml", &instance_of("self", "clusters/prod", "")),
        ("clusters/prod/all.yaml", &instance_of("all", "instances", parent)),
        ("instances/web.yaml", &instance_of("web", "web/${env}", "")),
        ("web/prod/a.yaml", &config_map("a", "1")),
    ]);
    assert!(c.findings("--all --strict", 0, &["no error in 3 instances"]).is_empty());
    assert_eq!(
        c.findings("--all -f instances", 0, &["nothing here fills in ${env}"]),
        ["notChecked instances/web.yaml:1 apps/web"]
    );
}

#[test]
fn instances_that_declare_each_other_for_ever_are_refused() {
    let spec = "expressions: [out], tags: [{name: own, value: NAME}]";
    let child = instance_of("NAME", "a", spec).replace("\"NAME\"", "_name");
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("NAME", "a", spec).replace("NAME", "a")),
        ("a/a.cue", &format!("package a\n_n: string @tag(own)\n_name: _n + \"a\"\nout: {child}")),
    ]);
    c.run("vet --all", 2, &["more than 8 deep"]);
}

#[test]
fn each_cluster_has_its_own_instances_and_data() {
    let web =
        instance_of("web", "web", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}");
    let c = Checkout::new(&[
        ("envs/a/web.yaml", &format!("{web}{}", config_map("vars", "good"))),
        ("envs/b/web.yaml", &format!("{}{}", web.replace("10m", "5m"), config_map("vars", "Bad"))),
        ("web/a.yaml", &config_map("${k}", "1")),
    ]);
    c.run("vet --all", 2, &["envs/a/web.yaml:1 declares it differently", "--clusters"]);
    let text = c.run("vet --all --clusters envs/*", 1, &["1 error in 2 instances"]);
    assert_contains(&text, &["CueInstance apps/web (envs/b)", "ConfigMap/apps/Bad: metadata.name"]);
}

#[test]
fn what_cannot_be_built_here_fails_only_with_strict() {
    let encrypted = Age::generate().encrypt("json", &secret("s", &json!({"k": "v"})));
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", ".", "sourceRef: {kind: OCIRepository, name: far}")),
        ("b.yaml", &instance_of("b", "b", "valuesFrom: [{kind: Secret, name: outputs}]")),
        ("c.yaml", &instance_of("c", "c", "decryption: {provider: sops}")),
        ("c/s.yaml", &encrypted),
        ("chart/templates/d.yaml", "kind: CueInstance\nspec: {{ .Values.spec }}\n{{- end }}"),
        ("far/a.yaml", BAD_SERVICE),
    ]);
    c.run("vet --all --source Bucket/unused=far", 0, &["Bucket/unused, which nothing uses"]);
    let reasons =
        ["--source OCIRepository/far=DIR", "Secret outputs not found", "it is a template"];
    assert_eq!(c.findings("--all", 0, &reasons).len(), 4);
    c.run("vet --all --strict", 1, &["4 not checked"]);
    let findings = c.findings("--all --source OCIRepository/far=far", 1, &[]);
    assert_eq!(findings[0], "error far/a.yaml:5 apps/a Service/apps/s spec.prots");
    c.run(
        "vet --all --source GitRepository/repo= --strict",
        1,
        &["GitRepository/apps/repo is not here"],
    );
    c.run("vet --all --source far", 2, &["KIND/NAME=DIR"]);
}

#[test]
fn a_file_of_ours_that_cannot_be_used_is_reported_and_others_are_passed_over() {
    let good = instance_of("a", "a", "");
    let c = Checkout::new(&[
        ("a.yaml", &good),
        ("a/a.yaml", &config_map("a", "1")),
        ("other.yaml", "kind: ConfigMap\n: : ["),
        ("broken.yaml", "kind: CueInstance\nspec: [\n"),
        ("kind.yaml", &good.replace("CueInstance", "CueInstanse")),
        ("group.yaml", &good.replace("cue.contrib.flux.io", "cue.contrib.fluxcd.io")),
        ("overlay/kustomization.yaml", "patches: [{path: ../patch.yaml}]"),
        (
            "patch.yaml",
            &object("cue.contrib.flux.io/v1alpha1", "CueInstance", "a", "spec: {prune: false}"),
        ),
    ]);
    let findings = c.findings(
        "--all",
        2,
        &["did you mean CueInstance?", "must be cue.contrib.flux.io/v1alpha1"],
    );
    let files: Vec<_> = findings.iter().map(|it| it.split([' ', ':']).nth(1).unwrap()).collect();
    assert_eq!(files, ["broken.yaml", "group.yaml", "kind.yaml"]);
    c.run("vet --all a", 2, &["found no CueInstance"]);
}

#[test]
fn the_repositorys_policies_judge_the_namespaces_that_they_select() {
    let policy = |name, schema| {
        let spec = format!(
            "spec: {{sourceRef: {{kind: GitRepository, name: repo, namespace: apps}}, root: policy, \
             schema: '{schema}', mode: Fail, namespaceSelector: {{matchLabels: {{strict: 'yes'}}}}}}"
        );
        object("cue.contrib.flux.io/v1alpha1", "CuePolicy", name, &spec)
    };
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "")),
        ("a/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  k: '2'\n"),
        ("policy/p.cue", "package p\n#P: {data: k: \"1\", ...}"),
        ("policy.yaml", &policy("p", "#P")),
        ("namespace.yaml", &namespace("apps")),
    ]);
    c.run("vet --all", 0, &[]);
    c.write(&[(
        "namespace.yaml",
        &merged(&namespace("apps"), "metadata: {labels: {strict: 'yes'}}"),
    )]);
    assert_eq!(c.findings("--all", 1, &[]), ["error a/a.yaml:5 apps/a ConfigMap/apps/a data.k"]);
    c.write(&[("policy.yaml", &policy("p", "#Missing"))]);
    assert_eq!(c.findings("--all", 2, &["cannot be loaded"]), ["error policy.yaml:1 CuePolicy/p"]);
}

#[test]
fn a_custom_kind_is_checked_by_a_crd_of_any_build_or_of_the_schemas() {
    let schema =
        "{type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}";
    let spec = format!(
        "spec: {{group: a.example, scope: Cluster, names: {{kind: Widget, plural: widgets}}, \
         versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}]}}"
    );
    let crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.a.example", &spec);
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "")),
        ("a/a.yaml", &object("a.example/v1", "Widget", "w", "spec: {size: big}")),
        ("crds/crd.yaml", &crd),
    ]);
    assert_eq!(
        c.findings("--all --strict", 0, &["no schema is known for a.example/v1 Widget"]),
        ["note"]
    );
    let expected = ["error a/a.yaml:1 apps/a Widget/w spec.size"];
    assert_eq!(c.findings("--all --schemas crds", 1, &[]), expected);
    c.run("vet --all --schemas a", 2, &["holds no CRD"]);
    c.write(&[("crds.yaml", &instance_of("crds", "crds", ""))]);
    assert_eq!(c.findings("--all", 1, &[]), expected);
    assert!(c.findings("--all --no-schemas", 0, &[]).is_empty());
}

#[test]
fn what_would_stall_an_instance_is_found_in_its_spec() {
    let spec = "windows: [{kind: Allow, schedule: often, duration: 1h}], command: a, expressions: [b], \
        healthCheckExprs: [{apiVersion: v1, kind: Pod, current: 'a +'}], sourceRef: {kind: Bucket}";
    let c = Checkout::new(&[("a.yaml", &instance_of("a", ".", spec))]);
    let findings = c.findings("--all", 1, &["set command or expressions, not both"]);
    let fields: Vec<_> = findings.iter().filter_map(|it| it.split(' ').nth(4)).collect();
    assert_eq!(fields, ["spec", "spec.healthCheckExprs", "spec.windows[0].schedule"]);
}

#[test]
fn for_one_instance_a_schema_only_warns_unless_strict() {
    let c = Checkout::new(&[("a.yaml", &instance_of("a", "a", "")), ("a/a.yaml", BAD_SERVICE)]);
    assert_eq!(
        c.run("vet -f a.yaml", 0, &["a/a.yaml:5: Service/apps/s: spec.prots: is not a field"]),
        ""
    );
    c.run("vet -f a.yaml -o github", 0, &["::warning file=a/a.yaml,line=5,"]);
    c.run("vet -f a.yaml --strict", 1, &["1 error in 1 object"]);
    c.write(&[("a.yaml", &instance_of("a", "a", "timeout: soon"))]);
    c.run("vet -f a.yaml", 1, &["spec.timeout: is not a duration"]);
}

#[test]
fn a_closed_gate_is_a_no_and_a_build_error_is_annotated() {
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "expressions: [out], gates: [{name: g, expr: open}]")),
        ("a/a.cue", &format!("package a\nopen: false\nout: {}", config_map("a", "1"))),
    ]);
    c.run("vet -f a.yaml", 1, &["gate"]);
    c.write(&[("a/b.cue", "package a\n\nout: data: x: missing")]);
    c.run(
        "vet -f a.yaml -o github",
        2,
        &["::error file=a/b.cue,line=3,title=CueInstance apps/a::"],
    );
    assert_eq!(c.findings("-f a.yaml", 2, &[]), ["error a/b.cue:3 apps/a"]);
}

#[test]
fn files_and_folders_may_be_repeated() {
    let c = Checkout::new(&[
        (
            "one/a.yaml",
            &instance_of("a", "a", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
        ),
        ("two.yaml", &format!("{}{}", instance_of("b", "a", ""), config_map("vars", "web"))),
        ("a/a.yaml", &config_map("a", "${k}")),
    ]);
    c.run("build -f one -f two.yaml --name a", 0, &["k: web"]);
    c.run("vet -f one -f two.yaml", 2, &["a, b; pick one with --name"]);
    c.run(
        "vet --all -f one -f two.yaml",
        1,
        &["data.k: differs from what CueInstance apps/a declares"],
    );
}

#[test]
fn no_finding_shows_a_secret() {
    let manifest = object(
        "v1",
        "Secret",
        "s",
        "{data: {a: hunter2!, 'b=hunter2': ''}, stringData: {c: 12345678}}",
    );
    let c = Checkout::new(&[("a.yaml", &instance_of("a", "a", "")), ("a/a.yaml", &manifest)]);
    for format in ["text", "json", "github"] {
        let shown = c.run(&format!("vet --all -o {format}"), 1, &["3 errors"]);
        assert!(!shown.contains("hunter2") && !shown.contains("1234"), "{shown}");
    }
}

#[test]
fn a_variable_or_a_brace_elsewhere_excuses_no_mistake() {
    let instance = instance_of("a", "a", "expressions: [out], values: {script: 'echo ${HOME}'}");
    let c = Checkout::new(&[("a.yaml", &instance), ("a/a.cue", "package a\nout: nope")]);
    c.run("vet --all", 2, &["nope"]);
    c.write(&[("a.yaml", "# {{ a }}\nkind: CueInstance\n spec: 1\n")]);
    assert_eq!(c.findings("--all", 2, &[]), ["error a.yaml:3"]);
}

#[test]
fn an_instance_that_feeds_on_its_own_output_fails_alone() {
    let source = "package a\nvalues: k: *\"a\" | string\n\
        out: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"own\", data: k: values.k + values.k}";
    let spec = "expressions: [out], valuesFrom: [{kind: ConfigMap, name: own, allKeys: true, optional: true}]";
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", spec)),
        ("a/a.cue", source),
        ("b.yaml", &instance_of("b", "b", "")),
        ("b/a.yaml", BAD_SERVICE),
    ]);
    assert_eq!(
        c.findings("--all", 2, &["never settles"]),
        ["error a.yaml:1 apps/a", "error b/a.yaml:5 apps/b Service/apps/s spec.prots"]
    );
}

#[test]
fn each_cycle_is_reported_and_a_failed_parent_makes_a_dependency_doubtful() {
    let needs = |name, others| instance_of(name, "a", &format!("dependsOn: [{others}]"));
    let all = [
        needs("a", "{name: b}"),
        needs("b", "{name: a}, {name: c}"),
        needs("c", "{name: b}, {name: d}"),
    ];
    let c = Checkout::new(&[("a.yaml", &all.concat()), ("a/a.yaml", &config_map("a", "1"))]);
    c.run("vet --all", 1, &["apps/a → apps/b → apps/a", "apps/c → apps/b → apps/c", "3 errors"]);
    c.write(&[
        ("parent.yaml", &instance_of("parent", "parent", "expressions: [out]")),
        ("parent/a.cue", &format!("package a\nout: [nope, {}]", instance_of("d", "a", ""))),
    ]);
    c.run("vet --all", 2, &["unless a build that has failed declares it", "3 errors", "1 warning"]);
}

#[test]
fn the_line_is_that_of_the_value_wherever_it_is_written() {
    let image = "images: [{name: app, newTag: latest}]";
    let validate = "kustomize: {path: prod}, validate: {schema: '#P', type: all, mode: Fail}";
    let c = Checkout::new(&[
        MODULE,
        ("a.yaml", &instance_of("a", ".", "path: a, expressions: [out]")),
        ("a/a.cue", "package a\nimport \"example.com/a/lib\"\nout: lib.out"),
        ("lib/lib.cue", "package lib\n\n\nout: ,"),
        ("b.yaml", &instance_of("b", "b", "expressions: [out]")),
        ("b/a.cue", "package a\nout: port: int\n\nout: port: \"80\""),
        ("c.yaml", &instance_of("c", "c", validate)),
        (
            "c/p.cue",
            "package p\n#P: {spec: {template: spec: {containers: [...{image: !~\"latest\", ...}], ...}, ...}, ...}",
        ),
        ("c/base/kustomization.yaml", "resources: [job.yaml]"),
        ("c/base/job.yaml", &job("j", "app:1")),
        ("c/prod/kustomization.yaml", &format!("resources: [../base]\n{image}")),
    ]);
    let findings = c.findings("--all", 2, &[]);
    let places: Vec<_> = findings.iter().filter_map(|it| it.split(' ').nth(1)).collect();
    assert_eq!(places, ["lib/lib.cue:4", "b/a.cue:4", "c/prod/kustomization.yaml:2"]);
}

#[test]
fn a_secret_that_fails_to_build_is_not_quoted() {
    let source = "package a\nout: {kind: \"Secret\", stringData: {[_]: string, p: 987654321}}";
    let c = Checkout::new(&[
        ("a.yaml", &instance_of("a", "a", "expressions: [out]")),
        ("a/a.cue", source),
    ]);
    assert!(!c.run("vet --all", 2, &["out.stringData.p"]).contains("987654321"));
}
