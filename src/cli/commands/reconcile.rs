//! `flux-cue reconcile`: asks the controller to reconcile an instance, and reports the result.

use serde_json::{Value, json};

use crate::{
    cli::{
        Result,
        args::{Global, Reconcile},
        kube::{Kube, text},
        patch::merge_and_reconcile,
        readiness::{self, ready_condition},
        term,
    },
    object::ObjectId,
};

pub async fn run(global: &Global, args: &Reconcile) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(&args.name).await?;
    if instance.spec.suspend {
        let name = &instance.name;
        return Err(format!("CueInstance {name} is suspended; use `flux-cue resume`").into());
    }
    if args.with_source {
        let id = instance.source();
        if id.kind.kind == "ExternalArtifact" {
            term::warn("an ExternalArtifact is refreshed only by whatever produces it");
        } else {
            let source = reconcile_source(&kube, &id).await?;
            if ready_condition(&source)["status"] != "True" {
                return Ok(readiness::report(&source));
            }
            let revision = text(&source["status"]["artifact"]["revision"]);
            term::done(&format!("fetched revision {revision}"));
        }
    }
    term::step(&format!("asking for a run of CueInstance {}", instance.name));
    let reconciled =
        merge_and_reconcile(&kube.instances(), &args.name, json!({}), kube.timeout).await?;
    Ok(readiness::report(&reconciled))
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
