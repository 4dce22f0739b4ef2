//! `flux-cue plan`: shows the plan that an instance holds, and why.

use crate::{
    api::ConditionKind,
    cli::{Answer, Result, args::Global, kube::Kube, output::plan::show, term},
};

pub async fn run(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    let status = &instance.status;
    if let Some(plan) = &status.plan {
        show(&kube, &instance, plan).await?;
    } else {
        term::done(&format!("CueInstance {} holds no plan", instance.name));
        if let Some(ready) = status.condition(ConditionKind::Ready).filter(|it| it.status != "True")
        {
            term::warn(&format!("{}: {}", ready.reason, ready.message));
        }
    }
    if let Some(pending) = status.condition(ConditionKind::Pending) {
        term::show(&term::plain(&format!("{}: {}", pending.reason, pending.message)))?;
    }
    Ok(Answer::Yes)
}
