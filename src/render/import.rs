//! Turns a JSON Schema into CUE, with `cue`'s own importer.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Error, Renderer, cue, job::Job};

impl Renderer {
    /// Returns a file of the package, with a definition for each of the schema's.
    pub async fn import_schema(&self, schema: &Value, package: &str) -> Result<String, Error> {
        let job = Job::start(&self.tools, Arc::default(), Arc::default(), Duration::MAX);
        let package = format!("--package={package}");
        let arguments = ["import", &package, "--outfile=-", "jsonschema:", "-"];
        let sandbox = job.tools.cue.sandbox().args(arguments);
        let output = job.run("cue", sandbox, schema.to_string().as_bytes()).await?;
        if !output.status.success() {
            return Err(
                cue::Error::Failed { message: output.stderr, hint: None, blame: None }.into()
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
