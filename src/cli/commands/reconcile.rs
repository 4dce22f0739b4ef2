//! `flux-cue reconcile`: asks the controller to reconcile instances, and reports the results.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    cli::{
        Result,
        args::{Global, Reconcile},
        kube::{Kube, refuse_suspended, text},
        patch::merge_and_reconcile,
        readiness::{self, ready_condition},
        term,
    },
    object::ObjectId,
};

pub async fn run(global: &Global, args: &Reconcile) -> Result {
    let kube = Kube::connect(global).await?;
    let mut instances = args.selection.instances(&kube).await?;
    for refusal in instances.iter().filter_map(|instance| refuse_suspended(instance).err()) {
        match args.selection.name {
            Some(_) => return Err(refusal),
            None => term::warn(&refusal.0),
        }
    }
    instances.retain(|instance| !instance.spec.suspend);
    let sources = instances.iter().filter(|_| args.with_source).map(|instance| instance.source());
    for id in sources.collect::<BTreeSet<_>>() {
        if id.kind.kind == "ExternalArtifact" {
            term::warn("an ExternalArtifact is refreshed only by whatever produces it");
            continue;
        }
        let source = reconcile_source(&kube, &id).await?;
        if ready_condition(&source)["status"] != "True" {
            return Ok(readiness::report(&source));
        }
        let revision = text(&source["status"]["artifact"]["revision"]);
        term::done(&format!("fetched revision {revision}"));
    }
    for instance in &instances {
        term::step(&format!("asking for a run of CueInstance {}", instance.name));
    }
    // Rolled-back content is tried again only for an instance that is named.
    if let Some(name) = &args.selection.name {
        let api = kube.instances_in(&kube.namespace);
        return Ok(readiness::report(
            &merge_and_reconcile(&api, name, json!({}), kube.timeout).await?,
        ));
    }
    args.selection.reconcile(&kube, &instances, &json!({})).await
}

/// Has source-controller fetch the source, and returns the source as it is afterwards.
async fn reconcile_source(kube: &Kube, id: &ObjectId) -> Result<Value> {
    let source = kube.reader().look_up(id, "v1").await?;
    let source = source.ok_or_else(|| format!("source {id} not found"))?;
    if source["spec"]["suspend"] == true {
        return Err(format!("source {id} is suspended").into());
    }
    term::step(&format!("asking for a fetch of {id}"));
    merge_and_reconcile(&kube.api_of(id).await?, &id.name, json!({}), kube.timeout).await
}
