//! `flux-cue unpin`: has an instance follow its source again, and reports the result.

use serde_json::json;

use crate::{
    api::PIN,
    cli::{Answer, Result, args::Global, kube::Kube, patch, readiness, term},
};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    let change = json!({"metadata": {"annotations": {PIN: null}}});
    if instance.pin().is_none() {
        term::done(&format!("CueInstance {} is not pinned", instance.name));
        return Ok(Answer::Yes);
    }
    if instance.spec.suspend {
        patch::merge(&kube.instances_in(&kube.namespace), name, change).await?;
        term::done(&format!("CueInstance {} follows its source once it is resumed", instance.name));
        return Ok(Answer::Yes);
    }
    term::step(&format!("unpinning CueInstance {}", instance.name));
    Ok(readiness::report(&patch::reconcile_instance(&kube, &instance, change).await?))
}
