//! Reads Terraform's outputs as values for a build. An output marked sensitive is always redacted.

use std::path::Path;

use serde_json::{Map, Value};

use super::documents;
use crate::{cli::Result, redact::Redactor};

/// Reads `terraform output -json`, `terraform show -json`, or a state file.
pub fn outputs(file: &Path, secrets: &mut Redactor) -> Result<Value> {
    let unknown_format = || {
        format!(
            "{} is neither the output of `terraform output -json` nor a plain state file",
            file.display()
        )
    };
    let document = documents(file)?.into_iter().next().ok_or_else(unknown_format)?;
    let outputs = if document["terraform_version"].is_string() {
        // A state file has its outputs at the top, and `terraform show` has them under `values`.
        document.get("outputs").unwrap_or(&document["values"]["outputs"])
    } else {
        &document
    };
    let mut values = Map::new();
    for (name, output) in outputs.as_object().ok_or_else(unknown_format)? {
        let value = output.get("value").ok_or_else(unknown_format)?;
        if output["sensitive"] == true {
            secrets.add_document(value);
        }
        values.insert(name.clone(), value.clone());
    }
    Ok(values.into())
}
