//! What triggers a run, the run as a short list of stages, deletion, and leadership.

mod build;
mod deletion;
mod fleet;
mod ledger;
mod policies;
mod policy;
mod process;
mod references;
mod run;
mod session;
mod worker;

use std::{process::ExitCode, sync::Arc, time::Duration};

use self::{
    policies::Policies,
    process::{
        flags::{Flags, runtime_namespace},
        leader::{self, LeaderElection},
        logs, server,
    },
};
use crate::{
    api::Instance,
    apply::Settings,
    cluster::{Clusters, Trust},
    health::Evaluator,
    instances::InstanceStore,
    render::{self, Renderer},
    report::{Metrics, Recorder},
    runtime::{FairSemaphore, Scratch},
    sandbox,
    source::{self, Artifacts, Sources},
    text::describe,
};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// How long runs, and then events, get to finish after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

/// What all runs share.
struct Context {
    flags: Flags,
    /// The one namespace that is served, if not all.
    namespace: Option<String>,
    clusters: Clusters,
    directory: InstanceStore,
    policies: Policies,
    sources: Sources,
    artifacts: Artifacts,
    renderer: Renderer,
    evaluator: Evaluator,
    settings: Settings,
    slots: Arc<FairSemaphore>,
    recorder: Recorder,
    metrics: Metrics,
    shutdown: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot find a cluster; set KUBECONFIG, or run in a pod")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[from] kube::Error),
    #[error("cannot set up the HTTP client")]
    Http(#[from] reqwest::Error),
    #[error("cannot {action}")]
    Io { action: String, source: std::io::Error },
    #[error(transparent)]
    Server(#[from] server::Error),
    #[error(transparent)]
    Election(#[from] leader::InvalidTiming),
    #[error("{0}")]
    Setup(&'static str),
    #[error("the Lease was not renewed in time, so another replica may be leading")]
    Deposed,
}

impl Error {
    fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }
}

/// The `cue-controller` program.
#[must_use]
pub fn main() -> ExitCode {
    if let Some(code) = crate::serve_as_child() {
        return code;
    }
    let flags = Flags::parse();
    logs::init(flags.log_level, flags.log_encoding);
    let result = Scratch::new()
        .map_err(Error::io("make a working directory; set TMPDIR to a writable one"))
        .and_then(|scratch| {
            let runtime = tokio::runtime::Runtime::new().map_err(Error::io("start"))?;
            let result = runtime.block_on(serve(flags, &scratch));
            // This ends every run and kills its children, before their files are removed.
            runtime.shutdown_timeout(Duration::from_secs(1));
            result
        });
    result.map_or_else(
        |error| {
            tracing::error!(error = describe(&error), "{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn serve(flags: Flags, scratch: &Scratch) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::io("listen for signals"))?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::io("listen for signals"))?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let cx = Arc::new(Context::new(flags, scratch, &host).await?);
    let mut election = cx
        .flags
        .enable_leader_election
        .then(|| LeaderElection::new(&cx.flags, cx.clusters.client(), &host))
        .transpose()?;
    let scraped = Arc::clone(&cx);
    server::start(&cx.flags, move || scraped.render_metrics()).await?;
    if !sandbox::is_enforced() {
        tracing::info!(
            "this kernel has no Landlock, so cue and sops are not confined to their files"
        );
    }
    let shutdown = cx.shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down");
        shutdown.cancel();
    });
    match &mut election {
        None => fleet::run(&cx).await,
        Some(election) => {
            if cx.shutdown.run_until_cancelled(election.acquire()).await.is_none() {
                return Ok(());
            }
            tokio::select! {
                () = fleet::run(&cx) => {}
                () = election.hold() => return Err(Error::Deposed),
            }
            if cx.flags.leader_election_release_on_cancel {
                election.release().await;
            }
        }
    }
    let _ = tokio::time::timeout(GRACE, cx.recorder.close()).await;
    Ok(())
}

impl Context {
    async fn new(flags: Flags, scratch: &Scratch, host: &str) -> Result<Self, Error> {
        let options = render::Options {
            time: flags.build_timeout,
            memory: flags.build_memory_limit,
            output: flags.build_output_limit,
            registry: render::own_registry(),
            modules: None,
            sops_vault_addresses: flags
                .sops_vault_address
                .iter()
                .map(ToString::to_string)
                .collect(),
            allow_commands: flags.allow_commands,
            sops_own_identity: flags.sops_controller_credentials,
        };
        let renderer = Renderer::new(scratch.path().into(), options)
            .ok_or(Error::Setup("cue is not on the PATH; install it from cuelang.org"))?;
        let namespace = (!flags.watch_all_namespaces).then(runtime_namespace);
        let namespace = namespace
            .map(|name| {
                name.ok_or(Error::Setup("--watch-all-namespaces=false needs RUNTIME_NAMESPACE"))
            })
            .transpose()?;
        let trust = Trust {
            exec: flags.insecure_kubeconfig_exec,
            insecure_tls: flags.insecure_kubeconfig_tls,
        };
        let clusters = Clusters::new(
            kube::Config::infer().await?,
            trust,
            crate::object::FieldManagers::new(&flags.override_manager),
        )?;
        let (client, http, metrics) =
            (clusters.client().clone(), reqwest::Client::builder().build()?, Metrics::default());
        let limits = source::Limits {
            packed: flags.artifact_size_limit,
            unpacked: flags.artifact_unpacked_limit,
            files: flags.artifact_file_limit,
            cache: flags.artifact_cache_size,
        };
        Ok(Self {
            directory: InstanceStore::new(client.clone()),
            policies: Policies::new(flags.no_cluster_policies),
            sources: Sources::new(
                client.clone(),
                if namespace.is_some() {
                    source::WatchScope::Namespace
                } else {
                    source::WatchScope::Cluster
                },
            ),
            artifacts: Artifacts::new(http.clone(), scratch.path().into(), limits),
            evaluator: Evaluator::new(flags.concurrent.get()),
            settings: Settings {
                concurrency: flags.concurrent_ssa.get(),
                prune_wait: flags.prune_wait,
                early_kinds: flags.custom_apply_stage_kinds.clone(),
            },
            slots: FairSemaphore::new(flags.concurrent.get()),
            recorder: Recorder::new(
                client,
                http,
                flags.events_addr.0.clone(),
                host.to_owned(),
                metrics.dropped_events.clone(),
            ),
            shutdown: CancellationToken::new(),
            namespace,
            clusters,
            renderer,
            metrics,
            flags,
        })
    }

    fn render_metrics(&self) -> Result<String, std::fmt::Error> {
        let instances = self.directory.select(|_| true);
        self.metrics
            .encode(instances.iter().map(Arc::as_ref).filter(|instance| self.serves(instance)))
    }

    /// Whether the instance is of this shard. The others are still watched, for their claims.
    fn serves(&self, instance: &Instance) -> bool {
        let label = |key: &str| instance.metadata.labels.as_ref()?.get(key).map(String::as_str);
        self.flags.watch_label_selector.as_ref().is_none_or(|selector| selector.matches(label))
    }
}
