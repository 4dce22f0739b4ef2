//! `flux-cue unpin`: has an instance follow its source again, and reports the result.

use crate::cli::{Result, actions, args::Global, kube::Kube};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    actions::unpin(&kube, &instance).await
}
