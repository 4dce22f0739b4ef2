//! What all the steps of one build share, and the one way in which they start a child process.
//!
//! Every child of a build runs under the same limits and ends by the same deadline.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::{Duration, Instant},
};

use super::{Error, Inputs, Tool, ToolName, cue::Batches};
use crate::{
    api::Spec,
    runtime::{HeldSlot, lock},
    sandbox::{self, Sandbox},
    text::Size,
};

/// The operator's settings, which hold for every build.
#[derive(Debug)]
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
    /// This differs after an upgrade of this program or a tool, and with other options.
    pub identity: blake3::Hash,
    /// This counts the child processes by program, until someone takes the counts.
    pub started: Mutex<BTreeMap<&'static str, u64>>,
    pub batches: Batches,
}

impl Tools {
    /// Returns `None` if `cue` is not on the `PATH`.
    pub fn find(directory: PathBuf, options: Options) -> Option<Self> {
        let find = |name| Tool::find(name, options.trusts_source);
        let cue = find(ToolName::Cue)?;
        let [kustomize, sops] = [ToolName::Kustomize, ToolName::Sops].map(find);
        // A version need not change with a build of one's own, but the file's size or time does.
        let tools =
            [Some(&cue), kustomize.as_ref(), sops.as_ref()].map(|it| Some(it?.path().into()));
        let files = tools.into_iter().chain([std::env::current_exe().ok()]).map(|path| {
            let file = path?.metadata().ok()?;
            Some((file.len(), file.modified().ok()?))
        });
        let all = (env!("CARGO_PKG_VERSION"), &options, files.collect::<Vec<_>>());
        let identity = blake3::hash(format!("{all:?}").as_bytes());
        Some(Self {
            cue,
            kustomize,
            sops,
            directory,
            options,
            identity,
            started: Mutex::default(),
            batches: Batches::default(),
        })
    }
}

/// One build or validation in progress. It is cheap to clone, so blocking work takes its own.
#[derive(Clone)]
pub struct Job {
    pub tools: Arc<Tools>,
    pub spec: Arc<Spec>,
    pub inputs: Arc<Inputs>,
    pub clock: Clock,
    /// See [`Request::may_batch`](super::Request::may_batch).
    pub may_batch: Option<HeldSlot>,
    pub was_batched: Arc<AtomicBool>,
}

/// The time that a job has taken. Its clones share it.
#[derive(Clone)]
pub struct Clock {
    start: Arc<Mutex<Instant>>,
    limit: Duration,
}

impl Clock {
    pub fn spent(&self) -> Duration {
        lock(&self.start).elapsed()
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.spent())
    }

    /// Time that was spent on other builds does not count.
    pub fn give_back(&self, time: Duration) {
        *lock(&self.start) += time;
    }
}

impl Job {
    /// Starts the clock.
    pub fn start(
        tools: &Arc<Tools>,
        spec: Arc<Spec>,
        inputs: Arc<Inputs>,
        timeout: Duration,
    ) -> Self {
        let limit = timeout.min(tools.options.time);
        let clock = Clock { start: Arc::new(Instant::now().into()), limit };
        Self {
            tools: Arc::clone(tools),
            spec,
            inputs,
            clock,
            may_batch: None,
            was_batched: Arc::default(),
        }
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
        let limits =
            sandbox::Limits { time: self.clock.left(), memory: memory.0, output: output.0 };
        *lock(&self.tools.started).entry(program).or_default() += 1;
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
