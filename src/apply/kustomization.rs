//! Passes live objects between a Kustomization and an instance, without changing their content.

use std::collections::BTreeSet;

use kube::api::Patch;
use serde_json::Value;

use super::{
    DesiredState,
    decide::drift::is_left_alone,
    desired::{DesiredObject, Handling},
    ssa::{diff, ignore, managers, padding},
};
use crate::{
    api::Inventory,
    cluster::{Cluster, Error},
    failure::Failure,
    object::{
        FLUX_OWNER_NAME, FLUX_OWNER_NAMESPACE, Marks, NamespacedName, ObjectDirective, ObjectId,
        managers::KUSTOMIZE_CONTROLLER,
    },
    runtime::concurrently,
    text::short_list,
};

const CONCURRENT_REQUESTS: usize = 8;
/// An object's own controller may write its status between our read and our patch.
const ATTEMPTS: usize = 5;

/// Says, a line for each object, how `desired` differs from what a Kustomization has applied. `listed`
/// is that one's inventory. Nothing is written.
pub async fn differences(
    cluster: &Cluster,
    desired: &DesiredState,
    listed: &Inventory,
) -> Result<Vec<String>, Failure> {
    let declared = desired.ids();
    let listed: BTreeSet<_> = listed.entries.keys().collect();
    let mut lines = Vec::new();
    lines.extend(
        listed.difference(&declared).map(|id| format!("{id}: only the Kustomization has it")),
    );
    lines.extend(declared.difference(&listed).map(|id| format!("{id}: only the instance has it")));
    let objects = desired.objects().iter();
    let objects = objects.filter(|it| it.handling != Handling::Skip && listed.contains(&it.id));
    let comparisons = objects.map(async |object| {
        let difference = difference(cluster, object).await;
        let difference = difference.map_err(|error| error.about(&object.id, "dry-run"))?;
        Ok::<_, Failure>(difference.map(|difference| format!("{}: {difference}", object.id)))
    });
    for line in concurrently(CONCURRENT_REQUESTS, comparisons).await {
        lines.extend(line?);
    }
    Ok(lines)
}

/// A dry run as kustomize-controller also shows the fields that it has applied and we would remove.
async fn difference(cluster: &Cluster, object: &DesiredObject) -> Result<Option<String>, Error> {
    let api = cluster.with_timeout();
    let kind = api.resolve(&object.id.kind, &object.version).await?;
    let Some(live) = api.get(&kind, &object.id).await? else {
        return Ok(Some("it does not exist, and would be created".into()));
    };
    if is_left_alone(object.handling, &live, Marks::WITH_FLUX) {
        return Ok(None);
    }
    let mut body = object.unlabelled();
    if object.id.kind.is_built_in() {
        padding::add_to(&mut body);
    }
    for key in [FLUX_OWNER_NAME, FLUX_OWNER_NAMESPACE] {
        if let Some(label) = live["metadata"]["labels"].get(key) {
            body["metadata"]["labels"][key] = label.clone();
        }
    }
    let applied = api.dry_run_apply_as(KUSTOMIZE_CONTROLLER, &kind, &object.id, &body).await?;
    let changed = diff::fields(&live, &applied, &object.ignored);
    if !changed.is_empty() {
        return Ok(Some(format!("it differs in {}", short_list(changed))));
    }
    let is_merged = [&live, &body].map(|it| ObjectDirective::Merge.is_set_on(it, Marks::WITH_FLUX));
    let mut by_hand = managers::added_by_hand(&applied, cluster.field_managers());
    by_hand.retain(|field| !is_merged.contains(&true) && !ignore::covers(&object.ignored, field));
    Ok((!by_hand.is_empty())
        .then(|| format!("it would lose what kubectl added: {}", short_list(by_hand))))
}

/// Makes kustomize-controller the manager of the instance's fields. Otherwise both would hold them,
/// and one that left the source would stay for ever.
pub async fn give_back(
    cluster: &Cluster,
    owner: &NamespacedName,
    inventory: &Inventory,
) -> Result<(), Failure> {
    let patches = inventory.entries.iter().map(async |(id, entry)| {
        let mut attempts = 1;
        loop {
            match give_back_one(cluster, owner, id, &entry.version).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                result => return result.map_err(|error| error.about(id, "hand-over")),
            }
        }
    });
    let results = concurrently(CONCURRENT_REQUESTS, patches).await;
    Failure::if_any(results.into_iter().filter_map(Result::err).collect())
}

async fn give_back_one(
    cluster: &Cluster,
    owner: &NamespacedName,
    id: &ObjectId,
    version: &str,
) -> Result<(), Error> {
    let api = cluster.with_timeout();
    let Some(kind) = api.find(&id.kind, version).await? else { return Ok(()) };
    // All instances are one field manager, so only the labels tell whose the fields are.
    let is_ours = |live: &Value| NamespacedName::owner_of(live).as_ref() == Some(owner);
    let live = api.get(&kind, id).await?.filter(is_ours);
    match live.as_ref().and_then(managers::give_to_kustomization) {
        Some(patch) => api.patch(&kind, id, &Patch::Json(patch)).await.map(drop),
        None => Ok(()),
    }
}
