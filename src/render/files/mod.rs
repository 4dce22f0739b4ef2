//! The engine that takes objects from YAML and JSON manifest files.
//!
//! An encrypted file is decrypted whole before it is split into documents, so its MAC is verified.

mod choose;
mod kustomization;

use std::{
    collections::{BTreeSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

pub use choose::{choose, has_default};
pub use kustomization::Difference;

use super::{
    Draft, Error,
    documents::{self, weight},
    job::Job,
    objects,
    overlay::Overlay,
    sops,
};
use crate::{object::Marks, redact::Redactor, runtime::blocking};

/// Returns the objects in `files`. The objects that the build already has, `others`, count towards
/// its memory limit.
pub async fn read(
    job: &Job,
    overlay: Overlay,
    files: BTreeSet<PathBuf>,
    others: &[Draft],
    secrets: &mut Redactor,
) -> Result<Vec<Draft>, Error> {
    let mut reader = Reader {
        overlay,
        marks: job.spec.marks(),
        unread: files.into_iter().collect(),
        encrypted: None,
        weight: others.iter().map(|draft| draft.weight).sum(),
        objects: Vec::new(),
    };
    while !reader.unread.is_empty() {
        reader = blocking(move || reader.read_until_encrypted()).await?;
        if let Some((file, content)) = reader.encrypted.take() {
            let plain = sops::decrypt(job, &file.to_string_lossy(), content, secrets).await?;
            reader = blocking(move || reader.parse(&file, &plain)).await?;
        }
    }
    Ok(reader.objects)
}

/// Returns the names of the files from which [`read`] took these objects.
pub fn names(objects: &[Draft]) -> Vec<String> {
    let mut files: Vec<_> =
        objects.iter().filter_map(|object| Some(object.origin.file_and_line()?.0)).collect();
    files.dedup();
    files.into_iter().map(|file| file.display().to_string()).collect()
}

/// The progress through the files. Its methods take it by value, to run on a blocking thread.
struct Reader {
    overlay: Overlay,
    marks: Marks,
    unread: VecDeque<PathBuf>,
    /// The file at which reading has stopped, with its encrypted content.
    encrypted: Option<(PathBuf, Arc<[u8]>)>,
    /// The memory that the whole build's values take so far.
    weight: usize,
    objects: Vec<Draft>,
}

impl Reader {
    fn read_until_encrypted(mut self) -> Result<Self, Error> {
        while let Some(file) = self.unread.pop_front() {
            let content = self.overlay.read(&file)?;
            if sops::is_encrypted(&content) && !sops::opts_out(&content, self.marks) {
                self.encrypted = Some((file, content));
                break;
            }
            self = self.parse(&file, &content)?;
        }
        Ok(self)
    }

    fn parse(mut self, file: &Path, content: &[u8]) -> Result<Self, Error> {
        for document in documents::read(&file.to_string_lossy(), content)? {
            self.weight += weight::of(&document.value);
            weight::check_build(self.weight)?;
            self.objects.extend(objects::in_document(document, file)?);
        }
        Ok(self)
    }
}
