//! `flux-cue apply`: builds a directory and applies it, once or at every save. It never touches an
//! object that belongs to a CueInstance.

use tokio_util::sync::CancellationToken;

use crate::{
    api::{Reason, Spec},
    apply::{HealthCheckResult, Validated},
    cli::{
        Answer, Error, Result,
        applying::TerminalSupervisor,
        args::{Apply, Global},
        builder::{Builder, renderer},
        input::BuildRequest,
        inventory::{ConfigMapInventory, PREFIX, load_peers},
        kube::{Kube, text},
        saves::SaveWatch,
        term,
    },
    failure::Abort,
    instances::Peers,
    object::{NamespacedName, split_api_version},
    render::Renderer,
    runtime::Scratch,
    text::short_list,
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
    let spec = with_flags(request.spec, args)?;
    load_peers(kube).await?;
    refuse_owned(kube, &stored.owner, validated).await?;

    let supervisor = TerminalSupervisor::new(kube, stored, builder.secrets.clone(), interruption);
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

/// Someone who applies by hand wants drift corrected, and by default wants to wait for health.
fn with_flags(mut spec: Spec, args: &Apply) -> Result<Spec> {
    if spec.kube_config.is_some() {
        return Err(
            "the instance applies to another cluster; remove spec.kubeConfig from the file, \
                    and choose the cluster with --context"
                .into(),
        );
    }
    spec.force |= args.force;
    spec.drift_policy = None;
    spec.wait |= spec.health_checks.is_empty();
    if args.no_wait {
        spec.wait = false;
        spec.health_checks.clear();
    }
    Ok(spec)
}

/// The controller would undo a change to one of its objects at once, or give the object up.
async fn refuse_owned(kube: &Kube, us: &NamespacedName, validated: Validated<'_>) -> Result<()> {
    let api = kube.reader();
    let peers = Peers::new(&kube.store, us.clone(), api.target().await?);
    let is_instance = |name: &NamespacedName| !name.name.starts_with(PREFIX);
    let mut conflicts = Vec::new();
    for (id, object) in validated.stages().iter().flatten() {
        let claims = peers.claims(id);
        let mut owner =
            claims.claimants(id).map(|peer| &peer.name).find(|name| is_instance(name)).cloned();
        if owner.is_none() {
            let (_, version) = split_api_version(text(&object["apiVersion"]));
            let live = api.look_up(id, version).await.map_err(|error| error.about(id, "read"))?;
            // An owner that we may not read counts as one that is there.
            if let Some(name) = live.as_ref().and_then(NamespacedName::owner_of).filter(is_instance)
                && !matches!(kube.store.read(&name).await, Ok(None))
            {
                owner = Some(name);
            }
        }
        conflicts.extend(owner.map(|owner| format!("{id} belongs to CueInstance {owner}")));
    }
    if conflicts.is_empty() {
        return Ok(());
    }
    let cure = "change it in its source, or use another --target-namespace";
    Err(format!("nothing was applied: {}; {cure}", short_list(conflicts)).into())
}
