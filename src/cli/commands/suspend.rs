//! `flux-cue suspend`: stops the controller from reconciling instances.

use crate::cli::{
    Result, actions,
    args::{Global, Suspend},
    kube::Kube,
    selection::{for_each, sum_up},
};

pub async fn run(global: &Global, args: &Suspend) -> Result {
    let kube = Kube::connect(global).await?;
    let instances = args.selection.instances(&kube).await?;
    let results = for_each(&instances, async |instance| {
        // One that is suspended already gets another reason only if it is named.
        let takes_reason = !instance.spec.suspend || args.selection.name.is_some();
        actions::suspend(&kube, instance, args.reason.as_deref().filter(|_| takes_reason)).await
    });
    sum_up(&instances, results.await)
}
