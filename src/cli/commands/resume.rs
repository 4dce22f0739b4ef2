//! `flux-cue resume`: lets the controller reconcile instances again, and reports the results.

use crate::cli::{
    Result, actions,
    args::{Global, Selection},
    kube::Kube,
    selection::reconcile_all,
    term,
};

pub async fn run(global: &Global, selection: &Selection) -> Result {
    let kube = Kube::connect(global).await?;
    if let Some(name) = &selection.name {
        let instance = kube.instance(name).await?;
        return actions::resume(&kube, &instance).await;
    }
    let mut instances = selection.instances(&kube).await?;
    instances.retain(|instance| instance.spec.suspend);
    if instances.is_empty() {
        term::done("none of them is suspended");
    }
    for instance in &instances {
        actions::announce_resumption(instance);
    }
    reconcile_all(&kube, &instances, &actions::resumption()).await
}
