//! What differs between two stored releases, or what a held plan would change. It holds no secret value.

use std::collections::BTreeSet;

use super::{
    Result,
    kube::Kube,
    output::masked::MaskedDiff,
    releases::{Objects, StoredReleases},
};
use crate::{
    api::{Plan, PlanAction, PlannedObject},
    instances::Instance,
    object::ObjectId,
    redact::Redactor,
    release::Subject,
    runtime::blocking,
};

pub struct ObjectDiff {
    pub id: ObjectId,
    pub action: &'static str,
    /// A unified diff of YAML.
    pub diff: String,
}

pub struct ReleaseDiff {
    pub objects: Vec<ObjectDiff>,
    /// Whether a release to start from is no longer stored, so that its objects are missing from that side.
    pub lacks_start: bool,
}

/// Without a release to start from, all objects are new.
pub async fn between(
    kube: &Kube,
    instance: &Instance,
    from: Option<u32>,
    to: u32,
) -> Result<ReleaseDiff> {
    let mut stored = StoredReleases::new(kube, instance);
    let after = stored.read(Subject::Release(to)).await?;
    let after = after.ok_or_else(|| format!("release {to} is not stored"))?;
    let before = match from.filter(|from| instance.status.find_release(*from).is_some()) {
        Some(from) => stored.read(Subject::Release(from)).await?,
        None => None,
    };
    let lacks_start = from.is_some() && before.is_none();
    let secrets = stored.secrets;
    let objects =
        blocking(move || compare(before.unwrap_or_default(), after, &[], &secrets)).await?;
    Ok(ReleaseDiff { objects, lacks_start })
}

/// Compares the plan with what was last written to each object. Returns nothing if it is not stored.
pub async fn of_plan(kube: &Kube, instance: &Instance, plan: &Plan) -> Result<Option<ReleaseDiff>> {
    let mut stored = StoredReleases::new(kube, instance);
    let Some(after) = stored.read(Subject::Plan).await? else { return Ok(None) };
    let before = stored.last_written().await?;
    let mut entries = instance.status.inventory.iter().flat_map(|inventory| &inventory.entries);
    let lacks_start = entries.any(|(id, entry)| entry.is_written() && !before.contains_key(id));
    let (planned, secrets) = (plan.objects.clone(), stored.secrets);
    let objects = blocking(move || compare(before, after, &planned, &secrets)).await?;
    Ok(Some(ReleaseDiff { objects, lacks_start }))
}

/// `planned` tells what would be done with some of the objects.
fn compare(
    mut before: Objects,
    mut after: Objects,
    planned: &[PlannedObject],
    secrets: &Redactor,
) -> Result<Vec<ObjectDiff>> {
    let ids: BTreeSet<_> = before.keys().chain(after.keys()).cloned().collect();
    let mut objects = Vec::new();
    for id in ids {
        let sides = [before.remove(&id), after.remove(&id)];
        let planned = planned.iter().find(|it| it.object == id.to_string()).map(|it| it.action);
        let action = match (&sides, planned) {
            ([before, after], _) if before == after => continue,
            (_, Some(PlanAction::Delete)) => "deleted",
            (_, Some(PlanAction::Replace)) => "recreated",
            (_, Some(PlanAction::Create)) => "created",
            ([None, _], Some(PlanAction::Change)) => {
                "configured: it exists already, and `flux-cue diff` shows what it would lose"
            }
            ([_, None], _) => "no longer declared",
            ([None, _], _) => "declared",
            _ => "configured",
        };
        let diff = MaskedDiff::new(&id, sides, secrets)?.diff;
        objects.push(ObjectDiff { id, action, diff });
    }
    Ok(objects)
}
