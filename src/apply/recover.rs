//! Makes an inventory anew from a release, for an instance that has lost its status.

use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    Applier, DesiredState,
    desired::{DesiredObject, Handling},
};
use crate::{
    api::{DriftPolicy, Inventory},
    cluster::{Error, ObjectApi},
    failure::Failure,
    object::NamespacedName,
    runtime::concurrently,
};

/// Lists each object as applied, unless it is another's. A release also holds what the server has
/// refused, and an entry is a claim, so each needs the right to write its object.
pub(super) async fn inventory(
    applier: &Applier<'_>,
    desired: &DesiredState,
) -> Result<Inventory, Failure> {
    let api = applier.cluster.with_timeout();
    let objects = desired.objects().iter().filter(|object| object.handling != Handling::Skip);
    let objects: Vec<_> = objects.collect();
    let reads = objects.iter().map(|object| writable(&api, object));
    let reads = concurrently(applier.env.settings.concurrency, reads).await;
    // If nothing is left of the release, the cluster is a new one, and that is no drift to report.
    // A Namespace does not count, since the instance may have needed it in order to be restored.
    let is_left =
        |live: &Value| NamespacedName::owner_of(live).as_ref() == Some(&applier.owner.name);
    let counted = objects.iter().zip(&reads).filter(|(object, _)| !object.id.kind.is_namespace());
    let starts_anew = applier.options.drift_policy == DriftPolicy::Report
        && !counted.flat_map(|(_, read)| read).flatten().any(is_left);
    let mut inventory = Inventory::default();
    for (object, read) in objects.into_iter().zip(reads) {
        let Some(live) = read.map_err(|error| error.about(&object.id, "claim"))? else { continue };
        let is_ours = match NamespacedName::owner_of(&live) {
            Some(owner) => owner == applier.owner.name,
            None => object.handling == Handling::Apply || live.is_null(),
        };
        if is_ours && !(starts_anew && live.is_null() && !object.expires) {
            let digest = object.digest(live["metadata"]["uid"].as_str());
            inventory.entries.insert(object.id.clone(), object.entry(None, Some(digest)));
        }
    }
    Ok(inventory)
}

/// Returns the live object, or null for one that is missing, if we may write it.
async fn writable(api: &ObjectApi, object: &DesiredObject) -> Result<Option<Value>, Error> {
    let Some(kind) = api.find(&object.id.kind, &object.version).await? else { return Ok(None) };
    match api.dry_run_patch(&kind, &object.id, &Patch::Merge(json!({}))).await {
        Ok(live) => Ok(Some(live)),
        Err(error) if error.is_forbidden() => Ok(None),
        Err(error) if error.shows_right_to_patch() => {
            Ok(Some(api.get(&kind, &object.id).await?.unwrap_or_default()))
        }
        Err(error) => Err(error),
    }
}
