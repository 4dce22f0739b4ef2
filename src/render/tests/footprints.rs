//! Holds footprints to their promise: where the digest of one is the same, so is the build.
//!
//! Each seed adds, edits and removes files of a repository at random. `SEEDS=500` runs more than the
//! usual few, and a failure names its seed.

use fastrand::Rng;

use super::*;

type Files = BTreeMap<String, String>;

const CHANGES: usize = 12;
const DIRECTORIES: [&str; 14] = [
    "",
    "apps/",
    "apps/web/",
    "apps/web/data/",
    "apps/web/more/",
    "apps/other/",
    "lib/",
    "lib/deep/",
    "shared/",
    "base/",
    "docs/",
    "cue.mod/gen/a.b/api/",
    "cue.mod/usr/a.b/api/",
    "apps/web/cue.mod/",
];
const NAMES: [&str; 14] = [
    "a.cue",
    "b.cue",
    "c_tool.cue",
    "_d.cue",
    "values.cue",
    "module.cue",
    "a.yaml",
    "b.YML",
    "values.yaml",
    "kustomization.yaml",
    "Kustomization",
    "a.json",
    "note.txt",
    "README.md",
];

fn specs() -> Vec<Value> {
    let of_web = |fields: Value| {
        let mut spec = json!({"path": "apps/web", "package": "app", "expressions": ["out"]});
        kit::merge(&mut spec, &fields);
        spec
    };
    vec![
        of_web(json!({})),
        of_web(json!({"manifests": ["../../base/a.*", "more/**"], "allowEmpty": true})),
        of_web(json!({"exclude": ["lib/b.cue", "apps/web/cue.mod"], "tags": [{"name": "on"}]})),
        of_web(json!({"valuesFiles": ["values.yaml", "../values.cue"]})),
        of_web(json!({"path": "apps", "inputs": ["./..."]})),
        of_web(json!({"validate": {"schema": "#Rule"}, "gates": [{"name": "g", "expr": "true"}]})),
        json!({"path": "apps/web"}),
        json!({"path": "apps/web", "kustomize": {"path": "more"}}),
        json!({"kustomize": {"path": "apps/other"}}),
    ]
}

fn repository() -> Files {
    let web = r#"@extern(embed)
        package app
        import ("example.com/app/lib", "a.b/api")
        values: {}
        #Rule: {metadata: name: !="m3", ...}
        out: {apiVersion: "v1", kind: "Marks", metadata: name: "web", lib: lib.marks, api: api.marks}
        out: {note: _ @embed(file=note.txt), data: _ @embed(glob="data/*.json"), given: values}"#;
    let files = [
        MODULE,
        (
            "apps/web/web.cue",
            &web.replace("lib: lib.", "\"lib\": lib.").replace("api: api.", "\"api\": api."),
        ),
        (
            "apps/web/on.cue",
            "@if(on)\npackage app\nimport \"example.com/app/lib/deep:lib\"\nout: deep: lib.marks",
        ),
        ("apps/web/note.txt", "A note."),
        ("apps/web/data/a.json", "1"),
        ("apps/web/values.yaml", &config_map("values")),
        ("apps/web/more/a.yaml", &config_map("more")),
        ("apps/values.cue", "import \"example.com/app/shared\"\nfromShared: shared.marks"),
        ("apps/other/kustomization.yaml", "resources: [../../base]"),
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &config_map("base")),
        ("lib/lib.cue", "package lib\nmarks: lib: true"),
        ("lib/deep/deep.cue", "package lib\nmarks: deep: true"),
        ("shared/shared.cue", "package shared\nmarks: shared: true"),
        // Only through this does any package of the app reach `shared`.
        (
            "cue.mod/gen/a.b/api/api.cue",
            "package api\nimport \"example.com/app/shared\"\nmarks: shared.marks",
        ),
    ];
    files.into_iter().map(|(name, text)| (name.into(), text.into())).collect()
}

/// Returns content that leaves a mark of its own in a build that reads it.
fn content(random: &mut Rng, name: &str, number: usize) -> String {
    let mark = format!("m{number}");
    match name.rsplit(['/', '.']).next().unwrap() {
        _ if name.ends_with("module.cue") => format!("{}\n// {mark}", MODULE.1),
        "cue" => match ["app", "lib", "shared", "api"][random.usize(..4)] {
            "app" => format!("package app\nout: {mark}: true"),
            package => format!("package {package}\nmarks: {mark}: true"),
        },
        _ if name.to_lowercase().contains("kustomization") => {
            format!(
                "resources: [{}]\nnamePrefix: {mark}",
                ["a.yaml", "../../base"][random.usize(..2)]
            )
        }
        _ => config_map(&mark),
    }
}

/// Returns the name of the file that it has changed.
fn change(random: &mut Rng, files: &mut Files, number: usize) -> String {
    let name = if random.bool() {
        random.choice(files.keys()).unwrap().clone()
    } else {
        [random.choice(DIRECTORIES).unwrap(), random.choice(NAMES).unwrap()].concat()
    };
    let mut text = content(random, &name, number);
    match (random.u8(..3), files.get(&name)) {
        (0, Some(_)) => drop(files.remove(&name)),
        (_, old) => {
            // A file of CUE keeps what others need of it.
            if let Some(old) = old.filter(|old| old.contains("package ")) {
                let field = if old.contains("package app") { "out" } else { "marks" };
                text = format!("{old}\n{field}: m{number}: true");
            }
            files.insert(name.clone(), text);
        }
    }
    name
}

/// Returns all that a build gives, and its footprint.
fn built(tree: &Arc<Tree>, fields: &Value) -> Result<(Value, Footprint), String> {
    let name = crate::object::NamespacedName::new("ns", "app");
    let (none, secrets) = (References::new(), &mut Redactor::default());
    let inputs = Inputs::gather(&spec(fields), &name, Versions::default(), &none, secrets).unwrap();
    let (build, violations) = render_tree(Arc::clone(tree), fields, &inputs)?;
    let objects =
        build.objects.iter().map(|it| json!([it.manifest.value(), it.origin.to_string()]));
    let warnings = build.warnings(&spec(fields)).into_iter().map(|it| it.message);
    let all = json!([
        objects.collect::<Vec<_>>(),
        violations,
        warnings.collect::<Vec<_>>(),
        build.implicit_files
    ]);
    Ok((all, build.footprint()))
}

fn surveyed(tree: &Arc<Tree>, fields: &Value) -> Footprint {
    let renderer = Renderer::new(std::env::temp_dir(), Options::for_tests()).unwrap();
    kit::RUNTIME.block_on(renderer.survey(tree, &spec(fields))).unwrap().footprint
}

fn tree_of(files: &Files) -> Arc<Tree> {
    Tree::of(&Vec::from_iter(files))
}

#[test]
fn a_change_that_leaves_the_digest_alone_leaves_the_build_alone() {
    let specs = specs();
    let seeds = std::env::var("SEEDS").map_or(3 * specs.len(), |count| count.parse().unwrap());
    let (mut reused, mut rebuilt) = (0, 0);
    for (seed, fields) in (0..seeds).zip(specs.iter().cycle()) {
        let random = &mut Rng::with_seed(seed as u64);
        let mut files = repository();
        let mut tree = tree_of(&files);
        let (mut result, mut footprint) = built(&tree, fields).unwrap();
        for number in 0..CHANGES {
            let mut next_files = files.clone();
            let name = change(random, &mut next_files, number);
            let next_tree = tree_of(&next_files);
            let fresh = built(&next_tree, fields);
            // The controller goes by what it has stored, and the CLI by a survey.
            let stored = Footprint::from_patterns(&footprint.patterns());
            for footprint in [stored, surveyed(&tree, fields)] {
                if tree.digest(&footprint).unwrap() == next_tree.digest(&footprint).unwrap() {
                    let fresh = fresh.as_ref().map(|(result, _)| result);
                    assert_eq!(fresh, Ok(&result), "seed {seed}: {name} with {fields}");
                    reused += 1;
                }
            }
            // As in a repository, a change that breaks the build is taken back.
            if let Ok(fresh) = fresh {
                rebuilt += usize::from(fresh.0 != result);
                (files, tree, (result, footprint)) = (next_files, next_tree, fresh);
            }
        }
    }
    assert!(reused > seeds && rebuilt > seeds, "{reused} reused, and {rebuilt} built anew");
}

#[test]
fn a_footprint_names_no_more_than_the_build_can_read() {
    let tree = tree_of(&repository());
    let specs = specs();
    for (fields, expected) in [
        (
            &specs[0],
            "apps/web/note.txt *.cue *.yaml apps/*.cue apps/*.yaml apps/web/*.cue apps/web/*.yaml \
             lib/*.cue shared/*.cue apps/web/data/** cue.mod/**",
        ),
        (
            &specs[8],
            "apps/other/kustomization.yaml base/a.yaml base/kustomization.yaml base apps/other/ ./ \
             timoni.cue",
        ),
    ] {
        let mut expected: Vec<_> = expected.split_whitespace().collect();
        let mut patterns = built(&tree, fields).unwrap().1.patterns();
        expected.sort_unstable();
        patterns.sort();
        assert_eq!(patterns, expected);
    }
}

#[test]
fn what_our_loader_does_not_understand_widens_the_footprint() {
    let odd_module = format!("custom: \"x.example\": module: \"y\"\n{}", MODULE.1);
    let embeds = |text: &str| format!("@extern(embed)\n{OUT}e: _ @embed(file=e.json)\n{text}");
    let imports = OUT.replace("\nout", "\nimport \"example.com/app/lib\"\nout") + "d: k: lib.k";
    for (module, source, read) in [
        (MODULE.1, embeds("d: {\n@embed(file=d.json)\n}"), "app/d.json"),
        (MODULE.1, embeds(r#"d: k: "\({a: _ @embed(file=d.json)}.a.k)""#), "app/d.json"),
        (&odd_module, imports, "lib/lib.cue"),
    ] {
        let tree = Tree::of(&[
            (MODULE.0, module),
            ("app/app.cue", &source),
            ("app/d.json", r#"{"k": "v"}"#),
            ("app/e.json", "1"),
            ("lib/lib.cue", "package lib\nk: \"v\""),
        ]);
        // With values, `cue` runs in a copy of only the files that were found.
        let fields = json!({"path": "app", "expressions": ["out"], "values": {}});
        match built(&tree, &fields) {
            Ok((result, footprint)) => {
                assert_eq!(result[0][0][0]["data"], json!({"k": "v"}));
                assert!(footprint.includes(read.as_ref()), "{source}");
            }
            Err(error) => assert!(has_oldest_cue(), "{error}"),
        }
    }
}
