//! What a failed build says.

use super::*;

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
}

#[test]
fn an_incomplete_value_is_named_with_its_position() {
    let message = error(
        &[MODULE, ("a.cue", &format!("{OUT}d: k: string"))],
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
    let source = format!("{OUT}d: {{}}\nnone: []");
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
fn a_newer_language_version_is_named_with_the_supported_one() {
    let out = json!({"expressions": ["out"]});
    let message = error(
        &[("cue.mod/module.cue", &MODULE.1.replace("v0.16.0", "v0.99.0")), ("a.cue", OUT)],
        &out,
    );
    assert!(message.contains("v0.99.0") && message.contains(&cue_version()), "{message}");
}

#[test]
fn a_module_as_cue_makes_it_builds() {
    let directory = tempfile::tempdir().unwrap();
    kit::run(cue(directory.path()).args(["mod", "init"]), "");
    let module = std::fs::read_to_string(directory.path().join(MODULE.0)).unwrap();
    let files = [(MODULE.0, &*module), ("a.cue", &format!("{OUT}d: {{}}"))];
    assert_eq!(names(&files, &json!({"expressions": ["out"]})), ["a"]);
}

/// cue 0.16 overlooks a conflict in a value that is only interpolated.
#[test]
fn a_conflict_in_an_expression_fails_the_build() {
    let source = r#"package app
        app: {
            values: replicas: int
            objects: [{apiVersion: "v1", kind: "ConfigMap", metadata: name: "a\(values.replicas)"}]
        }"#;
    let fields = json!({"expressions": [r#"(app & {values: replicas: "x"}).objects"#]});
    match render(&[MODULE, ("a.cue", source)], &fields, &Inputs::default()) {
        Ok(_) => assert!(has_oldest_cue()),
        Err(message) => assert!(message.contains("conflicting values"), "{message}"),
    }
}

#[test]
fn a_missing_import_is_given_its_likely_cure() {
    let vendored = ("cue.mod/gen/a.b/other/a.cue", "package other");
    for (import, extra, tidy, symlinks) in [
        ("cue.dev/x/k8s.io/lib", None, true, false),
        ("cue.dev/x/k8s.io/lib", Some(vendored), true, false),
        ("a.b/lib", None, true, false),
        ("a.b/lib", Some(vendored), true, true),
        ("example.com/app/lib", None, false, true),
    ] {
        let source = format!("package app\nimport \"{import}\"\nout: lib.x");
        let files: Vec<_> = [MODULE, ("a.cue", &source)].into_iter().chain(extra).collect();
        let message = error(&files, &json!({"expressions": ["out"]}));
        let says_tidy = message.contains("`cue mod tidy`") && message.contains("spec.registry");
        assert_eq!((says_tidy, message.contains("symlinks")), (tidy, symlinks), "{message}");
    }
}

#[test]
fn text_before_the_package_clause_is_named() {
    for start in ["/* A note. */", "# A (note.", "out: []"] {
        let source = format!("{start}\npackage app\nout: []");
        let message = error(&[MODULE, ("a.cue", &source)], &json!({"expressions": ["out"]}));
        assert!(message.contains("a.cue has text before its package clause"), "{message}");
    }
}

#[test]
fn a_variable_named_package_is_no_package_clause() {
    let source = format!("{OUT}for package in [[1]] for x in package if x > 0 {{d: a: x}}");
    let fields = json!({"expressions": ["out"], "package": "typo"});
    assert!(error(&[MODULE, ("a.cue", &source)], &fields).contains("no CUE package \"typo\""));
}

#[test]
fn a_root_that_cuts_a_module_short_is_named() {
    let files =
        [("m/cue.mod/module.cue", MODULE.1), ("m/a.cue", OUT), ("m/dev/a.cue", "package app")];
    let message = error(&files, &json!({"root": "m/dev", "expressions": ["out"]}));
    assert!(message.contains("spec.root lies inside the module in ./m"), "{message}");
}
