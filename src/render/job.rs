//! What all the steps of one build share, and the one way in which they start a child process.
//!
//! Every child of a build runs under the same limits and ends by the same deadline.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Error, Inputs, Tool};
use crate::{
    api::Spec,
    sandbox::{self, Sandbox},
    text::Size,
};

/// The operator's settings, which hold for every build.
pub struct Options {
    /// The longest time that a build may take, whatever its spec asks for.
    pub time: Duration,
    /// Messages name this as what sets the time limit.
    pub time_setting: &'static str,
    /// The most memory that one child process may use.
    pub memory: Size,
    /// The most that one child process may print.
    pub output: Size,
    /// The registry of instances that name none, in the syntax of `CUE_REGISTRY`.
    pub registry: String,
    /// Where downloaded modules are kept, if they are to outlive the process.
    pub modules: Option<PathBuf>,
    /// The Vault servers that an encrypted file may name.
    pub sops_vault_addresses: Vec<String>,
    /// Lets `sops` use this process's own credentials.
    pub sops_own_identity: bool,
    /// Lets an instance set `spec.command`.
    pub allow_commands: bool,
    /// Whether the files are the user's own, and so no attack on this machine.
    pub trusts_source: bool,
}

/// Returns this process's `CUE_REGISTRY`. Unlike in `cue`, the default is no registry at all.
pub fn own_registry() -> String {
    let setting = std::env::var("CUE_REGISTRY").ok().filter(|text| !text.is_empty());
    let setting = setting.unwrap_or("none".into());
    // `cue` runs in another directory.
    match setting.strip_prefix("file:").map(std::path::absolute) {
        Some(Ok(file)) => format!("file:{}", file.display()),
        _ => setting,
    }
}

/// The programs and the disk space that builds use.
pub struct Tools {
    pub cue: Tool,
    pub kustomize: Option<Tool>,
    pub sops: Option<Tool>,
    /// The parent of every temporary directory.
    pub directory: PathBuf,
    pub options: Options,
}

/// One build or validation in progress. It is cheap to clone, so blocking work takes its own.
#[derive(Clone)]
pub struct Job {
    pub tools: Arc<Tools>,
    pub spec: Arc<Spec>,
    pub inputs: Arc<Inputs>,
    pub deadline: Instant,
}

impl Job {
    /// Starts the clock.
    pub fn start(
        tools: &Arc<Tools>,
        spec: Arc<Spec>,
        inputs: Arc<Inputs>,
        timeout: Duration,
    ) -> Self {
        let deadline = Instant::now() + timeout.min(tools.options.time);
        Self { tools: Arc::clone(tools), spec, inputs, deadline }
    }

    pub fn out_of_time(&self, program: &'static str) -> Error {
        let Options { time, time_setting, .. } = self.tools.options;
        Error::Time { program, setting: time_setting, limit: time }
    }

    /// Runs a child in the time that is left. Messages call it `program`.
    pub async fn run(
        &self,
        program: &'static str,
        sandbox: Sandbox,
        input: &[u8],
    ) -> Result<sandbox::Output, Error> {
        let Options { memory, output, .. } = self.tools.options;
        let limits = sandbox::Limits {
            time: self.deadline.saturating_duration_since(Instant::now()),
            memory: memory.0,
            output: output.0,
        };
        sandbox.run(input, limits).await.map_err(|error| match error {
            sandbox::Error::Time => self.out_of_time(program),
            sandbox::Error::Memory => Error::Memory { program, limit: memory },
            sandbox::Error::Killed => Error::Killed { program },
            sandbox::Error::Interrupted(status) => Error::Interrupted { program, status },
            sandbox::Error::Output => Error::Output { program, limit: output },
            sandbox::Error::Io { .. } => Error::Spawn(error),
        })
    }
}
