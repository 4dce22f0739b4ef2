//! Why the command line could not build an instance, with what a review needs to point at the cause.

use super::Error;
use crate::{
    failure::Failure,
    render::{self, Blame},
};

pub struct BuildError {
    pub message: String,
    pub blame: Option<Blame>,
    /// Whether it needs an object, a key or a registry that a cluster may have and this machine lacks.
    pub is_out_of_reach: bool,
}

impl BuildError {
    pub fn of(error: &render::Error, message: String) -> Self {
        Self { message, blame: error.blame(), is_out_of_reach: error.needs_cluster() }
    }

    pub fn out_of_reach(message: String) -> Self {
        Self { message, blame: None, is_out_of_reach: true }
    }
}

impl From<Error> for BuildError {
    fn from(Error(message): Error) -> Self {
        Self { message, blame: None, is_out_of_reach: false }
    }
}

impl From<Failure> for BuildError {
    fn from(failure: Failure) -> Self {
        Error::from(failure).into()
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self(error.message)
    }
}
