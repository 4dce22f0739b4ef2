//! Builds that share a `cue` process must give exactly what each gives alone.

use std::fmt::Write;

use fastrand::Rng;
use futures::{FutureExt, future::join_all};

use super::*;
use crate::runtime::{FairSemaphore, Priority};

const HEAD: &str = r#"out: {apiVersion: "v1", kind: "Marks", metadata: name: "a"}"#;

struct App {
    fields: Value,
    inputs: Inputs,
}

fn app(path: &str) -> App {
    App { fields: json!({"path": path, "expressions": ["out"]}), inputs: Inputs::default() }
}

fn package(name: &str, body: &str) -> (String, String) {
    (format!("{name}/app.cue"), format!("package app\n{body}\n{HEAD}"))
}

/// Queues all for one slot, compares each result with that of a build alone, and returns how many
/// processes they have taken together.
fn processes(files: &[(String, String)], apps: &[App]) -> u64 {
    let tree = Tree::of(&[files, &[(MODULE.0.into(), MODULE.1.into())]].concat());
    let directory = tempfile::tempdir().unwrap();
    let renderer = Renderer::new(directory.path().into(), Options::for_tests()).unwrap();
    let slots = FairSemaphore::new(1);
    let build = async |app: &App, may_batch: bool| {
        let slot = HeldSlot::empty(&slots, "team");
        slot.put(slots.acquire("team", Priority::Normal).await);
        let request = Request {
            tree: Arc::clone(&tree),
            spec: &spec(&app.fields),
            inputs: &app.inputs,
            timeout: Duration::from_mins(2),
            may_batch: may_batch.then(|| slot.clone()),
        };
        let build = renderer.build(&request, &mut Redactor::default()).await;
        build.map_err(|error| error.to_string()).map(|build| {
            let objects = build.objects.iter().map(|it| it.manifest.value().clone());
            (objects.collect::<Vec<_>>(), build.footprint(), build.closed_gates)
        })
    };
    // The first hands its slot to the second, and its batch stays open until it has one again.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let alone = join_all(apps.iter().map(|app| build(app, false))).await;
        renderer.take_process_counts();
        let busy = slots.acquire("team", Priority::Normal).await;
        let mut together = join_all(apps.iter().map(|app| build(app, true)));
        assert!((&mut together).now_or_never().is_none());
        drop(busy);
        assert_eq!(together.await, alone);
        renderer.take_process_counts()["cue"]
    })
}

#[test]
fn packages_that_share_a_library_and_labels_give_what_they_give_alone() {
    let library =
        "package lib\n#Closed: {z: *1 | int, y?: string, x: [...int]}\nopen: {w: 1, v: 2}";
    let seeds = std::env::var("SEEDS").map_or(5, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let mut files = vec![("lib/lib.cue".into(), library.into())];
        let mut apps = Vec::new();
        for index in 0..8 {
            // The order of fields reaches the objects through lists and text.
            let mut body =
                "import (\"example.com/app/lib\", \"encoding/yaml\")\nvalues: {}\n".to_owned();
            for line in 0..6 {
                let label = random.char('s'..='w');
                let value = random.choice(["lib.open", "lib.#Closed & {y: \"a\"}", "{u: 3, t: 4}"]);
                writeln!(body, "_all: {label}{line}: {}", value.unwrap()).unwrap();
                writeln!(body, "_flat: lib.open & {{{label}{label}: 0}}").unwrap();
            }
            body += "out: {keys: [for k, _ in _flat {k}], text: yaml.Marshal(_all), given: values}";
            files.push(package(&format!("apps/n{index}"), &body));
            let inputs =
                if random.bool() { with_values(json!({"n": index})) } else { Inputs::default() };
            apps.push(App { inputs, ..app(&format!("apps/n{index}")) });
        }
        assert!(processes(&files, &apps) < 8, "seed {seed}");
    }
}

#[test]
fn queued_builds_share_a_process_unless_one_could_affect_another() {
    let plain = |name| package(name, "values: {}\nout: given: values");
    let files = [
        plain("apps/one"),
        plain("apps/two"),
        plain("apps/one/inner"),
        plain("a/short"),
        package("apps/tagged", "out: t: *\"\" | string @tag(t)"),
        package("apps/importer", "import one \"example.com/app/apps/one:app\"\nout: one_: one.out"),
        package("apps/conflict", "unused: 1 & 2"),
        package("apps/open", "out: n: int"),
        ("apps/syntax/app.cue".into(), "package app\n{".into()),
    ];
    let with = |path, inputs| App { inputs, ..app(path) };
    let tagged = || Inputs { tags: vec![setting("t", Some("x"), false)], ..Inputs::default() };
    for (why, other, expected) in [
        ("nothing", app("apps/two"), 1),
        ("the same package", app("apps/one"), 2),
        ("a package below", app("apps/one/inner"), 2),
        ("an import", app("apps/importer"), 2),
        ("a tag", with("apps/tagged", tagged()), 2),
        ("an unused tag", with("apps/two", tagged()), 2),
        ("a tenant", with("apps/two", Inputs { tenant: "other".into(), ..Inputs::default() }), 2),
        ("a folder of one letter", app("a/short"), 2),
        ("a conflict", app("apps/conflict"), 3),
        ("a missing value", app("apps/open"), 3),
        ("a syntax error", app("apps/syntax"), 3),
    ] {
        let first = with("apps/one", with_values(json!({"of": "one"})));
        assert_eq!(processes(&files, &[first, other]), expected, "{why}");
    }
}

#[test]
fn packages_that_inherit_a_file_share_no_process() {
    let files = [
        ("apps/all.cue".into(), "package app\nout: port: *(port & number) | 80".into()),
        package("apps/one", "port: 8080"),
        package("apps/two", "port: 8080\nnumber: \"hides the type\""),
    ];
    for paths in [["apps/one", "apps/two"], ["apps/two", "apps/one"]] {
        assert_eq!(processes(&files, &paths.map(app)), 2);
    }
}
