//! `flux-cue migrate --revert`: gives the objects of an instance back to its Kustomization.

use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{
    Pair,
    convert::{to_instance, to_kustomization},
    dependants, is_on_trial, parent_of, suspension,
};
use crate::{
    api::{KIND, Spec},
    apply::kustomization::give_back,
    cli::{Answer, Result, kube::text, patch::merge_and_reconcile, readiness, term},
    health::kstatus::condition,
    object::{GROUP, ObjectId},
    redact::Redactor,
};

/// The two kinds give the same objects if they agree in these fields.
const DECISIVE: [&str; 15] = [
    "command",
    "commonMetadata",
    "decryption",
    "exclude",
    "expressions",
    "ignore",
    "kubeConfig",
    "kustomize",
    "manifests",
    "path",
    "postBuild",
    "prune",
    "root",
    "sourceRef",
    "targetNamespace",
];

pub async fn run(pair: &Pair<'_>) -> Result {
    let name = &pair.name;
    let instance = pair.unless_deleted(pair.find(&pair.instances).await?).await?;
    if instance.is_none() && !suspension::has_our_mark(&pair.kustomization().await?) {
        term::done(&format!(
            "there is no CueInstance {name}, and the Kustomization has its objects"
        ));
        return Ok(Answer::Yes);
    }
    let mut to_commit = None;
    if let Some(instance) = &instance {
        let live = pair.find(&pair.kustomizations).await?;
        let made = to_kustomization(&suspension::without_ours(instance));
        let kustomization = live.as_ref().unwrap_or(&made.object);
        let mut refusals = Vec::from_iter(refusal(instance, kustomization));
        refusals.extend(unready_dependencies(pair, kustomization).await?);
        if !refusals.is_empty() && !is_on_trial(instance) {
            term::fail(&refusals.join("\n"));
            return Ok(Answer::No);
        }
        if !is_on_trial(instance) {
            made.losses().for_each(|loss| term::warn(&loss));
        }
        release_objects(pair, instance).await?;
        if live.is_none() {
            term::step(&format!("creating Kustomization {name}"));
            pair.create(&pair.kustomizations, &made.object).await?;
        }
        to_commit = parent_of(instance).map(|parent| (parent, made.object));
    }
    resume_and_delete(pair).await?;

    let resumed =
        merge_and_reconcile(&pair.kustomizations, &name.name, json!({}), pair.kube.timeout);
    let answer = readiness::report(&resumed.await?);
    if let Some((parent, kustomization)) = to_commit {
        term::data(&term::yaml(&kustomization)?)?;
        term::step(&format!(
            "Commit the Kustomization above in place of CueInstance {name}, in the files of {parent}. \
             The instance is suspended, so none of its objects go when it is pruned or deleted."
        ));
    }
    let old = ObjectId::new(GROUP, KIND, &name.namespace, &name.name);
    if let Some(advice) =
        dependants::to_repoint(&old, "Kustomization", &pair.kube.all_instances().await?)
    {
        term::warn(&advice);
    }
    Ok(answer)
}

/// Ends a trial that has not passed.
pub(super) async fn undo(pair: &Pair<'_>) -> Result<()> {
    // Only once the Kustomization is suspended can the instance have been approved.
    if let Some(instance) = pair.find(&pair.instances).await?
        && suspension::has_our_mark(&pair.kustomization().await?)
    {
        release_objects(pair, &instance).await?;
    }
    resume_and_delete(pair).await
}

/// Says why the Kustomization would change the objects, if it would.
fn refusal(instance: &Value, kustomization: &Value) -> Option<String> {
    let specs = [&to_instance(kustomization, |_| true).object, instance]
        .map(|object| json!(serde_json::from_str::<Spec>(&object["spec"].to_string()).ok()));
    let differing = DECISIVE.into_iter().filter(|field| specs[0][field] != specs[1][field]);
    let differing: Vec<_> = differing.map(|field| format!("spec.{field}")).collect();
    Some(if !differing.is_empty() {
        format!(
            "the Kustomization would not give the instance's objects, as they differ in {}; make them \
             agree first",
            differing.join(", ")
        )
    } else if suspension::is_foreign(instance) || suspension::is_foreign(kustomization) {
        "someone has suspended the instance or the Kustomization; resume that first".into()
    } else if specs[1]["validate"]["mode"] == "Drop" {
        "the Kustomization would apply what spec.validate drops; change its mode first".into()
    } else {
        let pending = condition(instance, "Pending")?;
        let reason = text(&pending["reason"]);
        format!(
            "the Kustomization would apply the build that the instance holds back ({reason}); end that first"
        )
    })
}

/// Names each dependency of the Kustomization that has moved to an instance too.
async fn unready_dependencies(pair: &Pair<'_>, kustomization: &Value) -> Result<Vec<String>> {
    let mut refusals = Vec::new();
    for dependency in kustomization["spec"]["dependsOn"].as_array().into_iter().flatten() {
        let name = dependants::name_of(dependency, &pair.name.namespace);
        let live = pair.kube.reader().look_up(&ObjectId::kustomization(&name), "v1").await?;
        if live.is_none_or(|live| suspension::is_ours(&live)) {
            refusals.push(format!(
                "the Kustomization would wait for ever for Kustomization {name}, which is gone or \
                 migrated; revert that first"
            ));
        }
    }
    Ok(refusals)
}

/// Stops the instance, and makes its fields kustomize-controller's.
async fn release_objects(pair: &Pair<'_>, instance: &Value) -> Result<()> {
    term::step(&format!("suspending CueInstance {}", pair.name));
    pair.suspend(&pair.instances, instance, "Kustomization").await?;
    let instance = pair.kube.instance(&pair.name.name).await?;
    let cluster = pair.kube.writable_cluster_of(&instance, &mut Redactor::default()).await?;
    let inventory = instance.status.inventory.clone().unwrap_or_default();
    Ok(give_back(&cluster, &instance.name, &inventory).await?)
}

/// An instance that a parent applies stays, since the parent would bring it back unsuspended.
async fn resume_and_delete(pair: &Pair<'_>) -> Result<()> {
    pair.resume(&pair.kustomizations, &pair.kustomization().await?).await?;
    let instance = pair.find(&pair.instances).await?;
    let orphans = |it: &Value| suspension::is_ours(it) || is_on_trial(it);
    if instance.is_some_and(|instance| orphans(&instance) && parent_of(&instance).is_none()) {
        pair.instances.delete(&pair.name.name, &DeleteParams::default()).await?;
        pair.unless_deleted(pair.find(&pair.instances).await?).await?;
    }
    Ok(())
}
