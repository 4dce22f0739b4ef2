//! Merges an instance's values: `spec.valuesFiles`, and then those of its [`Inputs`](super::Inputs).

mod document;
mod path;
mod unused;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use serde_json::Value;

pub use self::{document::Values, path::ValuesPath, unused::unused};
use super::{
    MISSING_FILE_NOTE, cue, export,
    job::Job,
    overlay::{Overlay, extension, join},
    sops,
};
use crate::{redact::Redactor, render, runtime::blocking, source::Tree};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not UTF-8 text")]
    NotText(String),
    #[error("{0} must hold a map of values; an entry of valuesFrom may have a targetPath instead")]
    NotAMap(String),
    #[error("{field} {text:?} is not a path of fields, such as db.\"admin-password\"")]
    Path { field: &'static str, text: String },
    #[error("spec.valuesFiles {0:?} leads out of spec.root")]
    FileOutsideRoot(String),
    #[error("spec.valuesFiles {0:?}: no such file, relative to spec.path\n{MISSING_FILE_NOTE}")]
    NoSuchFile(String),
}

#[derive(Default)]
pub struct Merged {
    /// It is `None` if the instance has no values at all.
    pub value: Option<Value>,
    /// These files are values, and so neither manifests nor a part of a package.
    pub files: BTreeSet<PathBuf>,
    /// The tag variables that the values depend on.
    pub variables: BTreeSet<String>,
}

pub async fn merge(
    job: &Job,
    tree: &Arc<Tree>,
    secrets: &mut Redactor,
) -> Result<Merged, render::Error> {
    let mut merged = Merged::default();
    for name in &job.spec.values_files {
        merged.add_file(job, tree, name, secrets).await?;
    }
    for values in &job.inputs.values {
        merged.add(match values {
            Values::Plain(value) => value.clone(),
            Values::Encrypted { name, content, at } => {
                let plain = sops::decrypt(job, name, Arc::clone(content), secrets).await?;
                document::decrypted(name, &plain, at, &job.spec)?
            }
        });
    }
    Ok(merged)
}

impl Merged {
    fn add(&mut self, value: Value) {
        document::merge(self.value.get_or_insert_default(), value);
    }

    async fn add_file(
        &mut self,
        job: &Job,
        tree: &Arc<Tree>,
        text: &str,
        secrets: &mut Redactor,
    ) -> Result<(), render::Error> {
        let overlay = Overlay::new(Arc::clone(tree), &job.spec)?;
        let file = join(&overlay.path, text).filter(|file| file.starts_with(&overlay.root));
        let file = file.ok_or_else(|| Error::FileOutsideRoot(text.to_owned()))?;
        if !overlay.has(&file) {
            return Err(Error::NoSuchFile(text.to_owned()).into());
        }
        let name = file.display().to_string();
        let value = if extension(&file) == "cue" {
            let files = std::slice::from_ref(&file);
            let (own, program) = export::load(job, tree, files, str::to_owned, secrets).await?;
            self.variables.extend(program.variables.iter().cloned());
            Values::of_cue(&name, cue::whole_value(&own, &program).await?, &job.spec)?
        } else {
            let content = export::read(job, &overlay, &file, secrets).await?;
            let spec = Arc::clone(&job.spec);
            blocking(move || document::maps(&name, &content, &spec)).await?
        };
        self.add(value);
        self.files.insert(file);
        Ok(())
    }
}
