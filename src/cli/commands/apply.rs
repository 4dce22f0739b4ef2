//! `flux-cue apply`: builds a directory and applies it, once or at every save. It never touches an
//! object that belongs to a CueInstance.

use tokio_util::sync::CancellationToken;

use crate::{
    api::Reason,
    apply::HealthCheckResult,
    cli::{
        Answer, Error, Result,
        applying::{self, TerminalSupervisor},
        args::{Apply, DiffFormat, Global},
        builder::{Builder, renderer},
        changes::State,
        input::BuildRequest,
        inventory::ConfigMapInventory,
        kube::Kube,
        preview,
        saves::SaveWatch,
        term,
    },
    failure::Abort,
    render::Renderer,
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Apply, scratch: &Scratch) -> Result {
    let mut kube = Kube::connect(global).await?;
    let renderer = renderer(global, scratch)?;
    kube.namespace = request(global, args, &kube, &renderer).await?.name.namespace;
    if !args.watch {
        return once(global, args, &kube, scratch, CancellationToken::new()).await;
    }
    loop {
        let watch = SaveWatch::start(&args.directory, &args.build_args).await;
        if let Err(Error(message)) = once(global, args, &kube, scratch, watch.saved.clone()).await {
            term::fail(&message);
        }
        if !watch.saved.is_cancelled() {
            term::step("waiting for a file to change; Ctrl-C ends it");
        }
        watch.saved.cancelled().await;
    }
}

async fn request(
    global: &Global,
    args: &Apply,
    kube: &Kube,
    renderer: &Renderer,
) -> Result<BuildRequest> {
    BuildRequest::new(global, &args.build_args, Some(&args.name), &kube.namespace, None, renderer)
        .await
}

async fn once(
    global: &Global,
    args: &Apply,
    kube: &Kube,
    scratch: &Scratch,
    interruption: CancellationToken,
) -> Result {
    let mut builder = Builder::new(global, &args.build_args, Some(kube), scratch)?;
    let mut request = request(global, args, kube, &builder.renderer).await?;
    let stored = ConfigMapInventory::open(kube, &args.name).await?;
    builder.cluster = Some(kube.read_only());
    let built = builder.run(&mut request, &args.directory, &stored.owner).await?;
    let Some(validated) = builder.pass(&built) else {
        return Ok(Answer::No);
    };
    let mut spec = applying::by_hand(request.spec)?;
    spec.force |= args.force;
    if args.no_wait {
        spec.wait = false;
        spec.health_checks.clear();
    }
    applying::refuse_owned(kube, &stored.owner, validated).await?;

    let supervisor = TerminalSupervisor::new(kube, stored, builder.secrets.clone(), interruption);
    if args.dry_run {
        let found =
            supervisor.diff(&spec, validated).await.map_err(|it| builder.redact(it.into()))?;
        let subject = (&request.name, State::Changed);
        preview::show(found, subject, Vec::new(), &builder.secrets, DiffFormat::Text)?;
        term::done("this was a dry run, so nothing was applied");
        return Ok(Answer::Yes);
    }
    match supervisor.apply(&spec, validated).await {
        Ok(summary) => {
            for pending in &summary.prune_pending {
                term::warn(&format!("not gone yet: {pending}"));
            }
            let is_healthy = summary.health == HealthCheckResult::Healthy;
            let state = if is_healthy { "applied and healthy" } else { "applied" };
            match built.origins.len() {
                1 => term::done(&format!("1 object is {state}")),
                count => term::done(&format!("{count} objects are {state}")),
            }
            Ok(Answer::Yes)
        }
        Err(Abort::Superseded) => Ok(Answer::No),
        Err(Abort::Failed(failure)) if failure.reason == Reason::HealthCheckFailed => {
            term::fail(&builder.secrets.redact(&failure.message));
            Ok(Answer::No)
        }
        Err(abort) => Err(builder.redact(abort.into())),
    }
}
