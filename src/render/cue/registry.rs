//! Gives `cue` its registry, credentials and module cache.
//!
//! Only a module that declares dependencies gets the network, and no two tenants share a cache.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{Error, Module};
use crate::{
    render::{self, job::Job, temp::TempTree},
    sandbox::Sandbox,
};

/// What one run of `cue` needs to find its dependencies.
pub struct Registry {
    pub cache: PathBuf,
    /// `None` if there is nothing to download.
    remote: Option<Remote>,
}

struct Remote {
    /// The value of `CUE_REGISTRY`.
    config: String,
    /// A directory with a Docker `config.json`.
    credentials: TempTree,
}

impl Registry {
    /// Returns the registry for a module without dependencies. This does not block.
    pub fn none(job: &Job) -> Self {
        // `cue` insists on the name of a cache, but does not open it.
        Self { cache: job.tools.directory.join("none"), remote: None }
    }

    /// Creates the cache and writes the credentials, so it blocks.
    pub fn open(job: &Job, module: &Module) -> Result<Self, render::Error> {
        if !module.has_dependencies {
            return Ok(Self::none(job));
        }
        let tools = &job.tools;
        let config = match job.spec.registry.as_ref().and_then(|registry| registry.config.as_ref())
        {
            Some(config) if config.starts_with("file:") => return Err(Error::RegistryFile.into()),
            Some(config) => config,
            None => &tools.options.registry,
        };
        let auths = match &job.inputs.registry_credentials {
            Some(docker_config) => auths(docker_config).ok_or(Error::RegistryCredentials)?,
            None => json!({}),
        };

        // A warm cache serves private modules without credentials, so it is keyed by who filled it.
        let key = blake3::hash(json!([job.inputs.tenant, config, auths]).to_string().as_bytes());
        let caches = tools.options.modules.clone().unwrap_or(tools.directory.join("modules"));
        let cache = caches.join(&key.to_hex()[..32]);
        fs::create_dir_all(&cache)?;

        let credentials = TempTree::new_in(&tools.directory)?;
        fs::write(credentials.path().join("config.json"), json!({"auths": auths}).to_string())?;
        Ok(Self { cache, remote: Some(Remote { config: config.clone(), credentials }) })
    }

    /// Lets the child download whatever the cache lacks.
    pub fn online(&self, sandbox: Sandbox) -> Sandbox {
        let sandbox = sandbox.env("CUE_CACHE_DIR", &self.cache);
        let Some(Remote { config, credentials }) = &self.remote else {
            return sandbox.env("CUE_REGISTRY", "none");
        };
        let sandbox = sandbox
            .env("CUE_REGISTRY", config)
            .env("CUE_CONFIG_DIR", credentials.path())
            .env("DOCKER_CONFIG", credentials.path())
            .read(credentials.path())
            .write(&self.cache)
            .network();
        match config.strip_prefix("file:") {
            Some(file) => sandbox.read(Path::new(file)),
            None => sandbox,
        }
    }

    /// Lets the child read the cache, and gives it neither credentials nor the network.
    pub fn offline(&self, sandbox: Sandbox) -> Sandbox {
        sandbox.read(&self.cache).env("CUE_REGISTRY", "none").env("CUE_CACHE_DIR", &self.cache)
    }

    /// Blocks until the credentials are off the disk.
    pub fn close(self) {
        if let Some(remote) = self.remote {
            remote.credentials.remove();
        }
    }
}

/// Takes only `auths` from a Docker `config.json`, because its other settings can name programs.
fn auths(docker_config: &[u8]) -> Option<Value> {
    let mut file: Value = serde_json::from_slice(docker_config).ok()?;
    file.get_mut("auths").map(Value::take)
}
