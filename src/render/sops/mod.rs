//! Decrypts SOPS files with the `sops` binary.
//!
//! A file is always decrypted whole and from its original text, so that its MAC is verified. What
//! comes out is given to the redactor, and no ciphertext reaches the cluster by mistake.

mod ciphertext;
mod decrypt;
mod format;
mod keys;
mod objects;
mod secrets;
mod stand_in;

use std::{io, process::ExitStatus};

pub use decrypt::decrypt;
pub use format::{is_encrypted, opts_out};
pub use objects::decrypt_objects;
pub use stand_in::{has_stand_in, with_stand_ins};

use super::Origin;
use crate::object::ObjectId;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot decrypt {file}: {problem}")]
    Decrypt { file: String, problem: Problem },
    /// No key opened the file, but one of them is held by a server, which may be back soon.
    #[error(
        "cannot decrypt {file}: {problem}; or else its key service refused, or cannot be reached"
    )]
    KeyService { file: String, problem: Problem },
    #[error("cannot store the keys for sops")]
    Store(#[source] io::Error),
    #[error(
        "{origin}: {id} holds SOPS ciphertext that cannot be decrypted where it stands; encrypt the \
         whole manifest instead, or keep it with the annotation cue.contrib.flux.io/decrypt: disabled"
    )]
    Ciphertext { origin: Box<Origin>, id: Box<ObjectId> },
}

/// Why a file could not be decrypted.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("sops is not on the controller's PATH")]
    NotInstalled,
    #[error(transparent)]
    Keys(#[from] keys::Error),
    #[error(
        "no key in spec.decryption.secretRef opens it; add one that it was encrypted for, under a \
         name that ends in .agekey or .asc"
    )]
    NoKey,
    #[error("{}, or allow its Vault with --sops-vault-address", Self::NoKey)]
    VaultNotAllowed,
    #[error(
        "its MAC does not match, so it was changed after encryption, or its keys were reordered, \
         as in spec.values; edit it with sops"
    )]
    MacMismatch,
    #[error("sops found it damaged or only partly encrypted ({0}); edit it with sops")]
    Damaged(ExitStatus),
}
