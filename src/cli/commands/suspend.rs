//! `flux-cue suspend`: stops the controller from reconciling an instance.

use serde_json::json;

use crate::cli::{Answer, Result, args::Global, kube::Kube, patch, term};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    patch::merge(&kube.instances(), name, json!({"spec": {"suspend": true}})).await?;
    term::done(&format!("CueInstance {} is suspended", instance.name));
    Ok(Answer::Yes)
}
