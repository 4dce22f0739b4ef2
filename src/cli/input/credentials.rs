//! Finds the user's own age keys and registry logins, where `sops` and `docker` keep them.
//!
//! They stand in for an instance's Secrets, which a developer often cannot read. They never turn
//! decryption on, and never replace a Secret that was found.

use std::path::PathBuf;

use serde_json::Value;

use crate::{
    api::{DataKind, LocalRef, Spec},
    render::{Inputs, References},
};

/// Returns the directory that an environment variable names, or else `default` in the user's home.
pub fn home(variable: &str, default: &str) -> Option<PathBuf> {
    match std::env::var_os(variable) {
        Some(path) if !path.is_empty() => std::path::absolute(path).ok(),
        _ => Some(std::env::home_dir()?.join(default)),
    }
}

/// Takes the references to credentials that were not found out of the spec, so they are no error.
pub fn forget_missing(spec: &mut Spec, references: &References) {
    let is_missing =
        |secret: &LocalRef| !references.contains_key(&(DataKind::Secret, secret.name.clone()));
    if let Some(decryption) = &mut spec.decryption
        && decryption.secret_ref.as_ref().is_some_and(is_missing)
    {
        decryption.secret_ref = None;
    }
    if let Some(registry) = &mut spec.registry
        && registry.secret_ref.as_ref().is_some_and(is_missing)
    {
        registry.secret_ref = None;
    }
}

pub fn add_own(inputs: &mut Inputs) {
    if let Some(keys) = &mut inputs.keys
        && let Some(own) = age_keys()
    {
        keys.insert("own.agekey".to_owned(), own);
    }
    if inputs.registry_credentials.is_none() {
        inputs.registry_credentials = docker_config();
    }
}

fn age_keys() -> Option<Vec<u8>> {
    std::fs::read(home("XDG_CONFIG_HOME", ".config")?.join("sops/age/keys.txt")).ok()
}

/// Returns Docker's `config.json`, unless it lacks the `auths` that a build would ask of it.
fn docker_config() -> Option<Vec<u8>> {
    let content = std::fs::read(home("DOCKER_CONFIG", ".docker")?.join("config.json")).ok()?;
    let config: Value = serde_json::from_slice(&content).ok()?;
    config["auths"].is_object().then_some(content)
}
