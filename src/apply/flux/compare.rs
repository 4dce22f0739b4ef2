//! Compares a desired state with the live objects that a Kustomization has applied.

use std::collections::BTreeSet;

use super::CONCURRENT_REQUESTS;
use crate::{
    api::Inventory,
    apply::{
        DesiredState,
        decide::drift::is_left_alone,
        desired::{DesiredObject, Handling},
        ssa::{diff, ignore, managers, padding},
    },
    cluster::{Cluster, Error},
    failure::Failure,
    object::{
        FLUX_OWNER_NAME, FLUX_OWNER_NAMESPACE, Marks, ObjectDirective,
        managers::KUSTOMIZE_CONTROLLER,
    },
    runtime::concurrently,
    text::short_list,
};

/// Says, a line for each object, how `desired` differs from what a Kustomization has applied. `listed`
/// is that one's inventory. Nothing is written.
pub async fn differences(
    cluster: &Cluster,
    desired: &DesiredState,
    listed: &Inventory,
) -> Result<Vec<String>, Failure> {
    let declared: BTreeSet<_> = desired.ids().into_iter().map(Inventory::id_in_flux).collect();
    let theirs = listed.entries.keys().filter(|id| !declared.contains(id));
    let mut lines: Vec<_> =
        theirs.map(|id| format!("{id}: only the Kustomization has it")).collect();
    let (shared, ours): (Vec<_>, Vec<_>) =
        desired.objects().iter().partition(|it| listed.lists_in_flux(&it.id));
    lines.extend(ours.iter().map(|it| format!("{}: only the instance has it", it.id)));
    let objects = shared.into_iter().filter(|it| it.handling != Handling::Skip);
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
        // Flux runs a Job that has been cleaned up again at each interval. We run it once more.
        return Ok((!object.expires).then(|| "it does not exist, and would be created".into()));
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
    let applied = match api.dry_run_apply_as(KUSTOMIZE_CONTROLLER, &kind, &object.id, &body).await {
        Err(error) if error.blames_fields() => {
            return Ok(Some(format!("the server refuses it: {error}")));
        }
        applied => applied?,
    };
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
