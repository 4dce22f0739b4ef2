//! `flux-cue rollback`: pins an instance to an earlier release, and reports the result.

use serde_json::json;

use crate::{
    api::PIN,
    cli::{
        Result,
        args::{Global, Rollback},
        kube::{Kube, refuse_suspended},
        patch::reconcile_instance,
        readiness,
        releases::not_kept,
        term,
    },
    release::history::last_healthy,
};

pub async fn run(global: &Global, args: &Rollback) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(&args.name).await?;
    refuse_suspended(&instance)?;
    let (name, status) = (&instance.name, &instance.status);
    if instance.spec.history_limit() == 0 {
        return Err(
            format!("CueInstance {name} stores no release, as its historyLimit is 0").into()
        );
    }
    let release = match args.to {
        Some(number) => status.find_release(number).ok_or_else(|| not_kept(&instance, number))?,
        None => last_healthy(status, status.release.unwrap_or(0)).ok_or_else(|| {
            format!(
                "CueInstance {name} keeps no healthy release before the current one; \
                 choose one from `flux-cue history` with --to"
            )
        })?,
    };
    let (number, revision) = (release.number, &release.revision);
    term::step(&format!("pinning CueInstance {name} to release {number}, of revision {revision}"));
    let change = json!({"metadata": {"annotations": {PIN: number.to_string()}}});
    Ok(readiness::report(&reconcile_instance(&kube, &instance, change).await?))
}
