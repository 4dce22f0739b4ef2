//! Turns a Flux source into a tree on disk, cached by digest. Nothing is unpacked before its digest
//! is verified.

mod cache;
mod digest;
mod download;
mod extract;
pub mod local;
mod tree;
mod watch;

use std::{collections::BTreeMap, io, time::Duration};

pub use cache::{Artifacts, Limits};
use serde::Deserialize;
pub use tree::Tree;
pub use watch::{ReadFrom, SourceWatch, Sources, WatchScope};

use crate::{
    api::Reason,
    failure::{Failure, Retry},
    object::ObjectId,
    text::{Pretty, Size, describe},
};

/// A source's `status.artifact`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Artifact {
    pub url: String,
    pub revision: String,
    pub digest: String,
    metadata: BTreeMap<String, String>,
}

impl Artifact {
    /// The revision from which the artifact was made, such as the commit behind an OCI image.
    pub fn origin_revision(&self) -> Option<&str> {
        self.metadata.get("org.opencontainers.image.revision").map(String::as_str)
    }
}

/// An artifact's revisions, as status and events name them.
#[derive(Clone, PartialEq)]
pub struct Revision {
    pub revision: String,
    pub origin_revision: Option<String>,
}

impl From<&Artifact> for Revision {
    fn from(artifact: &Artifact) -> Self {
        Self {
            revision: artifact.revision.clone(),
            origin_revision: artifact.origin_revision().map(str::to_owned),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the cluster does not serve {0}; install Flux's source-controller, in a version that has it"
    )]
    NotInstalled(String),
    #[error("source {0} not found; create it or correct spec.sourceRef")]
    Missing(ObjectId),
    #[error("source {0} has no artifact yet; its own status says why")]
    NoArtifact(ObjectId),
    #[error("cannot read source {id}")]
    Read { id: ObjectId, source: Box<kube::Error> },
    #[error("artifact digest {0:?} is not sha256, sha384, sha512 or blake3 in hexadecimal")]
    BadDigest(String),
    #[error("artifact URL {0:?} is not an http or https URL")]
    BadUrl(String),
    #[error("artifact not found at {0}; its source may be rebuilding its storage")]
    NotFound(String),
    #[error("cannot download {url}")]
    Download { url: String, source: reqwest::Error },
    #[error("the artifact did not arrive within the timeout of {}", Pretty(*.0))]
    Timeout(Duration),
    #[error(
        "artifact digest is {actual}, expected {expected}; \
         the download is damaged, or the source's status is out of date"
    )]
    DigestMismatch { expected: String, actual: String },
    #[error(
        "the artifact is larger than {0}; \
         narrow the source with its spec.ignore, or raise --artifact-size-limit"
    )]
    TooLarge(Size),
    #[error(
        "the artifact unpacks to more than {0}; \
         narrow the source with its spec.ignore, or raise --artifact-unpacked-limit"
    )]
    UnpacksTooLarge(Size),
    #[error(
        "the artifact holds more than {0} files; \
         narrow the source with its spec.ignore, or raise --artifact-file-limit"
    )]
    TooManyFiles(usize),
    #[error("the artifact is cut off, or is not a gzip-compressed tar archive")]
    Archive(#[source] io::Error),
    #[error("artifact entry {name:?} {problem}")]
    Entry { name: String, problem: &'static str },
    #[error("cannot store the artifact")]
    Store(#[source] io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let retry = match error {
            Error::NotInstalled(_)
            | Error::Read { .. }
            | Error::NotFound(_)
            | Error::Download { .. }
            | Error::Timeout(_)
            | Error::DigestMismatch { .. }
            | Error::Store(_) => Retry::Backoff,
            _ => Retry::RetryInterval,
        };
        let quiet = matches!(error, Error::Missing(_) | Error::NoArtifact(_) | Error::NotFound(_));
        Self { reason: Reason::ArtifactFailed, message: describe(&error), retry, quiet }
    }
}
