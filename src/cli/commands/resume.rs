//! `flux-cue resume`: lets the controller reconcile instances again, and reports the results.

use serde_json::json;

use crate::{
    api::SUSPEND_REASON,
    cli::{
        Result,
        args::{Global, Selection},
        kube::Kube,
        term,
    },
};

pub async fn run(global: &Global, selection: &Selection) -> Result {
    let kube = Kube::connect(global).await?;
    let mut instances = selection.instances(&kube).await?;
    instances.retain(|instance| instance.spec.suspend || selection.name.is_some());
    if instances.is_empty() {
        term::done("none of them is suspended");
    }
    for instance in &instances {
        term::step(&format!("resuming CueInstance {}", instance.name));
    }
    let change =
        json!({"spec": {"suspend": null}, "metadata": {"annotations": {SUSPEND_REASON: null}}});
    selection.reconcile(&kube, &instances, &change).await
}
