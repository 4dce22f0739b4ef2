//! Published modules, Timoni's and CUE's, and their values.

mod bundles;
mod published;
mod registry;
mod timoni;
mod values;

/// Returns the files of the Timoni module among the fixtures.
fn timoni_module() -> Vec<(String, String)> {
    let files = kit::read_tree(format!("{}/tests/fixtures/timoni", kit::ROOT)).into_iter();
    files.map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap())).collect()
}

/// Returns those files, with one text in them replaced.
fn changed_module(from: &str, to: &str) -> Vec<(String, String)> {
    let files = timoni_module();
    assert!(files.iter().any(|(_, text)| text.contains(from)), "no file has {from:?}");
    files.into_iter().map(|(name, text)| (name, text.replace(from, to))).collect()
}
