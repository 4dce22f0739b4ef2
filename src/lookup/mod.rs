//! `spec.lookups`: fields of live objects, as values for a build.
//!
//! A [`Query`] says what is asked for, and makes an [`Answer`] of whatever objects are found. Only
//! `read.rs` makes requests. A read that fails is an error, and never an empty answer.

mod fields;
mod query;
mod read;

pub use query::{Answer, Query};
pub use read::LookupWatch;

use crate::{
    api::{InvalidSelector, Reason},
    cluster,
    failure::{Failure, Retry},
};

#[derive(Debug, thiserror::Error)]
#[error("spec.lookups[{index}]: {problem}")]
pub struct Error {
    pub index: usize,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("selector: {0}")]
    Selector(#[from] InvalidSelector),
    #[error("the field {0:?} is not a JSON pointer, such as /metadata/name")]
    Pointer(String),
    #[error("cannot read {subject}: {cause}")]
    Read { subject: String, cause: Box<cluster::Error> },
    #[error("found no {0}; if the build can do without, set optional")]
    NotFound(String),
    #[error(
        "it finds more than {} objects or {}; narrow its selector or its fields",
        query::MOST_OBJECTS,
        query::LARGEST
    )]
    TooLarge,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let retry = match error.problem {
            Problem::Selector(_) | Problem::Pointer(_) => Retry::Stalled,
            Problem::Read { .. } => Retry::Backoff,
            Problem::NotFound(_) | Problem::TooLarge => Retry::RetryInterval,
        };
        Self::new(Reason::BuildFailed, retry, error.to_string())
    }
}
