//! Writes a repair in place.

use kube::api::Patch;
use serde_json::Value;

use crate::{
    apply::{desired::DesiredObject, inspect::Repair, ssa::managers},
    cluster::{Error, ObjectApi, ServedKind},
};

/// The repair makes the object's own controller write a status, which may come before the fold.
const FOLD_RETRIES: usize = 3;

/// Patches the object, folds the patch's entry in `managedFields` into ours, and returns the result.
/// If that is cut short, the next inspection finds the content right and adopts the entry.
pub(super) async fn write(
    api: &ObjectApi,
    kind: &ServedKind,
    object: &DesiredObject,
    repair: &Repair,
) -> Result<Value, Error> {
    let id = &object.id;
    let declared = object.body();
    let mut live = api.patch(kind, id, &Patch::Json(repair.patch.clone())).await?;
    let mut retries = 0;
    while let Some(fold) = managers::adopt_fields(&live, &declared, &repair.adopted) {
        let conflict = match api.patch(kind, id, &Patch::Json(fold)).await {
            Err(error) if error.is_conflict() && retries < FOLD_RETRIES => error,
            result => return result,
        };
        retries += 1;
        // The apply is about to send the ignored fields as they were read.
        let is_same = |now: &Value| {
            object.ignored.iter().all(|field| field.resolve(now).ok() == field.resolve(&live).ok())
        };
        live = api.get(kind, id).await?.filter(is_same).ok_or(conflict)?;
    }
    Ok(live)
}
