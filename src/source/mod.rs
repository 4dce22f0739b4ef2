//! Turns a Flux source into a tree on disk, cached by digest. Nothing is unpacked before its digest
//! is verified.

mod cache;
mod digest;
mod download;
mod extract;
mod footprint;
pub mod local;
pub mod registry;
mod retry;
mod tracked;
mod tree;
mod watch;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

pub use cache::{Artifacts, Limits};
pub use footprint::{FileType, Footprint};
use serde::Deserialize;
pub use tracked::TrackedTree;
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

    /// The digest of the manifest from which an OCI artifact was made.
    pub fn manifest_digest(&self) -> Option<&str> {
        self.revision.rsplit('@').next().filter(|digest| digest.starts_with("sha256:"))
    }

    /// The version under which an OCI artifact was published.
    pub fn version(&self) -> Option<&str> {
        self.metadata.get("org.opencontainers.image.version").map(String::as_str)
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
    #[error("cannot download {url}: the server answered {status}")]
    Refused { url: String, status: reqwest::StatusCode, retry_after: Option<Duration> },
    #[error("cannot download {url}: the server sent nothing for {}", Pretty(*time))]
    Silent { url: String, time: Duration },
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
    #[error("the artifact is cut off, or is neither a gzip-compressed tar nor a zip archive")]
    Archive(#[source] io::Error),
    #[error("artifact entry {:?} {problem}", crate::text::head(name, 300))]
    Entry { name: String, problem: &'static str },
    #[error("cannot store the artifact in TMPDIR")]
    Store(#[source] io::Error),
    #[error(transparent)]
    Registry(#[from] registry::Error),
    /// The failure of a download that several instances may have waited for.
    #[error(transparent)]
    Shared(Arc<Error>),
}

impl Error {
    fn retry(&self) -> Retry {
        match self {
            Self::Shared(error) => error.retry(),
            Self::Registry(error) => error.retry(),
            Self::NotInstalled(_)
            | Self::Read { .. }
            | Self::NotFound(_)
            | Self::Download { .. }
            | Self::Refused { .. }
            | Self::Silent { .. }
            | Self::Timeout(_)
            | Self::DigestMismatch { .. }
            | Self::Store(_) => Retry::Backoff,
            // The archive matches its digest, so it is at fault itself, unless our disk has failed.
            Self::Archive(error) if error.raw_os_error().is_some() => Retry::Backoff,
            Self::Missing(_)
            | Self::NoArtifact(_)
            | Self::BadDigest(_)
            | Self::BadUrl(_)
            | Self::TooLarge(_)
            | Self::UnpacksTooLarge(_)
            | Self::TooManyFiles(_)
            | Self::Archive(_)
            | Self::Entry { .. } => Retry::RetryInterval,
        }
    }

    fn is_quiet(&self) -> bool {
        match self {
            Self::Shared(error) => error.is_quiet(),
            Self::Registry(error) => matches!(error, registry::Error::Unresolved(_)),
            _ => matches!(self, Self::Missing(_) | Self::NoArtifact(_) | Self::NotFound(_)),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(Reason::ArtifactFailed, error.retry(), describe(&error));
        Self { quiet: error.is_quiet(), ..failure }
    }
}

/// Whether removing other files could cure the error.
pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::failure::Retry::{Backoff, RetryInterval};

    #[test]
    fn a_failure_waits_for_the_retry_interval_only_if_the_source_must_change() {
        let url = String::new;
        let status = reqwest::StatusCode::FORBIDDEN;
        for (error, retry) in [
            (Error::NotInstalled(url()), Backoff),
            (Error::NotFound(url()), Backoff),
            (Error::Refused { url: url(), status, retry_after: None }, Backoff),
            (Error::Silent { url: url(), time: Duration::ZERO }, Backoff),
            (Error::Timeout(Duration::ZERO), Backoff),
            (Error::DigestMismatch { expected: url(), actual: url() }, Backoff),
            (Error::Store(io::ErrorKind::StorageFull.into()), Backoff),
            (Error::Archive(rustix::io::Errno::IO.into()), Backoff),
            (Error::Archive(io::ErrorKind::UnexpectedEof.into()), RetryInterval),
            (Error::NoArtifact(ObjectId::new("", "Bucket", "a", "b")), RetryInterval),
            (Error::BadUrl(url()), RetryInterval),
            (Error::TooLarge(Size(1)), RetryInterval),
            (Error::TooManyFiles(1), RetryInterval),
        ] {
            assert_eq!(error.retry(), retry, "{error:?}");
            assert_eq!(Failure::from(Error::Shared(error.into())).retry, retry);
        }
    }
}
