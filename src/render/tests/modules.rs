//! Modules, old and new, and the packages and files that `spec.inputs` selects.

use super::*;

#[test]
fn a_module_from_2022_builds_whatever_its_path() {
    for path in ["example.com/app", "github.com/Some-One/App", "app"] {
        let module = format!("module: \"{path}\"\nunknown: 1");
        let main = format!("package app\nimport \"{path}/lib\"\nout: lib.x");
        let files = [
            ("m/cue.mod/module.cue", &*module),
            ("m/a.cue", &main),
            ("m/lib/l.cue", &format!("package lib\nx: {}", config_map("a"))),
        ];
        assert_eq!(names(&files, &json!({"root": "./m", "expressions": ["out"]})), ["a"], "{path}");
    }
}

#[test]
fn a_module_needs_no_path_and_no_module_file() {
    let parent = format!("package app\nout: {}", config_map("a"));
    for module in
        [("cue.mod/module.cue", "module: \"\""), ("cue.mod/module.cue", ""), ("README", "")]
    {
        let files = [module, ("a.cue", &parent), ("dev/b.cue", "package app")];
        assert_eq!(names(&files, &json!({"path": "dev", "expressions": ["out"]})), ["a"]);
    }
}

/// Calls `check` with the files of a module that adds lists with `+`.
fn with_list_sums(module: &str, check: impl FnOnce(&[(&str, &str)])) {
    let library = format!("package lib\n#L: {{extra: [...], all: [{}] + extra}}", config_map("a"));
    let main = format!(
        "package app\nimport \"a.b/c/lib\"\n_l: lib.#L & {{extra: [{}]}}\n\
         n: 1 + 2\n_more: [{}]\nout: _l.all +\n\t_more + []",
        config_map("b"),
        config_map("c")
    );
    check(&[("cue.mod/module.cue", module), ("a.cue", &main), ("lib/l.cue", &library)]);
}

#[test]
fn a_legacy_module_may_still_add_lists() {
    with_list_sums("module: \"a.b/c\"", |files| {
        assert_eq!(names(files, &json!({"expressions": ["out"]})), ["a", "b", "c"]);
    });
}

#[test]
fn a_current_module_may_not_add_lists() {
    with_list_sums("module: \"a.b/c\"\nlanguage: version: \"v0.16.0\"", |files| {
        assert!(error(files, &json!({"expressions": ["out"]})).contains("list.Concat"));
    });
}

fn names_in_monorepo(fields: &Value) -> Vec<String> {
    let package = |name: &str| {
        format!("package {name}\nout: [{}, {}]", config_map(name), config_map("shared"))
    };
    let files = [
        MODULE,
        ("apps/a/a.cue", &package("a")),
        ("apps/deep/b/b.cue", &package("b")),
        ("apps/deep/b/broken.cue", "package b\nout: 1"),
        ("apps/debug/d.cue", "@if(debug)\npackage debug"),
        ("apps/_old/c.cue", "package c"),
        ("x.cue", &format!("// A note.\nx: {}", config_map("loose"))),
        ("y.cue", "out: x"),
        ("stray.yaml", &config_map("stray")),
    ];
    names(&files, fields)
}

#[test]
fn a_pattern_loads_every_package_less_what_is_excluded() {
    let fields =
        json!({"inputs": ["./apps/..."], "exclude": ["**/broken.cue"], "expressions": ["out"]});
    assert_eq!(names_in_monorepo(&fields), ["a", "b", "shared"]);
}

#[test]
fn loose_files_can_refer_to_each_other() {
    let fields = json!({"inputs": ["x.cue", "./y.cue"], "expressions": ["out"]});
    assert_eq!(names_in_monorepo(&fields), ["loose"]);
}

#[test]
fn an_input_may_lie_outside_the_path() {
    let fields = json!({"path": "apps/debug", "inputs": ["../a:a"], "expressions": ["out"]});
    assert_eq!(names_in_monorepo(&fields), ["a", "shared"]);
}
