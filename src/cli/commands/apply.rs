//! `flux-cue apply` and `flux-cue delete`.

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    api::{DeletionPolicy, Reason, Spec},
    apply::{DesiredState, Findings, LiveCache, Rollout, Supervisor},
    cli::{
        Answer, Error, Result,
        args::{Apply, Delete, Global},
        input::BuildRequest,
        inventory::{ConfigMapInventory, PREFIX, settings},
        kube::Kube,
        pipeline::Pipeline,
        term,
    },
    failure::Abort,
    health::Evaluator,
    object::NamespacedName,
    runtime::Scratch,
    source,
    text::list,
};

/// How often a rollout starts again because objects changed under it.
const ATTEMPTS: usize = 5;

pub async fn apply(global: &Global, args: &Apply, scratch: &Scratch) -> Result {
    let mut kube = Kube::connect(global).await?;
    kube.namespace =
        BuildRequest::new(global, &args.build_args, Some(&args.name), &kube.namespace, None)?
            .name
            .namespace;
    if !args.watch {
        return once(global, args, &kube, scratch, CancellationToken::new()).await;
    }
    let build_args = &args.build_args;
    let extra: Vec<_> = build_args
        .file
        .iter()
        .chain(&build_args.build_artifacts)
        .chain(&build_args.values)
        .chain(&build_args.values_from_terraform)
        .chain(&build_args.data)
        .cloned()
        .collect();
    loop {
        let (saved, before) = (CancellationToken::new(), stamps(&args.directory, &extra));
        let (directory, extra, token) = (args.directory.clone(), extra.clone(), saved.clone());
        let _watcher = AbortOnDropHandle::new(tokio::spawn(async move {
            while tokio::task::block_in_place(|| stamps(&directory, &extra)) == before {
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
            token.cancel();
        }));
        if let Err(Error(message)) = once(global, args, &kube, scratch, saved.clone()).await {
            term::fail(&message);
        }
        if !saved.is_cancelled() {
            term::step("waiting for a file to change; Ctrl-C ends it");
        }
        saved.cancelled().await;
    }
}

/// Compared by polling, which works the same for every editor and file system.
fn stamps(directory: &Path, extra: &[PathBuf]) -> Vec<(PathBuf, Option<(SystemTime, u64)>)> {
    let tree = source::local::read(directory, "").ok();
    let files = tree
        .iter()
        .flat_map(|tree| tree.files(Path::new("")).iter().map(|file| tree.path().join(file)))
        .chain(extra.iter().cloned());
    // Our own output may be redirected into the tree, and must not count as a save.
    let is_source = |file: &PathBuf| {
        file.extension().is_none_or(|extension| extension != "log" && extension != "out")
    };
    files
        .filter(is_source)
        .map(|file| {
            (file.metadata().ok().and_then(|data| Some((data.modified().ok()?, data.len()))), file)
        })
        .map(|(stamp, file)| (file, stamp))
        .collect()
}

async fn once(
    global: &Global,
    args: &Apply,
    kube: &Kube,
    scratch: &Scratch,
    interruption: CancellationToken,
) -> Result {
    let mut request =
        BuildRequest::new(global, &args.build_args, Some(&args.name), &kube.namespace, None)?;
    let (mut record, mut pipeline) = (
        ConfigMapInventory::open(kube, &args.name).await?,
        Pipeline::new(global, &args.build_args, Some(kube), scratch)?,
    );
    pipeline.cluster = Some(kube.read_only());
    let outcome = pipeline.run(&mut request, &args.directory, &record.owner).await?;
    if !pipeline.passes(&outcome) {
        return Ok(Answer::No);
    }
    let mut spec = request.spec;
    if spec.kube_config.is_some() {
        return Err("the instance applies to another cluster; remove spec.kubeConfig from the file, and choose the cluster with --context".into());
    }
    (spec.force, spec.drift_policy) = (spec.force || args.force, None);
    spec.health_checks.retain(|_| !args.no_wait);
    spec.wait = !args.no_wait && (spec.wait || spec.health_checks.is_empty());
    (record.secrets, record.interruption) = (pipeline.secrets.clone(), interruption);
    record.survey().await?;
    refuse_owned(kube, &outcome).await?;
    let mut findings = Findings::default();
    match roll(kube, &mut record, spec, Some(&outcome.plan), &mut findings).await {
        Ok(()) => {
            findings
                .prune_pending
                .iter()
                .for_each(|line| term::warn(&format!("not gone yet: {line}")));
            term::done(&format!(
                "{} objects are {}",
                outcome.origins.len(),
                if findings.healthy.is_some() { "applied and healthy" } else { "applied" }
            ));
            Ok(Answer::Yes)
        }
        Err(Abort::Superseded) => Ok(Answer::No),
        Err(Abort::Failed(failure)) if failure.reason == Reason::HealthCheckFailed => {
            term::fail(&pipeline.secrets.redact(&failure.message));
            Ok(Answer::No)
        }
        Err(stop) => Err(pipeline.redact(stop.into())),
    }
}

/// The controller would undo the change at once, or give up the object.
async fn refuse_owned(kube: &Kube, outcome: &crate::cli::pipeline::Outcome) -> Result<()> {
    let (cluster, mut taken) = (kube.reader(), Vec::new());
    let target = cluster.target().await?;
    let mut instances = kube.store.all();
    instances
        .retain(|instance| !instance.name.name.starts_with(PREFIX) && instance.may_target(&target));
    for (id, object) in outcome.plan.stages().iter().flatten() {
        let mut owner = instances
            .iter()
            .find(|instance| instance.claim(id).is_some())
            .map(|instance| instance.name.clone());
        if owner.is_none() {
            let version =
                crate::object::split_api_version(crate::cli::kube::text(&object["apiVersion"])).1;
            let labelled = cluster
                .look_up(id, version)
                .await
                .map_err(|error| error.about(id, "read"))?
                .as_ref()
                .and_then(NamespacedName::owner_of);
            if let Some(name) = labelled.filter(|name| !name.name.starts_with(PREFIX)) {
                // An owner that we may not read counts as one that is there.
                owner = (!matches!(kube.store.read(&name).await, Ok(None))).then_some(name);
            }
        }
        taken.extend(owner.map(|owner| format!("{id} belongs to CueInstance {owner}")));
    }
    if taken.is_empty() {
        Ok(())
    } else {
        Err(format!(
            "nothing was applied: {}; change it in its source, or use another --target-namespace",
            list(taken)
        )
        .into())
    }
}

/// Without a plan, everything is deleted.
async fn roll(
    kube: &Kube,
    record: &mut ConfigMapInventory<'_>,
    spec: Spec,
    plan: Option<&DesiredState>,
    findings: &mut Findings,
) -> std::result::Result<(), Abort> {
    let (cluster, evaluator, mut inventory) =
        (kube.clusters.own(kube.timeout), Evaluator::new(1), record.inventory.clone());
    evaluator.check("", &spec).await?;
    let mut rollout = Rollout {
        api: cluster.with_timeout(),
        target: cluster.with_timeout().target().await?,
        instance: record.instance(spec),
        revision: None,
        settings: &settings(),
        directory: &kube.store,
        evaluator: &evaluator,
        memory: &mut LiveCache::default(),
        inventory: &mut inventory,
        host: record,
        cluster,
        findings,
    };
    let mut result = Err(Abort::StaleRead);
    for _ in 0..ATTEMPTS {
        if matches!(result, Err(Abort::StaleRead)) {
            result = match plan {
                Some(plan) => rollout.run(plan).await,
                None => rollout.tear_down().await,
            };
        }
    }
    record.progress.clear();
    if plan.is_none() && result.is_ok() {
        return result;
    }
    let stored = record.store(&inventory).await;
    result.and(stored)
}

pub async fn delete(global: &Global, args: &Delete) -> Result {
    let kube = Kube::connect(global).await?;
    let mut record = ConfigMapInventory::open(&kube, &args.name).await?;
    if !record.exists() {
        return Err(format!(
            "nothing was applied as {} with -n {}; give the -n that `apply` had. A CueInstance is deleted with kubectl",
            args.name, kube.namespace
        )
        .into());
    }
    if !args.yes && !confirm(&format!("Delete {}?", list(record.inventory.entries.keys()))).await? {
        term::warn("nothing was deleted");
        return Ok(Answer::No);
    }
    record.survey().await?;
    let spec = Spec { deletion_policy: Some(DeletionPolicy::Delete), ..Spec::default() };
    roll(&kube, &mut record, spec, None, &mut Findings::default()).await?;
    record.remove().await?;
    term::done(&format!("{} is deleted", args.name));
    Ok(Answer::Yes)
}

async fn confirm(question: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err("there is no terminal to ask on; pass --yes".into());
    }
    write!(std::io::stderr(), "{} [y/N] ", term::plain(question))?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next())
        .await
        .map_err(std::io::Error::other)?
        .transpose()?;
    Ok(answer.is_some_and(|answer| matches!(&*answer.trim().to_lowercase(), "y" | "yes")))
}
