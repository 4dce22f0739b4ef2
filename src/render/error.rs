//! Why a build failed.

use std::{io, time::Duration};

use crate::{
    api::Reason,
    failure::{Failure, Retry},
    redact::Redactor,
    sandbox,
    text::{Pretty, Size, describe},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("spec.{field} {text:?} {problem}")]
    Location { field: &'static str, text: String, problem: String },
    #[error("{0}")]
    Invalid(String),
    /// Something is not in the artifact, though it may well be in the repository.
    #[error(
        "{0}\nnote: Flux leaves symlinks and ignored files out of artifacts; if this is one, commit the files themselves"
    )]
    Missing(String),
    #[error("{0}\ncheck spec.registry, or CUE_REGISTRY")]
    Registry(String),
    #[error("{0}; if that is intended, set spec.allowEmpty")]
    Empty(&'static str),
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
            Error::Encrypted(_) | Error::Decryption(_) => {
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
