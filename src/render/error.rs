//! Why a build failed.

use std::{collections::BTreeSet, io, path::PathBuf, time::Duration};

use super::Origin;
use crate::{
    api::{DataKind, Reason},
    failure::{Failure, Retry},
    object::ObjectId,
    redact::Redactor,
    sandbox,
    text::{Pretty, Size, describe, list},
};

/// Ends each message about something that is not in the artifact but may be in the repository.
pub const MISSING_FILE_NOTE: &str = "note: Flux leaves symlinks and ignored files out of artifacts; \
    if this is one, commit the files themselves";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("spec.{field} {text:?} {problem}")]
    Location { field: &'static str, text: String, problem: String },
    #[error("{0}")]
    Invalid(String),
    /// Something is not in the artifact, though it may well be in the repository.
    #[error("{0}\n{MISSING_FILE_NOTE}")]
    Missing(String),
    #[error(
        "no CUE package in ./{} or its parents; files without a package clause load only through \
         spec.inputs\n{MISSING_FILE_NOTE}",
        directory.display()
    )]
    NoPackage { directory: PathBuf },
    #[error(
        "no CUE package {package:?} in ./{} or its parents, which hold: {}\n{MISSING_FILE_NOTE}",
        directory.display(),
        list(others)
    )]
    NoSuchPackage { directory: PathBuf, package: String, others: BTreeSet<String> },
    #[error(
        "spec.manifests {pattern:?} matches no file under spec.root; correct it, or set \
         spec.allowEmpty\n{MISSING_FILE_NOTE}"
    )]
    NoManifests { pattern: String },
    #[error("{origin}: {id} has no namespace; set metadata.namespace or spec.targetNamespace")]
    NoNamespace { origin: Box<Origin>, id: Box<ObjectId> },
    /// A ConfigMap or Secret lacks `key`, or without a `key`, does not exist.
    #[error(
        "{referrer}: {kind} {name} {}",
        key.as_ref().map_or("not found".to_owned(), |key| format!("has no key {key}"))
    )]
    MissingReference { referrer: Referrer, kind: DataKind, name: String, key: Option<String> },
    #[error("{0}\ncheck spec.registry, or CUE_REGISTRY")]
    Registry(String),
    #[error("{0}; if that is intended, set spec.allowEmpty")]
    Empty(Empty),
    #[error("{0} is encrypted with SOPS; set spec.decryption")]
    Encrypted(String),
    #[error("{0}")]
    Decryption(String),
    #[error("{0}; or else its key service refused, or cannot be reached")]
    KeyService(String),
    #[error("{program} was stopped at the time limit: the lower of spec.timeout and --build-timeout ({})", Pretty(*limit))]
    Time { program: &'static str, limit: Duration },
    #[error(
        "{program} was stopped at the memory limit of {limit}; make the build smaller, or raise --build-memory-limit"
    )]
    Memory { program: &'static str, limit: Size },
    #[error(
        "{program} was stopped at the output limit of {limit}; make the build smaller, or raise --build-output-limit"
    )]
    Output { program: &'static str, limit: Size },
    #[error(transparent)]
    Spawn(sandbox::Error),
    #[error("cannot prepare the build's files")]
    Io(#[from] io::Error),
}

/// Which part of the spec was expected to give objects, and gave none.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Empty {
    #[error("spec.command prints no objects")]
    Command,
    #[error("spec.expressions give no objects")]
    Expressions,
    #[error("the build has no objects: spec.expressions is empty, and no manifest file holds one")]
    Files,
}

/// The part of a spec that refers to a ConfigMap or Secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Referrer {
    #[error("the value of {0:?}")]
    Tag(String),
    #[error("spec.valuesFrom")]
    ValuesFrom,
    #[error("spec.registry")]
    Registry,
    #[error("spec.decryption")]
    Decryption,
}

impl Error {
    pub(super) fn redacted(self, secrets: &Redactor) -> Self {
        match self {
            Self::Invalid(text) => Self::Invalid(secrets.redact(&text)),
            Self::Missing(text) => Self::Missing(secrets.redact(&text)),
            Self::Registry(text) => Self::Registry(secrets.redact(&text)),
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (reason, retry) = match error {
            Error::Location { .. } => (Reason::ArtifactFailed, Retry::RetryInterval),
            Error::Encrypted(_)
            | Error::Decryption(_)
            | Error::MissingReference { referrer: Referrer::Decryption, .. } => {
                (Reason::DecryptionFailed, Retry::RetryInterval)
            }
            Error::KeyService(_) => (Reason::DecryptionFailed, Retry::Backoff),
            Error::Registry(_) | Error::Spawn(_) | Error::Io(_) => {
                (Reason::BuildFailed, Retry::Backoff)
            }
            _ => (Reason::BuildFailed, Retry::RetryInterval),
        };
        Self::new(reason, retry, describe(&error))
    }
}
