//! `flux-cue resume`: lets the controller reconcile an instance again, and reports the result.

use serde_json::json;

use crate::cli::{Result, args::Global, kube::Kube, patch::merge_and_reconcile, readiness, term};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    term::step(&format!("resuming CueInstance {}", instance.name));
    let change = json!({"spec": {"suspend": null}});
    let reconciled = merge_and_reconcile(&kube.instances(), name, change, kube.timeout).await?;
    Ok(readiness::report(&reconciled))
}
