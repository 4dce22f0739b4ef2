//! `flux-cue suspend`: stops the controller from reconciling instances.

use serde_json::json;

use crate::{
    api::SUSPEND_REASON,
    cli::{
        Answer, Result,
        args::{Global, Suspend},
        kube::Kube,
        patch,
        selection::{for_each, sum_up},
        term,
    },
};

pub async fn run(global: &Global, args: &Suspend) -> Result {
    let kube = Kube::connect(global).await?;
    let instances = args.selection.instances(&kube).await?;
    let results = for_each(&instances, async |instance| {
        let mut change = json!({"spec": {"suspend": true}});
        // A suspension that goes on keeps its reason, unless that instance is named with another.
        if !instance.spec.suspend || (args.reason.is_some() && args.selection.name.is_some()) {
            change["metadata"]["annotations"][SUSPEND_REASON] = json!(args.reason);
        }
        let name = &instance.name;
        patch::merge(&kube.instances_in(&name.namespace), &name.name, change).await?;
        term::done(&format!("CueInstance {name} is suspended"));
        Ok(Answer::Yes)
    });
    sum_up(&instances, results.await)
}
