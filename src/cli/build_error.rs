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
    /// Whether a Flux Kustomization would fail on it too.
    pub is_refused_by_flux: bool,
}

impl BuildError {
    pub fn of(error: &render::Error, message: String) -> Self {
        let (is_out_of_reach, is_refused_by_flux) =
            (error.needs_cluster(), error.is_refused_by_flux());
        Self { message, blame: error.blame(), is_out_of_reach, is_refused_by_flux }
    }

    pub fn out_of_reach(message: String) -> Self {
        Self { is_out_of_reach: true, ..Error(message).into() }
    }
}

impl From<Error> for BuildError {
    fn from(Error(message): Error) -> Self {
        Self { message, blame: None, is_out_of_reach: false, is_refused_by_flux: false }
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
