//! `flux-cue approve`: shows the plan that an instance holds, approves it, and reports the result.

use crate::cli::{
    Answer, Result, actions,
    args::{Approve, Global},
    kube::Kube,
    output::plan::show,
    term,
};

pub async fn run(global: &Global, args: &Approve) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(&args.name).await?;
    let plan = actions::approvable(&instance, args.digest.as_deref(), args.ignore_windows)?;
    show(&kube, &instance, plan).await?;
    if !args.yes && !term::confirm(&format!("Approve plan {}?", plan.digest)).await? {
        term::warn("nothing was approved");
        return Ok(Answer::No);
    }
    actions::approve(&kube, &instance, plan, args.ignore_windows).await
}
