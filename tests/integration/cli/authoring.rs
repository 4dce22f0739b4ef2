//! What a CUE author runs into on a laptop.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const MODULE: &str = "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"";
const BUILD: &str = "build -e out --default-namespace a";

/// Returns a package whose `out` is a ConfigMap with this data.
fn package(data: &str) -> String {
    format!(
        "package app\nout: {{apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: \"a\", data: {data}}}"
    )
}

#[test]
fn a_misspelt_value_of_the_starter_is_an_error() {
    let cli = Checkout::new(&[("values.yaml", "replcas: 2")]);
    cli.run("init", 0, &[]);
    cli.run(
        "build -f instance.yaml --values values.yaml",
        2,
        &["values.replcas: field not allowed"],
    );
}

#[test]
fn a_file_that_flux_would_not_pack_is_named_where_it_is_embedded() {
    let embedding =
        |what| format!("@extern(embed)\n{}\n_d: _ @embed({what},type=text)", package("_d"));
    let cli = Checkout::new(&[
        ("a.cue", &embedding("glob=\"site/*.*\"")),
        ("site/a.html", "a"),
        ("site/logo.png", "b"),
    ]);
    let named = ["@embed does not get site/logo.png", ".sourceignore"];
    assert!(!cli.run(BUILD, 0, &named).contains("logo"));
    cli.write(&[("a.cue", &embedding("file=\"site/logo.png\""))]);
    cli.run(BUILD, 2, &named);
    cli.write(&[("a.cue", &embedding("glob=\"site/*.*\"")), (".sourceignore", "!*.png")]);
    assert!(cli.run(BUILD, 0, &[]).contains("site/logo.png: b"));
}

#[test]
fn an_image_of_skaffolds_that_no_field_takes_is_passed_over() {
    let builds = json!({"builds": [{"imageName": "web", "tag": "web:1"}, {"imageName": "other", "tag": "other:1"}]});
    let cli = Checkout::new(&[
        ("a.cue", &package("{k: string @tag(web)}")),
        ("images.json", &builds.to_string()),
    ]);
    let line = format!("{BUILD} --build-artifacts images.json");
    cli.run(&line, 0, &["web:1"]);
    cli.run(&format!("{line} -t other=1"), 2, &["no tag for \"other\""]);
}

#[test]
fn a_mistake_in_a_spec_is_named_by_its_field_and_line() {
    let head = "# A note.\nkind: ConfigMap\n---\napiVersion: cue.contrib.flux.io/v1alpha1\nkind: CueInstance\n\
        metadata: {name: a}\nspec:\n  interval: 1m\n  prune: true\n  sourceRef: {kind: Bucket, name: a}\n";
    for (rest, expected) in [
        (
            "  tags:\n    - {name: a}\n    - name: b\n      value: 3",
            "i.yaml:14: CueInstance a: spec.tags[1].value: invalid type: integer `3`",
        ),
        (
            "  tags: [{name: n, value: 3}]",
            "i.yaml:11: CueInstance a: spec.tags[0].name: invalid type: boolean `false`, expected a string; put it in quotes",
        ),
        ("  wait: true\n  prnue: true", "i.yaml:12: CueInstance a: spec.prnue is not a field"),
    ] {
        Checkout::new(&[("i.yaml", &format!("{head}{rest}"))]).run(
            "build -f i.yaml",
            2,
            &[expected],
        );
    }
}

#[test]
fn an_instance_and_its_values_may_be_written_in_cue() {
    let instance = r#"import "example.com/app/lib"
        note: "not an object"
        instances: web: {
            apiVersion: "cue.contrib.flux.io/v1alpha1"
            kind: "CueInstance"
            metadata: name: "web"
            spec: {interval: "1m", prune: true, sourceRef: {kind: "Bucket", name: "a"}, expressions: ["out"], values: a: lib.x}
        }"#;
    let cli = Checkout::new(&[
        ("cue.mod/module.cue", MODULE),
        ("lib/lib.cue", "package lib\nx: \"imported\""),
        ("a.cue", &(package("#in") + "\n#in: [string]: string")),
        ("deploy/web.cue", instance),
        ("deploy/base.yaml", "a: overridden\nb: file"),
        ("deploy/mine.cue", "c: \"flag\""),
    ]);
    let line = "build -f deploy/web.cue --values-path #in --values-file deploy/base.yaml --values deploy/mine.cue --default-namespace z";
    let object = kit::documents(&cli.run(line, 0, &["namespace: z"])).remove(0);
    assert_eq!(object["data"], json!({"a": "imported", "b": "file", "c": "flag"}));
}

#[test]
fn a_file_of_values_may_import_from_a_replaced_dependency() {
    let module =
        |name| format!("module: \"example.com/{name}@v0\"\nlanguage: version: \"v0.17.0\"");
    let cli = Checkout::new(&[
        ("app/cue.mod/module.cue", &module("app")),
        (
            "app/cue.mod/local-module.cue",
            r#"deps: "example.com/lib@v0": {v: "v0.1.0", replaceWith: "../lib"}"#,
        ),
        ("app/a.cue", &(package("values") + "\nvalues: _")),
        ("app/env/prod.cue", "import \"example.com/lib\"\nk: lib.x"),
        ("lib/cue.mod/module.cue", &module("lib")),
        ("lib/lib.cue", "package lib\nx: \"imported\""),
    ]);
    cli.run(&format!("{BUILD} --path app --values app/env/prod.cue"), 0, &["k: imported"]);
}

#[test]
fn a_build_in_a_folder_of_a_module_says_how_to_build_from_its_top() {
    let cli = Checkout::new(&[
        ("cue.mod/module.cue", MODULE),
        ("a.cue", &(package("d") + "\nd: {}")),
        ("env/dev/a.cue", "package app"),
    ]);
    cli.run(&format!("{BUILD} env/dev"), 2, &["lies inside the CUE module at", "--path env/dev"]);
    cli.run(&format!("{BUILD} --path env/dev"), 0, &[]);
}

/// Builds with these scripts first on the `PATH`, in the folder `bin`.
fn build_through(bin: &str, scripts: &[(&str, &str)]) -> String {
    let cli =
        Checkout::new(&[("m/a.cue", &package("{k: \"built\"}")), (".tool-versions", "cue 0.17.1")]);
    let path = std::env::var("PATH").unwrap();
    let cue =
        std::env::split_paths(&path).map(|it| it.join("cue")).find(|it| it.is_file()).unwrap();
    for (name, script) in scripts {
        let file = format!("{bin}/{name}");
        cli.write(&[(&file, &format!("#!/usr/bin/env bash\n{script}"))]);
        std::fs::set_permissions(cli.path().join(file), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut command = cli.command(&format!("{BUILD} m"));
    command.env("PATH", format!("{}:{path}", cli.path().join(bin).display()));
    kit::run(command.env("REAL_CUE", cue).env("CUE_DEBUG", "nonsense"), "")
}

#[test]
fn cue_may_be_a_shim() {
    let plain = r#"grep -q cue "$HOME/.tool-versions" && exec "$REAL_CUE" "$@""#;
    assert_contains(&build_through("bin", &[("cue", plain)]), &["k: built"]);
    // This one works only in the directory that names the version.
    let asdf = r#"test -f .tool-versions && test "$*" = "which cue" && echo "$REAL_CUE""#;
    assert_contains(
        &build_through(".asdf/shims", &[("cue", "exit 1"), ("asdf", asdf)]),
        &["k: built"],
    );
}
