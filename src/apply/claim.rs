//! Claims, as soon as a build is known, the objects that move here from another instance. A claim
//! keeps others from deleting an object, so it needs the right to write that object.

use kube::api::Patch;
use serde_json::json;

use super::{
    Applier, ApplyReport, ApplySummary, DesiredState, decide::inventory::needs_claim,
    desired::DesiredObject,
};
use crate::{
    api::{EntryState, Inventory},
    cluster::{Error, ObjectApi},
    runtime::concurrently,
};

pub(super) async fn moving_objects(
    applier: &Applier<'_>,
    desired: &DesiredState,
    mut inventory: Inventory,
) -> ApplyReport {
    let is_moving = |object: &&DesiredObject| {
        let peers_list_it =
            || applier.peers.claims(&object.id).listing(&object.id).next().is_some();
        needs_claim(object.handling, inventory.entries.get(&object.id), peers_list_it)
    };
    let moving: Vec<_> = desired.objects().iter().filter(is_moving).collect();
    let api = applier.cluster.with_timeout();
    let checks = moving.iter().map(|object| may_write(&api, object));
    let rights = concurrently(applier.env.settings.concurrency, checks).await;
    let mut result = Ok(());
    for (object, may_write) in moving.into_iter().zip(rights) {
        match may_write {
            Ok(true) => {
                let entry = object.entry(Some(EntryState::Pending), None);
                inventory.entries.insert(object.id.clone(), entry);
            }
            Ok(false) => {}
            Err(error) => {
                result = Err(error.about(&object.id, "claim").into());
                break;
            }
        }
    }
    ApplyReport { result, inventory, summary: ApplySummary::default(), triggers: Vec::new() }
}

/// An empty patch shows the right to write, even if the manifest needs what is not there yet.
async fn may_write(api: &ObjectApi, object: &DesiredObject) -> Result<bool, Error> {
    let Some(kind) = api.find(&object.id.kind, &object.version).await? else { return Ok(false) };
    match api.dry_run_patch(&kind, &object.id, &Patch::Merge(json!({}))).await {
        Ok(_) => Ok(true),
        // Only someone who may patch an object learns that it is missing, or invalid.
        Err(error) if matches!(error.code(), Some(400 | 404 | 422)) => Ok(true),
        Err(error) if error.code() == Some(403) => Ok(false),
        Err(error) => Err(error),
    }
}
