//! The CustomResourceDefinitions that a control plane needs before the controller can work.

use std::process::Command;

use serde_json::Value;

use crate::{ROOT, documents, read_tree, run};

/// Those in `crds/`.
pub fn ours() -> Vec<Value> {
    let files = read_tree(format!("{ROOT}/crds"));
    files.iter().flat_map(|(_, content)| among(str::from_utf8(content).unwrap())).collect()
}

/// Those of every controller that `flux install` deploys.
pub fn of_flux() -> Vec<Value> {
    among(&run(Command::new("flux").args(["install", "--export"]), ""))
}

/// Those of source-controller alone, which are quicker to install.
pub fn of_sources() -> Vec<Value> {
    let arguments = ["install", "--export", "--components=source-controller"];
    among(&run(Command::new("flux").args(arguments), ""))
}

/// Picks the CustomResourceDefinitions out of YAML documents.
pub fn among(yaml: &str) -> Vec<Value> {
    let is_crd = |object: &Value| object["kind"] == "CustomResourceDefinition";
    documents(yaml).into_iter().filter(is_crd).collect()
}
