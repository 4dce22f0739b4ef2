//! Suspends or resumes an instance.

use serde_json::{Value, json};

use crate::{
    api::SUSPEND_REASON,
    cli::{Answer, Result, kube::Kube, patch, readiness, term},
    instances::Instance,
};

/// A suspension that goes on keeps its reason, unless it is given another.
pub async fn suspend(kube: &Kube, instance: &Instance, reason: Option<&str>) -> Result {
    let mut change = json!({"spec": {"suspend": true}});
    if !instance.spec.suspend || reason.is_some() {
        change["metadata"]["annotations"][SUSPEND_REASON] = json!(reason);
    }
    let name = &instance.name;
    patch::merge(&kube.instances_in(&name.namespace), &name.name, change).await?;
    term::done(&format!("CueInstance {name} is suspended"));
    Ok(Answer::Yes)
}

pub async fn resume(kube: &Kube, instance: &Instance) -> Result {
    announce_resumption(instance);
    Ok(readiness::report(&patch::reconcile_instance(kube, instance, resumption()).await?))
}

pub fn announce_resumption(instance: &Instance) {
    term::step(&format!("resuming CueInstance {}", instance.name));
}

/// Returns the patch that resumes an instance.
pub fn resumption() -> Value {
    json!({"spec": {"suspend": null}, "metadata": {"annotations": {SUSPEND_REASON: null}}})
}
