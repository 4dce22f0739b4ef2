//! Generates a module whose every file leaves a mark in the object `out`, if it is loaded.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use fastrand::Rng;

use super::text::{self, CONDITIONS, DECOYS, FIELDS, TAGS, pick, quoted, tag_arguments};
use crate::source::Tree;

/// Below a top folder whose name is one letter, `cue` itself overlooks the imports of the parents.
const DIRECTORIES: [&str; 9] = [
    ".",
    "apps",
    "apps/b",
    "apps/b/c",
    "apps/other",
    "apps/b/_old",
    "apps/b/.hidden",
    "apps/b/testdata",
    "apps/b/nested",
];
const FILE_NAMES: [&str; 9] = [
    "xN.cue",
    "xN.cue",
    "xN.cue",
    "x N.y.cue",
    "xN_test.cue",
    "xN_tool.cue",
    "_xN.cue",
    ".xN.cue",
    "xN.CUE",
];
/// Each is an import path, and the directory of its package `lib`.
const LIBRARIES: [(&str, &str); 8] = [
    ("example.com/m/lib", "lib"),
    ("example.com/m/lib@v0", "lib"),
    ("example.com/m/lib/deep:lib", "lib/deep"),
    ("example.com/m/apps/other@v0:lib", "apps/other"),
    ("example.com/m:lib", "."),
    ("a.b/pkg/lib", "cue.mod/pkg/a.b/pkg/lib"),
    ("a.b/gen/lib", "cue.mod/gen/a.b/gen/lib"),
    ("a.b/usr/v1:lib", "cue.mod/usr/a.b/usr/v1"),
];

pub struct Tag {
    pub name: &'static str,
    pub value: Option<&'static str>,
}

#[derive(Default)]
pub struct Module {
    /// The directory in which `cue` runs.
    pub path: String,
    pub input: String,
    pub tags: Vec<Tag>,
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// This makes each label and file name unique.
    count: usize,
}

impl Module {
    pub fn generate(random: &mut Rng) -> Self {
        let (path, input) = pick(
            random,
            &[
                (".", ".:app"),
                ("apps/b", ".:app"),
                ("apps", "./b/c:app"),
                ("apps/b/c", "..:app"),
                ("apps/b", "./...:app"),
            ],
        );
        let mut module = Self { path: path.into(), input: input.into(), ..Self::default() };
        let header = "module: \"example.com/m@v0\"\nlanguage: version: \"v0.16.0\"";
        module.add(".", "cue.mod/module.cue", header);
        module.add("apps/b/nested", "cue.mod/module.cue", header);
        module.add_base(random);
        for directory in DIRECTORIES {
            // The number of these that a package has gives its object a name of its own.
            module.add(directory, "own.cue", format!("package app\n_folders: \"{directory}\": 1"));
            for _ in 0..random.u8(..4) {
                module.add_file(random, directory);
            }
        }
        module
    }

    /// The files go into a folder `m`, since `cue` skips one whose name starts with a dot.
    pub fn write(&self) -> Arc<Tree> {
        Tree::of(&Vec::from_iter(&self.files))
    }

    fn add(&mut self, directory: &str, name: &str, content: impl Into<Vec<u8>>) {
        let path = PathBuf::from(format!("m/{directory}/{name}"));
        self.files.insert(path.components().collect(), content.into());
    }

    fn next(&mut self, text: &str) -> String {
        self.count += 1;
        text.replace('N', &self.count.to_string())
    }

    /// Chooses the tags, and adds the files that every package has, with a use for each tag.
    fn add_base(&mut self, random: &mut Rng) {
        let mut base = vec![
            "package app".to_owned(),
            r#"out: {apiVersion: "v1", kind: "Marks", metadata: name: "n\(len(_folders))"}"#.into(),
            "_folders: {}".into(),
            "out: size: *null | string @tag(size,short=small|large)".into(),
        ];
        for (name, type_name, values) in TAGS {
            self.tags.push(Tag { name, value: Some(pick(random, values)) });
            base.push(format!("out: {name}: _ @tag({})", tag_arguments(random, name, type_name)));
        }
        for name in ["on", "extra", pick(random, &["small", "large"])] {
            self.tags.extend(random.bool().then_some(Tag { name, value: None }));
        }
        self.add(".", "base.cue", base.join("\n"));
        self.add(".", "conditions.cue", "@if(on || extra)\npackage app");
    }

    fn add_file(&mut self, random: &mut Rng, directory: &str) {
        let mut head = Vec::new();
        let mut body = vec![self.next("out: fileN: true")];
        match random.u8(..8) {
            0..3 => head.push(format!("@if({})", pick(random, &CONDITIONS))),
            3 => head.push("@ignore()".into()),
            _ => {}
        }
        head.push(pick(random, &["", "// @if(off)", "@other(package x)"]).into());
        if random.u8(..3) == 0 {
            head.push("@extern(embed)".into());
            body.push(self.embed(random, directory));
        }
        random.shuffle(&mut head);
        let packages = ["package app", "package app", "package  app // x", "package app\n@if(off)"];
        let others = ["package other", "package _", ""];
        let clauses: &[_] = if random.u8(..5) == 0 { &others } else { &packages };
        head.push(pick(random, clauses).into());
        if random.bool() {
            let path = self.library(random);
            let forms = ["import P", "import (\n\t// x\n\tP\n)", "import lib P", "import (lib P)"];
            head.push(pick(random, &forms).replace('P', &format!("\"{path}\"")));
            body.push(self.next("out: importedN: lib.marks"));
        }
        for _ in 0..random.u8(..6) {
            body.push(self.next(pick(random, &DECOYS)));
            let (name, type_name, _) = pick(random, &TAGS);
            let tag = format!("@tag({})", tag_arguments(random, name, type_name));
            let field = pick(random, &FIELDS).replacen('K', &self.next("taggedN"), 1);
            body.push(format!("out: {}", field.replace("@tag(A)", &tag)));
        }
        random.shuffle(&mut body);
        let name = self.next(pick(random, &FILE_NAMES));
        self.add(directory, &name, text::saved(random, &[head, body].concat().join("\n")));
    }

    /// Adds files to embed, and returns a field that embeds some.
    fn embed(&mut self, random: &mut Rng, directory: &str) -> String {
        let folder = self.next("dataN");
        for name in ["a.json", "b.json", ".c.json", "{d}.json", "deep/e.json"] {
            self.add(directory, &format!("{folder}/{name}"), format!("{{\"name\": \"{name}\"}}"));
        }
        let argument = match pick(random, &["", "*.json", ".*.json", "{*.json", "*/?.json"]) {
            "" => format!("file={}", quoted(random, &format!("{folder}/a.json"))),
            pattern => format!("glob=\"{folder}/{pattern}\""),
        };
        let rest = pick(random, &["", ",type=text", " , type = json"]);
        format!("out: {folder}: _ @embed({argument}{rest})")
    }

    /// Adds files to a package `lib`, and returns its import path.
    fn library(&mut self, random: &mut Rng) -> &'static str {
        let (path, directory) = pick(random, &LIBRARIES);
        let mut add = |directory: &str, head: &str, body: &str| {
            let name = self.next("libN");
            self.add(
                directory,
                &format!("{name}.cue"),
                format!("{head}\npackage lib\nmarks: {name}: {body}"),
            );
        };
        // Tags are not set in an imported package, but its conditions count.
        add(directory, "", "*null | string @tag(s)");
        add(directory, &format!("@if({})", pick(random, &CONDITIONS)), "true");
        add(directory, "@extern(embed)", "_ @embed(file=note.txt)");
        add(pick(random, &[".", "lib", "apps"]), "", "true");
        self.add(directory, "note.txt", "A note.");
        path
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tags: Vec<_> = self.tags.iter().map(|tag| (tag.name, tag.value)).collect();
        writeln!(f, "{} in {}, with {tags:?}", self.input, self.path)?;
        self.files.iter().try_for_each(|(name, content)| {
            writeln!(f, "-- {} --\n{}", name.display(), String::from_utf8_lossy(content))
        })
    }
}
