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

/// cue 0.16 gives these values by itself.
#[test]
fn a_module_from_before_0_17_may_still_divide_with_words() {
    let cases = [
        ("7 div 2 * 3", json!(9)),
        ("-7 mod 2", json!(1)),
        ("2 * 7 quo -2", json!(-7)),
        ("1 - 9 div 2 mod 3", json!(0)),
        ("1 + -7 rem 4 + 1", json!(-1)),
        ("_n.a[0] div len([1, 2])", json!(4)),
        ("(7)div(5 mod 3)div(1)", json!(3)),
        ("*(7 div 2) | 9", json!(3)),
        ("3 *\n\t5 div 2 // 1 div 2", json!(7)),
        ("[for x in [4, 5] if x mod 2 == 1 if -x rem 2 < 0 {x quo 2}]", json!([2])),
        ("{mod: 7, div: mod div 2}.div", json!(3)),
        (r##"#"\#(7 div 2) div \#("\(7 mod 2)")"#"##, json!("3 div 1")),
    ];
    let fields: Vec<_> =
        cases.iter().enumerate().map(|(index, (text, _))| format!("d: k{index}: {text}")).collect();
    let built = data(&format!("_n: a: [9]\n{}", fields.join("\n")), &Inputs::default()).unwrap();
    for (index, (text, expected)) in cases.iter().enumerate() {
        assert_eq!(built[format!("k{index}")], *expected, "{text}");
    }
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

#[test]
fn a_pattern_loads_the_packages_that_cue_loads() {
    let sources = [
        "a/a.cue",
        "a/b/a.cue",
        "a/testdata/a.cue",
        "a/testdata/deep/a.cue",
        "testdata/a.cue",
        "testdata/deep/a.cue",
        "testdata/deep/testdata/a.cue",
        "testdata2/a.cue",
        "Testdata/a.cue",
        "vendor/a.cue",
        "_old/a.cue",
        ".hidden/a.cue",
        "nested/a.cue",
        "nested/deep/a.cue",
        "cue.mod/pkg/a.b/c/a.cue",
        "tests/a_test.cue",
        "tools/a_tool.cue",
        "drafts/_a.cue",
        "dotted/.a.cue",
    ];
    let package = |index| format!("package p{index}\nout: {}", config_map(&format!("n{index}")));
    let texts: Vec<_> = (0..sources.len()).map(package).collect();
    let mut files: Vec<_> = sources.into_iter().zip(texts.iter().map(String::as_str)).collect();
    files.extend([
        MODULE,
        ("nested/cue.mod/module.cue", MODULE.1),
        ("ignored/a.cue", "@ignore()\npackage x"),
        ("off/a.cue", "@if(off)\npackage x"),
        ("nameless/a.cue", "x: 1"),
    ]);
    // `cue` would skip the temporary directory itself, whose name starts with a dot.
    let moved: Vec<_> = files.iter().map(|(name, text)| (format!("m/{name}"), *text)).collect();
    let tree = Tree::of(&moved.iter().map(|(name, text)| (&**name, *text)).collect::<Vec<_>>());
    for (path, pattern) in
        [(".", "./..."), (".", "./a/..."), (".", "./testdata/..."), ("testdata", "./...")]
    {
        let mut cue = cue(&tree.path().join("m").join(path));
        cue.args(["export", "--out=text", "--expression=out.metadata.name", pattern]);
        let printed = kit::run(&mut cue, "");
        let mut expected: Vec<_> = printed.lines().collect();
        expected.sort_unstable();
        let fields = json!({"path": path, "inputs": [pattern], "expressions": ["out"]});
        assert_eq!(names(&files, &fields), expected, "{pattern} in {path}");
    }
}

/// The ways of loading `main.cue`, `other.cue` and `lib/lib.cue`, with one that each way loads.
const LOADINGS: [(&[&str], &str); 6] = [
    (&[], "other.cue"),
    (&["./..."], "lib/lib.cue"),
    (&["main.cue"], "main.cue"),
    (&["main.cue", "other.cue"], "other.cue"),
    (&["./lib", "main.cue"], "main.cue"),
    (&["./lib", "main.cue"], "lib/lib.cue"),
];

/// Builds with `extra` at the end of the file `changed`.
fn build_with(inputs: &[&str], changed: &str, extra: &str) -> Result<usize, String> {
    let out = format!("out: {}", config_map("a"));
    let sources = [
        ("main.cue", format!("package app\n{out}\nshared: 1\n")),
        ("other.cue", "package app\n".to_owned()),
        ("lib/lib.cue", format!("package lib\n{out}\n")),
    ];
    let sources =
        sources.map(|(name, text)| (name, if name == changed { text + extra } else { text }));
    let mut files = vec![MODULE];
    files.extend(sources.iter().map(|(name, text)| (*name, text.as_str())));
    let fields = json!({"inputs": inputs, "expressions": ["out"]});
    render(&files, &fields, &Inputs::default()).map(|(build, _)| build.objects.len())
}

#[test]
fn a_conflict_anywhere_fails_the_build_however_it_is_loaded() {
    for (inputs, changed) in LOADINGS {
        for (conflict, start) in [
            ("replicas: 50, limit: replicas & <10", "limit: invalid value 50"),
            ("_hidden: a: [1 & 2]", "_hidden.a.0: conflicting values"),
            ("#A: {a: int}, #B: #A & {b: 1}", "#B.b: field not allowed"),
        ] {
            let message = build_with(inputs, changed, conflict).unwrap_err();
            assert!(message.starts_with(start) && message.contains(changed), "{message}");
        }
    }
    let message = build_with(&["./lib", "main.cue"], "lib/lib.cue", "shared: 2").unwrap_err();
    assert!(message.starts_with("shared: conflicting values"), "{message}");
}

#[test]
fn what_is_merely_incomplete_fails_nothing() {
    let unused = "a: int, b: a + 1, c!: string, d?: 1 & 2, e: 1 | 2, #F: {g: int, if g > 1 {h: 1}}";
    for (inputs, changed) in LOADINGS {
        assert_eq!(build_with(inputs, changed, unused), Ok(1), "{inputs:?}");
    }
}

#[test]
fn loose_files_may_be_a_list() {
    let files = [("a.cue", &*format!("[{}]", config_map("a")))];
    assert_eq!(names(&files, &json!({"inputs": ["a.cue"], "expressions": ["."]})), ["a"]);
}

#[test]
fn an_input_in_a_nested_module_is_loaded_as_a_part_of_the_outer_one() {
    let outer = format!("package app\nout: {}", config_map("a"));
    let files = [
        MODULE,
        ("a.cue", &outer),
        ("in/cue.mod/module.cue", MODULE.1),
        ("in/b/b.cue", "package app"),
    ];
    assert_eq!(names(&files, &json!({"inputs": ["./in/b"], "expressions": ["out"]})), ["a"]);
}

/// Builds the module in `root/app`, whose dependency is replaced by this entry.
fn with_replacement(entry: &str) -> Result<usize, String> {
    let module = |path| format!("module: \"{path}@v0\"\nlanguage: version: \"v0.17.0\"");
    let library = format!("package sub\nout: {}", config_map("a"));
    let files = [
        ("root/app/cue.mod/module.cue", &*module("a.b/app")),
        (
            "root/app/cue.mod/local-module.cue",
            &format!("deps: \"a.b/lib@v0\": {{v: \"v0.1.0\", {entry}}}"),
        ),
        ("root/app/a.cue", "package app\nimport \"a.b/lib/sub\"\nout: sub.out"),
        ("root/lib/cue.mod/module.cue", &module("a.b/lib")),
        ("root/lib/parent.cue", &library),
        ("root/lib/sub/a.cue", "package sub"),
        ("outside/cue.mod/module.cue", &module("a.b/lib")),
        ("outside/sub/a.cue", &library),
    ];
    let fields = json!({"root": "root", "path": "app", "expressions": ["out"]});
    render(&files, &fields, &Inputs::default()).map(|(build, _)| build.objects.len())
}

#[test]
fn a_replaced_dependency_is_followed_within_the_root() {
    match with_replacement(r#"replaceWith: "../lib""#) {
        Ok(count) => assert_eq!(count, 1),
        Err(message) => assert!(has_oldest_cue() && message.contains("too new"), "{message}"),
    }
}

#[test]
fn a_replacement_outside_the_root_is_refused_however_it_is_spelt() {
    for (entry, cause) in [
        (r#"replaceWith: "../../outside""#, "leads out of spec.root"),
        (r#"replaceWith: "../missing""#, "is no folder of the source"),
        (r#"replaceWith: "/outside""#, "leads out of spec.root"),
        (r##"#"replace\#u0057ith"#: "\u002e./../outside""##, "leads out of spec.root"),
        ("replaceWith: \"\"\"\n../../outside\n\"\"\"", "is not a string of one line"),
    ] {
        let message = with_replacement(entry).unwrap_err();
        assert!(
            message.starts_with("root/app/cue.mod/local-module.cue") && message.contains(cause),
            "{message}"
        );
    }
}
