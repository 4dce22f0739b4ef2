//! Taking a Flux repository as it is: kustomize, substitution, adoption and `flux-cue migrate`.

mod adoption;
mod differential;
mod keys;
mod kustomize;
mod migrate;
mod revert;
mod running;
mod substitute;
