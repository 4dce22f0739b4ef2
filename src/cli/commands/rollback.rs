//! `flux-cue rollback`: pins an instance to an earlier release, and reports the result.

use crate::cli::{
    Result, actions,
    args::{Global, Rollback},
    kube::Kube,
};

pub async fn run(global: &Global, args: &Rollback) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(&args.name).await?;
    actions::rollback(&kube, &instance, args.to).await
}
