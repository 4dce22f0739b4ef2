//! Reads the YAML and JSON files that a command is given, by the same rules as manifest files.

use std::{path::Path, sync::LazyLock};

use serde_json::Value;

use crate::{cli::Result, object::GROUP, render};

/// Returns the documents of a file, with the items of a `List` in its place. `-` is standard input.
pub fn documents(file: &Path) -> Result<Vec<Value>> {
    let documents = render::documents(&file.display().to_string(), &read(file)?)?;
    Ok(documents.into_iter().flat_map(flatten_list).collect())
}

/// Whether the object is of this kind in our own API group.
pub fn is_ours(object: &Value, kind: &str) -> bool {
    object["kind"] == kind
        && object["apiVersion"].as_str().is_some_and(|version| version.starts_with(GROUP))
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    // Standard input is kept, because `apply` reads its files more than once.
    static STDIN: LazyLock<Option<Vec<u8>>> =
        LazyLock::new(|| std::io::read_to_string(std::io::stdin()).ok().map(Vec::from));
    if file == "-" {
        return Ok(STDIN.clone().ok_or("cannot read standard input as text")?);
    }
    if file.is_dir() {
        return Err(format!("{} is a folder; name each file by itself", file.display()).into());
    }
    Ok(std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?)
}

fn flatten_list(mut document: Value) -> Vec<Value> {
    if document["kind"] == "List" {
        serde_json::from_value(document["items"].take()).unwrap_or_default()
    } else {
        vec![document]
    }
}
