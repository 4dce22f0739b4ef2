//! Where values come from, and where they go.

use super::*;
use crate::{api::DataKind, object::NamespacedName};

/// Builds with the Secret `s`, and returns `d` and the warnings.
fn build(
    files: &[(&str, &str)],
    fields: &Value,
    secret: &[(&str, &str)],
) -> Result<(Value, String), String> {
    let mut all = json!({"expressions": ["out"]});
    kit::merge(&mut all, fields);
    let data = secret.iter().map(|(key, text)| ((*key).to_owned(), text.as_bytes().to_vec()));
    let references = References::from([((DataKind::Secret, "s".into()), data.collect())]);
    let name = NamespacedName::new("apps", "web");
    let secrets = &mut Redactor::default();
    let inputs = Inputs::gather(&spec(&all), &name, Versions::default(), &references, secrets);
    let (build, _) =
        render(&[&[MODULE], files].concat(), &all, &inputs.map_err(|it| it.to_string())?)?;
    let warnings: Vec<_> = build.warnings(&spec(&all)).into_iter().map(|it| it.message).collect();
    assert_eq!(build.objects.len(), 1);
    Ok((build.objects[0].manifest.value()["data"].clone(), warnings.join("\n")))
}

fn merged(
    files: &[(&str, &str)],
    fields: &Value,
    secret: &[(&str, &str)],
) -> Result<Value, String> {
    let source = format!("{OUT}values: _\nd: values");
    Ok(build(&[&[("a.cue", &*source)], files].concat(), fields, secret)?.0)
}

#[test]
fn files_come_first_then_references_then_inline_values() {
    let files = [
        (
            "base.yaml",
            "metadata: {a: 1}\nfrom: {yaml: 1, json: 1, cue: 1, secret: 1, spec: 1}\nl: [1, 2]",
        ),
        ("env/prod.json", r#"{"from": {"json": 2, "cue": 2}}"#),
        (
            "prod.cue",
            "@if(never)\npackage app\nimport \"example.com/app/lib\"\nvalues: from: {cue: lib.n, secret: cue}",
        ),
        ("lib/lib.cue", "package lib\nn: 3"),
        ("bare.cue", "package app\nl: [3]"),
    ];
    let fields = json!({
        "valuesFiles": ["base.yaml", "./env/prod.json", "prod.cue", "bare.cue"],
        "valuesFrom": [
            {"kind": "Secret", "name": "s"},
            {"kind": "Secret", "name": "s", "valuesKey": "k", "targetPath": "a.\"x-y\""},
        ],
        "values": {"from": {"spec": 5}},
    });
    let secret = [("values.yaml", "from: {secret: 4, spec: 4}"), ("k", "007")];
    let from = json!({"yaml": 1, "json": 2, "cue": 3, "secret": 4, "spec": 5});
    let expected = json!({"metadata": {"a": 1}, "from": from, "l": [3], "a": {"x-y": "007"}});
    assert_eq!(merged(&files, &fields, &secret), Ok(expected));
}

#[test]
fn a_values_file_of_the_package_may_be_overridden() {
    let files = [("values.cue", "package app\nvalues: {n: 1, m: 1}")];
    let fields = json!({"valuesFiles": ["values.cue"], "values": {"n": 2}});
    assert_eq!(merged(&files, &fields, &[]), Ok(json!({"n": 2, "m": 1})));
}

#[test]
fn a_cue_file_keeps_its_order_and_types_and_other_values_are_sorted() {
    let source =
        format!("{OUT}values: _\nd: all: [for name, value in values {{\"\\(name)=\\(value)\"}}]");
    let files = [
        ("a.cue", &*source),
        ("v/v.cue", "z: 1.10, b: 'x', m: 123456789012345678901234567890"),
        ("v/v.yaml", "z: 1.0\nb: yes"),
    ];
    for (file, expected) in [
        ("v/v.cue", json!(["z=1.10", "b=x", "m=123456789012345678901234567890", "a=1"])),
        ("v/v.yaml", json!(["a=1", "b=true", "z=1"])),
    ] {
        let fields = json!({"valuesFiles": [file], "values": {"a": 1}});
        assert_eq!(build(&files, &fields, &[]).unwrap().0["all"], expected);
    }
}

#[test]
fn each_mistake_in_a_values_file_names_the_file() {
    let both = ("both.cue", "domain: \"a\"\nvalues: host: domain");
    let files = [
        both,
        ("list.cue", "[1]"),
        ("list.yaml", "[1]"),
        ("open.cue", "n: int"),
        ("bad.yaml", "a: 1\na: 2"),
    ];
    for (file, cause) in [
        ("nope.yaml", "spec.valuesFiles \"nope.yaml\": no such file"),
        ("../a.yaml", "leads out of spec.root"),
        ("list.yaml", "list.yaml must hold a map"),
        ("list.cue", "list.cue must hold a map"),
        ("both.cue", "both.cue has other fields beside `values`"),
        ("open.cue", "n: incomplete value int\n    open.cue:1:"),
        ("bad.yaml", "bad.yaml:2: key \"a\" appears twice"),
    ] {
        let message = merged(&files, &json!({"valuesFiles": [file]}), &[]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn cue_in_a_secret_is_explained() {
    let fields = json!({"valuesFrom": [{"kind": "Secret", "name": "s", "valuesKey": "v.cue"}]});
    let message = merged(&[], &fields, &[("v.cue", "values: a: 1")]).unwrap_err();
    assert!(message.contains("v.cue: valuesFrom takes YAML or JSON"), "{message}");
}

#[test]
fn parse_reads_json_and_leaves_other_text() {
    let secret = [
        ("n", "3\n"),
        ("q", "\"3\""),
        ("t", "007"),
        ("y", "yes"),
        ("m", r#"{"a": [1.0, null]}"#),
        ("e", ""),
    ];
    let from = |more: Value| {
        let mut entry = json!({"kind": "Secret", "name": "s", "parse": true});
        kit::merge(&mut entry, &more);
        merged(&[], &json!({"valuesFrom": [entry]}), &secret)
    };
    let all = json!({"n": 3, "q": "3", "t": "007", "y": "yes", "m": {"a": [1, null]}, "e": ""});
    assert_eq!(from(json!({"allKeys": true})), Ok(all));
    assert_eq!(from(json!({"valuesKey": "n", "targetPath": "a.b"})), Ok(json!({"a": {"b": 3}})));
    assert!(
        from(json!({"valuesKey": "m"})).unwrap_err().contains("parse needs allKeys or targetPath")
    );
}

#[test]
fn values_go_to_any_path() {
    for path in ["#config", "_settings", "app.\"my-settings\""] {
        let source = format!("{OUT}{}: n: int\nd: {path}", path.replace('.', ": "));
        for expression in ["out", "."] {
            let source = source.replace("data: d", "data: _d").replace("\nd:", "\n_d:");
            let fields =
                json!({"valuesPath": path, "values": {"n": 1}, "expressions": [expression]});
            assert_eq!(
                build(&[("a.cue", &source)], &fields, &[]),
                Ok((json!({"n": 1}), String::new()))
            );
        }
    }
    let message = merged(&[], &json!({"valuesPath": "a: 1, b", "values": {}}), &[]).unwrap_err();
    assert!(message.starts_with("spec.valuesPath"), "{message}");
}

#[test]
fn values_that_reach_nothing_give_a_warning() {
    let library = ("lib/lib.cue", "package lib\n#App: {values: n: int, ...}");
    for (imports, source, path, is_unused) in [
        ("", "d: {}", "values", true),
        ("", "d: values: 1", "values", true),
        ("", "app: {}, d: {}", "app.settings", true),
        ("", "d: {}", "#config", true),
        ("", "d: [values][0]", "values", false),
        ("", "\"values\": n: int, d: {}", "values", false),
        ("", "app: {settings: n: int}, d: {}", "app.settings", false),
        ("import \"example.com/app/lib\"\n", "lib.#App, d: {}", "values", false),
    ] {
        let text = OUT.replace("out:", &format!("{imports}out:")) + source;
        let fields = json!({"valuesPath": path, "values": {"n": 1}});
        let (_, warning) = build(&[("a.cue", &text), library], &fields, &[]).unwrap();
        assert_eq!(warning.contains(&format!("has no field {path};")), is_unused, "{source}");
    }
    let fields = json!({"expressions": [], "values": {"n": 1}});
    let (_, warning) = build(&[("a.yaml", &config_map("a"))], &fields, &[]).unwrap();
    assert!(warning.contains("runs no CUE"), "{warning}");
}
