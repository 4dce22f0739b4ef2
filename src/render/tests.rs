//! Builds with the real `cue`.

use serde_json::{Value, json};

use super::*;
use crate::text::Size;

const MODULE: (&str, &str) =
    ("cue.mod/module.cue", "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"");
/// `out` is a ConfigMap whose data is the package's `d`.
const MAP: &str =
    "package app\nout: {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"a\", data: d}\n";

impl Options {
    pub fn for_tests() -> Self {
        let (time, memory, output) = (Duration::from_mins(2), Size(2 << 30), Size(256 << 20));
        Self {
            time,
            memory,
            output,
            registry: "none".into(),
            modules: None,
            sops_vault_addresses: vec![],
            sops_own_identity: false,
            allow_commands: false,
        }
    }
}

fn render(
    files: &[(&str, &str)],
    fields: &Value,
    inputs: &Inputs,
) -> Result<(Build, Vec<String>), String> {
    let mut spec =
        json!({"interval": "1m", "prune": true, "sourceRef": {"kind": "Bucket", "name": "a"}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let spec = serde_json::from_str(&spec.to_string()).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let renderer = Renderer::new(directory.path().into(), Options::for_tests())
        .expect("run the tests with `make test`");
    let request =
        Request { tree: Tree::of(files), spec: &spec, inputs, timeout: Duration::from_mins(2) };
    let result = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut build = renderer.build(&request, &mut Redactor::default()).await?;
        build.objects = place(build.objects, &spec, |_| None)?;
        let violations = renderer.validate(&request, &build).await?;
        Ok((build, violations.iter().map(ToString::to_string).collect()))
    });
    result.map_err(|error: Error| error.to_string())
}

fn names(files: &[(&str, &str)], fields: &Value) -> Vec<String> {
    let (build, _) = render(files, fields, &Inputs::default()).unwrap();
    build.objects.iter().map(|object| object.manifest.id().name.clone()).collect()
}

fn error(files: &[(&str, &str)], fields: &Value) -> String {
    let error = render(files, fields, &Inputs::default()).err().expect("the build succeeded");
    assert!(
        !error.contains(".tmp") && !error.contains("zz") && !error.contains("generated"),
        "{error}"
    );
    error
}

fn data(source: &str, inputs: &Inputs) -> Result<Value, String> {
    let (build, _) = render(
        &[MODULE, ("a.cue", &format!("{MAP}{source}"))],
        &json!({"expressions": ["out"]}),
        inputs,
    )?;
    Ok(build.objects[0].manifest.value()["data"].clone())
}

fn setting(name: &str, value: Option<&str>, secret: bool) -> Setting {
    Setting { name: name.into(), value: value.map(Into::into), secret }
}

fn map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

#[test]
fn modules_from_2022_build_unchanged() {
    for path in ["example.com/app", "github.com/Some-One/App", "app"] {
        let module = format!("module: \"{path}\"\nunknown: 1");
        let main = format!("package app\nimport \"{path}/lib\"\nout: lib.x");
        let files = [
            ("m/cue.mod/module.cue", &*module),
            ("m/a.cue", &main),
            ("m/lib/l.cue", &format!("package lib\nx: {}", map("a"))),
        ];
        assert_eq!(names(&files, &json!({"root": "./m", "expressions": ["out"]})), ["a"], "{path}");
    }
    let parent = format!("package app\nout: {}", map("a"));
    for module in
        [("cue.mod/module.cue", "module: \"\""), ("cue.mod/module.cue", ""), ("README", "")]
    {
        let files = [module, ("a.cue", &parent), ("dev/b.cue", "package app")];
        assert_eq!(names(&files, &json!({"path": "dev", "expressions": ["out"]})), ["a"]);
    }
}

#[test]
fn an_old_module_may_still_add_lists() {
    let library = format!("package lib\n#L: {{extra: [...], all: [{}] + extra}}", map("a"));
    let main = format!(
        "package app\nimport \"a.b/c/lib\"\n_l: lib.#L & {{extra: [{}]}}\nn: 1 + 2\n_more: [{}]\nout: _l.all +\n\t_more + []",
        map("b"),
        map("c")
    );
    let files =
        |module| [("cue.mod/module.cue", module), ("a.cue", &*main), ("lib/l.cue", &*library)];
    assert_eq!(
        names(&files("module: \"a.b/c\""), &json!({"expressions": ["out"]})),
        ["a", "b", "c"]
    );
    let new = files("module: \"a.b/c\"\nlanguage: version: \"v0.16.0\"");
    assert!(error(&new, &json!({"expressions": ["out"]})).contains("list.Concat"));
}

#[test]
fn a_cue_error_is_whole_and_points_into_the_repository() {
    let files = [("m/a.cue", "package app\nx: 1"), ("m/dev/b.cue", "package app\n\nx: 2\nout: []")];
    let message = error(&files, &json!({"root": "m", "path": "dev", "expressions": ["out"]}));
    assert!(
        message.starts_with("x: conflicting values")
            && message.contains("\n    m/a.cue:2:4")
            && message.contains("\n    m/dev/b.cue:3:4"),
        "{message}"
    );
    let message = error(
        &[MODULE, ("a.cue", &format!("{MAP}d: k: string"))],
        &json!({"expressions": ["out"]}),
    );
    assert!(
        message.contains("out.data.k: incomplete value string\n")
            && message.ends_with("\n    a.cue:3:7"),
        "{message}"
    );
}

#[test]
fn each_mistake_in_a_spec_names_its_cause() {
    let source = format!("{MAP}d: {{}}\nnone: []");
    let files =
        [MODULE, ("a.cue", &source), ("two/a.cue", "package a"), ("two/b.cue", "package b")];
    for (fields, cause) in [
        (json!({"expressions": ["uot"]}), "reference \"uot\" not found"),
        (json!({"expressions": ["out.nope"]}), "undefined field: nope"),
        (json!({"expressions": ["out}, {a: 1"]}), "is not one CUE expression"),
        (json!({"expressions": ["none"]}), "set spec.allowEmpty"),
        (json!({}), "the build has no objects"),
        (json!({"package": "ap", "expressions": ["out"]}), "no CUE package \"ap\""),
        (json!({"path": "two", "expressions": ["out"]}), "several CUE packages (a, b)"),
        (json!({"root": "../x"}), "leads out of the source"),
        (json!({"root": "two", "path": ".."}), "leads out of spec.root"),
        (json!({"path": "nowhere"}), "is not a directory"),
        (json!({"expressions": ["out"], "manifests": ["*.ymal"]}), "matches no file"),
        (json!({"expressions": ["out"], "inputs": ["--help"]}), "neither a directory nor"),
        (
            json!({"expressions": ["out"], "gates": [{"name": "g", "expr": "nope"}]}),
            "gate \"g\": reference",
        ),
    ] {
        let message = error(&files, &fields);
        assert!(message.contains(cause), "{fields}: {message}");
    }
}

#[test]
fn a_newer_language_and_a_lost_symlink_are_explained() {
    let out = json!({"expressions": ["out"]});
    let message = error(
        &[("cue.mod/module.cue", &MODULE.1.replace("v0.16.0", "v0.99.0")), ("a.cue", MAP)],
        &out,
    );
    assert!(message.contains("v0.99.0") && message.contains("v0.16."), "{message}");
    let message =
        error(&[MODULE, ("a.cue", "package app\nimport \"a.b/linked\"\nout: linked.x")], &out);
    assert!(message.contains("a.b/linked") && message.contains("symlinks"), "{message}");
}

#[test]
fn tags_stay_text_on_the_command_line_and_off_it() {
    let long = "x".repeat(200_000);
    for secret in [false, true] {
        for text in ["yes", "0123", "1e3", "-e", "a=b,\"c\"\n\\(d)", "\u{feff}\0", "", &long] {
            let inputs = Inputs {
                tags: vec![setting("t", Some(text), secret), setting("n", Some("1Ki"), secret)],
                ..Inputs::default()
            };
            let source = "d: t: *\"default\" | string @tag(t)\nd: n: int @tag(n,type=int)";
            assert_eq!(data(source, &inputs).unwrap(), json!({"t": text, "n": 1024}));
        }
        let tag = |name, value| Inputs {
            tags: vec![setting(name, Some(value), secret)],
            ..Inputs::default()
        };
        assert!(data("d: n: int @tag(n,type=int)", &tag("n", "1+2")).is_err());
        assert!(data("d: {}", &tag("nope", "1")).unwrap_err().contains("no tag for \"nope\""));
    }
}

#[test]
fn variables_have_any_name_and_give_way_to_tags() {
    let source = r#"d: {
        a: string @tag(k,var=zone)
        b: string @tag(k, var="region")
        c: string @tag(env,short=dev|prod,var=zone)
        e: *"default" | string @tag(e,var=unset)
        f: string @tag(f,var=os)
        g: string @tag(g,var=cwd)
    }"#;
    let variables = vec![
        setting("zone", Some("z"), false),
        setting("region", Some("r"), true),
        setting("unset", None, false),
    ];
    let inputs = Inputs { tags: vec![setting("dev", None, false)], variables, ..Inputs::default() };
    let expected = json!({"a": "z", "b": "r", "c": "dev", "e": "default", "f": std::env::consts::OS, "g": "/"});
    assert_eq!(data(source, &inputs).unwrap(), expected);
    assert!(
        data("d: a: string @tag(a,var=nope)", &Inputs::default())
            .unwrap_err()
            .contains("spec.tagVars")
    );
}

#[test]
fn values_are_unified_declared_or_not() {
    let inputs = Inputs { values: Some(json!({"n": 4, "s": "\\(x)"})), ..Inputs::default() };
    assert_eq!(
        data("d: {n: values.n / 2, s: values.s}", &inputs).unwrap(),
        json!({"n": 2, "s": "\\(x)"})
    );
    let message = data("values: n: <3\nd: {}", &inputs).unwrap_err();
    assert!(
        message.contains("values.n: invalid value 4")
            && message.contains("(the instance's values)"),
        "{message}"
    );
}

#[test]
fn expressions_reach_quoted_labels_hidden_fields_and_the_whole_package() {
    let source = format!(
        "package app\n\"my-objects\": x: {}\n_hidden: {}\nvalues: a: 1\nreplicas: 2",
        map("a"),
        map("b")
    );
    let files = [MODULE, ("a.cue", &source)];
    assert_eq!(names(&files, &json!({"expressions": ["\"my-objects\".x", "_hidden"]})), ["a", "b"]);
    assert_eq!(names(&files, &json!({"expressions": ["."]})), ["a"]);
    assert_eq!(
        names(
            &[MODULE, ("a.cue", &format!("package app\n[{}]", map("c")))],
            &json!({"expressions": ["."]})
        ),
        ["c"]
    );
}

#[test]
fn inputs_load_many_packages_or_loose_files_less_what_is_excluded() {
    let package = |name: &str| format!("package {name}\nout: [{}, {}]", map(name), map("shared"));
    let (a, b) = (package("a"), package("b"));
    let loose = format!("// A note.\nx: {}", map("loose"));
    let files = [
        MODULE,
        ("apps/a/a.cue", &a),
        ("apps/deep/b/b.cue", &b),
        ("apps/deep/b/broken.cue", "package b\nout: 1"),
        ("apps/debug/d.cue", "@if(debug)\npackage debug"),
        ("apps/_old/c.cue", "package c"),
        ("x.cue", &loose),
        ("y.cue", "out: x"),
        ("stray.yaml", &map("stray")),
    ];
    assert_eq!(
        names(
            &files,
            &json!({"inputs": ["./apps/..."], "exclude": ["**/broken.cue"], "expressions": ["out"]})
        ),
        ["a", "b", "shared"]
    );
    assert_eq!(
        names(&files, &json!({"inputs": ["x.cue", "./y.cue"], "expressions": ["out"]})),
        ["loose"]
    );
    assert_eq!(
        names(&files, &json!({"path": "apps/debug", "inputs": ["../a:a"], "expressions": ["out"]})),
        ["a", "shared"]
    );
}

#[test]
fn the_default_manifests_are_those_of_the_original() {
    let (a, b, c) = (map("a"), map("b"), map("c"));
    assert!(
        error(&[("a.yaml", &a), ("b.yaml", "ApiVersion: v1\nKind: A")], &json!({}))
            .contains("apiVersion is missing")
    );
    let files = [
        ("top.YAML", &*a),
        ("policy.cue", "@extern(embed)\npackage main\nx: _ @embed(file=embedded.yaml)"),
        ("embedded.yaml", &c),
        ("apps/b.yml", &b),
        ("apps/.hidden.yaml", &c),
        ("apps/c.json", &c),
        (
            "apps/data.yaml",
            "replicas: 2\n---\napiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        ),
    ];
    assert_eq!(names(&files, &json!({"path": "apps"})), ["b"]);
    assert_eq!(names(&files, &json!({"path": "apps", "package": "main"})), ["a", "b"]);
    assert_eq!(
        names(&files, &json!({"path": "apps", "manifests": ["*.json", "../t*.yaml"]})),
        ["a", "c"]
    );
    assert!(
        error(&[("a.yaml", &a), ("b.yaml", "\napiVersion: v1\nknd: A")], &json!({}))
            .starts_with("b.yaml:2: kind is missing")
    );
    assert!(
        error(&[("a.yaml", &a), ("b.yaml", &a.replace("v1", "v2"))], &json!({}))
            .contains("declared twice")
    );
}

#[test]
fn a_gate_is_open_only_when_true() {
    let source = format!("{MAP}d: {{}}\nyes: true\nundecided: bool");
    let gates: Vec<_> = ["yes", "!yes", "undecided", "d"]
        .iter()
        .map(|expr| json!({"name": expr, "expr": expr}))
        .collect();
    let (build, _) = render(
        &[MODULE, ("a.cue", &source)],
        &json!({"expressions": ["out"], "gates": gates}),
        &Inputs::default(),
    )
    .unwrap();
    let gates: Vec<_> =
        build.closed_gates.iter().map(|text| text.split('"').nth(1).unwrap()).collect();
    assert_eq!((gates, build.objects.len()), (vec!["!yes", "undecided", "d"], 1));
}

const POLICY: &str = r#"package main
#Policy: {metadata: {labels: {"app.io/owner"!: string, ...}, ...}, data?: [string]: =~"^ok", ...}
#All: [...#Policy]
#Deep: {metadata: nested.#Typo, ...}
nested: #Policy2: #Policy
number: 5
out: {apiVersion: "v1", kind: "ConfigMap", metadata: name: "cue"}
"#;
const OBJECTS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: good, labels: {app.io/owner: me}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {a: wrong, b: worse}}";

#[test]
fn one_run_reports_every_violation_with_its_field() {
    let violations = |schema: &str, kind: &str| {
        let fields = json!({"path": "apps", "expressions": ["out"], "validate": {"schema": schema, "type": kind}});
        render(&[("policy.cue", POLICY), ("apps/a.yaml", OBJECTS)], &fields, &Inputs::default())
            .unwrap()
            .1
    };
    for schema in ["#Policy", "#All", "nested.#Policy2"] {
        let expected = [
            "ConfigMap/bad: data.a: invalid value \"wrong\" (out of bound =~\"^ok\") (policy.cue:2:85)",
            "ConfigMap/bad: data.b: invalid value \"worse\" (out of bound =~\"^ok\") (policy.cue:2:85)",
            "ConfigMap/bad: metadata.labels.\"app.io/owner\": field is required but not present (policy.cue:2:31)",
        ];
        assert_eq!(violations(schema, "yaml"), expected, "{schema}");
    }
    assert!(
        matches!(&violations("#Policy", "cue")[..], [only] if only.starts_with("ConfigMap/cue: "))
    );
    assert_eq!(violations("#Policy", "all").len(), 4);
}

#[test]
fn a_misspelt_schema_fails_the_build_even_with_nothing_to_judge() {
    for schema in ["#Polcy", "nested.#Polcy", "nested.typo", "#Deep", "number", "\"#Policy\""] {
        for kind in ["yaml", "cue"] {
            let message = error(
                &[("policy.cue", POLICY), ("a.yaml", OBJECTS)],
                &json!({"validate": {"schema": schema, "type": kind}}),
            );
            assert!(message.contains("cannot be used"), "{schema}: {message}");
        }
    }
}

#[test]
fn a_misspelt_field_of_a_definition_fails_the_build_and_a_missing_one_of_the_object_does_not() {
    let judge = |source: &str| {
        render(
            &[("p.cue", source), ("a.yaml", &map("a"))],
            &json!({"validate": {"schema": "#P"}}),
            &Inputs::default(),
        )
    };
    let error = judge(
        "package p\n#Names: {dns: string, ...}\n#P: {metadata: {name: #Names.dsn, ...}, ...}",
    )
    .err()
    .unwrap();
    assert!(error.contains("cannot be used") && error.contains("dsn"), "{error}");
    assert_eq!(
        judge("package p\n#P: {metadata: _, if metadata.absent {a: 1}, ...}").unwrap().1.len(),
        1
    );
}

#[test]
fn policy_sees_the_value_that_is_applied() {
    let source = format!(
        "{MAP}d: n: *1 | int\n#P: {{data: n: >=2, metadata: {{namespace!: \"there\", labels!: team!: string, ...}}, ...}}"
    );
    let fields = json!({
        "expressions": ["out"], "targetNamespace": "there", "commonMetadata": {"labels": {"team": "a"}},
        "validate": {"schema": "#P", "type": "cue"},
    });
    let (_, violations) =
        render(&[MODULE, ("a.cue", &source)], &fields, &Inputs::default()).unwrap();
    assert!(
        matches!(&violations[..], [only] if only.contains("data.n: invalid value 1")),
        "{violations:?}"
    );
}
