//! Holds our loader to `cue`'s own: a generated module must give us what it gives `cue export`.
//!
//! `SEEDS=5000` runs more modules than the usual few, and a failure names its seed.

mod module;
mod text;

use self::module::{Module, Tag};
use super::*;

/// The ways in which the value of a tag reaches a build.
#[derive(Clone, Copy, Debug)]
enum Way {
    Argument,
    Secret,
    Variable,
}

fn exported(module: &Module, tree: &Tree) -> Result<Vec<Value>, String> {
    let mut cue = cue(&tree.path().join("m").join(&module.path));
    cue.args(["export", "--out=json", "--expression=out", &module.input]);
    cue.args(module.tags.iter().map(|Tag { name, value }| match value {
        Some(value) => format!("--inject={name}={value}"),
        None => format!("--inject={name}"),
    }));
    let output = cue.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let mut objects: Vec<Value> = values.map(Result::unwrap).collect();
    objects.iter_mut().for_each(documents::normalize_numbers);
    objects.sort_by_key(|object| object["metadata"]["name"].to_string());
    Ok(objects)
}

fn built(module: &Module, tree: Arc<Tree>, way: Way) -> Result<Vec<Value>, String> {
    let mut inputs = Inputs::default();
    for Tag { name, value } in &module.tags {
        let is_secret = value.is_some() && matches!(way, Way::Secret);
        match (way, value) {
            (Way::Variable, Some(_)) => {
                inputs.variables.push(setting(&format!("of_{name}"), *value, false));
            }
            _ => inputs.tags.push(setting(name, *value, is_secret)),
        }
    }
    let fields =
        json!({"root": "m", "path": module.path, "inputs": [module.input], "expressions": ["out"]});
    let (build, _) = render_tree(tree, &fields, &inputs)?;
    Ok(build.objects.into_iter().map(|object| object.manifest.into_value()).collect())
}

#[test]
fn a_generated_module_gives_the_objects_of_cue_export() {
    let seeds = std::env::var("SEEDS").map_or(60, |count| count.parse().unwrap());
    let mut refusals = Vec::new();
    for seed in 0..seeds {
        let module = Module::generate(&mut fastrand::Rng::with_seed(seed as u64));
        let tree = module.write();
        // As in the CLI, a borrowed tree gets a copy of just the files that our loader has found.
        let borrowed = Arc::new(crate::source::local::read(tree.path(), "!*").unwrap());
        let theirs = exported(&module, &tree);
        for (way, tree) in [
            (Way::Argument, &tree),
            (Way::Argument, &borrowed),
            (Way::Secret, &tree),
            (Way::Variable, &tree),
        ] {
            let ours = built(&module, Arc::clone(tree), way);
            let agree = ours.as_ref().ok() == theirs.as_ref().ok();
            assert!(agree, "seed {seed}, {way:?}\nours: {ours:?}\ncue's: {theirs:?}\n{module}");
        }
        refusals.extend(theirs.err());
    }
    // Two refusals agree too, and so would hide a generator that has gone wrong.
    assert!((1..seeds / 2).contains(&refusals.len()), "{refusals:#?}");
    assert!(refusals.iter().all(|it| it.contains("for injection tag")), "{refusals:#?}");
}
