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
    assert!(message.contains("v0.99.0") && message.contains("v0.16."), "{message}");
}

#[test]
fn a_missing_import_is_explained_by_lost_symlinks() {
    let out = json!({"expressions": ["out"]});
    let message =
        error(&[MODULE, ("a.cue", "package app\nimport \"a.b/linked\"\nout: linked.x")], &out);
    assert!(message.contains("a.b/linked") && message.contains("symlinks"), "{message}");
}
