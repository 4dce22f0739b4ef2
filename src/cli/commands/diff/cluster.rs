//! `flux-cue diff`: shows what the controller would do if the directory were the instance's source.

use serde::Deserialize;

use crate::{
    apply::{Applier, ApplyOptions, Owner, Preview},
    cli::{
        Answer, Result, applying,
        args::{Diff, Global},
        builder::Builder,
        input::{BuildRequest, policies::Policies},
        kube::{Kube, text},
        output::diff::show,
        releases::StoredReleases,
        term,
    },
    health::Evaluator,
    instances::Instance,
    runtime::Scratch,
    source::Artifact,
};

pub async fn run(global: &Global, args: &Diff, scratch: &Scratch) -> Result {
    let kube = Kube::connect(global).await?;
    let live = kube.instance(&args.name).await?;
    let mut builder = Builder::new(global, &args.build_args, Some(&kube), scratch)?;
    let mut request = BuildRequest::new(
        global,
        &args.build_args,
        Some(&args.name),
        &kube.namespace,
        Some(&live),
        &builder.renderer,
    )
    .await?;
    // The user's flags and file may have changed the spec.
    let instance = Instance { spec: request.spec.clone(), ..Instance::clone(&live) };
    let cluster = kube.cluster_of(&instance, &mut builder.secrets).await?;
    builder.cluster = Some(cluster.clone());
    // A user who may not read the source gets Flux's default rules.
    if let Ok(Some(source)) = kube.reader().look_up(&instance.source(), "v1").await {
        text(&source["spec"]["ignore"]).clone_into(&mut builder.ignore);
        let artifact = Artifact::deserialize(&source["status"]["artifact"]).unwrap_or_default();
        request.module_version = artifact.version().map(str::to_owned);
    }
    if let Some(folder) = &args.policies {
        builder.policies = Policies::from_folder(folder, &builder.renderer).await?;
    } else if !args.no_cluster_policies {
        builder.policies = Policies::from_cluster(&kube, &builder.renderer, scratch).await?;
    }
    let built = builder.run(&mut request, &args.directory, &instance.name).await?;
    let Some(validated) = builder.pass(&built) else {
        return Err("the instance would stop there, and change nothing".into());
    };

    kube.store.replace(kube.all_instances().await?);
    let target = cluster.with_timeout().target().await?;
    let inventory = instance.status.inventory.clone().filter(|_| instance.may_target(&target));
    let evaluator = Evaluator::new(1);
    let mut artifact = Artifact::default();
    artifact.revision.clone_from(&request.revision);
    let owner = Owner::of(&instance, Some(&artifact));
    let options = ApplyOptions::new(&instance.spec, &instance.name.namespace);
    let applier = Applier::new(applying::env(&kube, &evaluator), cluster, target, owner, options);
    let preview = applier.diff(validated, inventory.unwrap_or_default()).await;
    let Preview { differences, kept, warnings, held_wave } =
        preview.map_err(|failure| builder.redact(failure.into()))?;
    if instance.spec.suspend {
        term::warn("the instance is suspended, so nothing happens until it is resumed");
    }
    if let Some(reason) = instance.status.pending_reason() {
        term::warn(&format!("the instance holds its newest build ({reason}); see `flux-cue plan`"));
    }
    // A live value may have come from a secret that this build no longer uses. A user who may not
    // read the releases goes without their masks.
    let mut stored = StoredReleases::new(&kube, &live);
    drop(stored.last_written().await);
    builder.secrets.extend(&stored.secrets);
    if let Some(wave) = held_wave {
        term::warn(&format!(
            "not shown: wave {wave}, those above and the prune wait for an object that policy drops"
        ));
    }
    for line in warnings.into_iter().chain(kept.iter().map(ToString::to_string)) {
        term::warn(&builder.secrets.redact(&line));
    }
    if differences.is_empty() {
        term::done("no changes");
        return Ok(Answer::Yes);
    }
    for difference in differences {
        show(difference, &builder.secrets)?;
    }
    Ok(Answer::No)
}
