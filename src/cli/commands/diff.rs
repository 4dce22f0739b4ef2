//! `flux-cue diff`: shows what the controller would do if the directory were the instance's source.

use crate::{
    api::Instance,
    apply::{Applier, ApplyOptions, Owner},
    cli::{
        Answer, Result, applying,
        args::{Diff, Global},
        input::{BuildRequest, policies::Policies},
        kube::{Kube, text},
        output::diff::show,
        pipeline::Pipeline,
        term,
    },
    health::Evaluator,
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Diff, scratch: &Scratch) -> Result {
    let kube = Kube::connect(global).await?;
    let live = kube.instance(&args.name).await?;
    let mut request = BuildRequest::new(
        global,
        &args.build_args,
        Some(&args.name),
        &kube.namespace,
        Some(&live),
    )?;
    let mut pipeline = Pipeline::new(global, &args.build_args, Some(&kube), scratch)?;
    // The user's flags and file may have changed the spec.
    let instance = Instance { spec: request.spec.clone(), ..Instance::clone(&live) };
    let cluster = kube.cluster_of(&instance, &mut pipeline.secrets).await?;
    pipeline.cluster = Some(cluster.clone());
    // A user who may not read the source gets Flux's default rules.
    if let Ok(Some(source)) = kube.reader().look_up(&instance.source(), "v1").await {
        text(&source["spec"]["ignore"]).clone_into(&mut pipeline.ignore);
    }
    if let Some(folder) = &args.policies {
        pipeline.policies = Policies::from_folder(folder, &pipeline.renderer).await?;
    } else if !args.no_cluster_policies {
        pipeline.policies = Policies::from_cluster(&kube, &pipeline.renderer, scratch).await?;
    }
    let outcome = pipeline.run(&mut request, &args.directory, &instance.name).await?;
    if !pipeline.passes(&outcome) {
        return Err("the instance would stop there, and change nothing".into());
    }

    kube.store.replace(kube.all_instances().await?);
    let target = cluster.with_timeout().target().await?;
    let inventory = instance.status.inventory.clone().filter(|_| instance.may_target(&target));
    let evaluator = Evaluator::new(1);
    let owner = Owner::of(&instance, Some(&request.revision));
    let options = ApplyOptions::new(&instance.spec, &instance.name.namespace);
    let applier = Applier::new(applying::env(&kube, &evaluator), cluster, target, owner, options);
    let differences = applier.diff(outcome.validated(), inventory.unwrap_or_default()).await;
    let differences = differences.map_err(|failure| pipeline.redact(failure.into()))?;
    if differences.is_empty() {
        term::done("no changes");
        return Ok(Answer::Yes);
    }
    for difference in differences {
        show(difference, &pipeline.secrets)?;
    }
    Ok(Answer::No)
}
