//! Passes live objects between a Kustomization and the instance of the same name. Only their owner labels
//! and field managers change. Otherwise a field that left the source would stay for ever, and the former
//! owner could still prune the object.

use json_patch::Patch;
use serde_json::{Value, json};

use super::CONCURRENT_REQUESTS;
use crate::{
    api::Inventory,
    apply::ssa::{
        managers::{guarded, replace},
        padding,
        sets::unite,
    },
    cluster::{Cluster, Error},
    failure::Failure,
    object::{
        CONTROLLER, FLUX_OWNER_NAME, FLUX_OWNER_NAMESPACE, Marks, NamespacedName, OWNER_NAME,
        OWNER_NAMESPACE, ObjectDirective, ObjectId,
        managers::{KUBECTL, KUSTOMIZE_CONTROLLER, entries, holds_content},
    },
    runtime::concurrently,
};

/// An object's own controller may write its status between our read and our patch.
const ATTEMPTS: usize = 5;
/// kustomize-controller leaves the fields of this manager alone.
const KEPT_BY_FLUX: &str = "flux-client-side-apply";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heir {
    Instance,
    Kustomization,
}

impl Heir {
    fn manager(self) -> &'static str {
        match self {
            Self::Instance => CONTROLLER,
            Self::Kustomization => KUSTOMIZE_CONTROLLER,
        }
    }

    fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Instance => [OWNER_NAMESPACE, OWNER_NAME],
            Self::Kustomization => [FLUX_OWNER_NAMESPACE, FLUX_OWNER_NAME],
        }
    }
}

/// Gives the heir those objects of the instance's inventory that the other one still has. A stale object
/// stays as it is, since it may be on its way to another instance.
pub async fn transfer(
    cluster: &Cluster,
    name: &NamespacedName,
    inventory: &Inventory,
    heir: Heir,
) -> Result<(), Failure> {
    let one = async |id: &ObjectId, version: &str| -> Result<(), Error> {
        let api = cluster.with_timeout();
        let Some(kind) = api.find(&id.kind, version).await? else { return Ok(()) };
        let Some(patch) = api.get(&kind, id).await?.and_then(|live| patch(&live, name, heir))
        else {
            return Ok(());
        };
        api.patch_as(heir.manager(), &kind, id, &kube::api::Patch::Json(patch)).await.map(drop)
    };
    let entries = inventory.entries.iter().filter(|(_, entry)| !entry.is_stale());
    let patches = entries.map(async |(id, entry)| {
        let mut attempts = 1;
        loop {
            match one(id, &entry.version).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                result => return result.map_err(|error| error.about(id, "hand-over")),
            }
        }
    });
    let results = concurrently(CONCURRENT_REQUESTS, patches).await;
    Failure::if_any(results.into_iter().filter_map(Result::err).collect())
}

/// All instances are one field manager, and so are all Kustomizations. So only the labels tell whose
/// the fields are.
fn patch(live: &Value, name: &NamespacedName, heir: Heir) -> Option<Patch> {
    let (instance, kustomization) =
        (NamespacedName::owner_of(live), NamespacedName::kustomization_of(live));
    let (former, old, new) = match heir {
        Heir::Instance => (Heir::Kustomization, kustomization, instance),
        Heir::Kustomization => (Heir::Instance, instance, kustomization),
    };
    let is_paused =
        heir == Heir::Instance && ObjectDirective::Ignored.is_set_on(live, Marks::WITH_FLUX);
    let is_anothers = heir == Heir::Instance && new.is_some_and(|new| new != *name);
    if old.as_ref() != Some(name) || is_paused || is_anothers {
        return None;
    }
    let mut labels = live["metadata"]["labels"].as_object()?.clone();
    labels.retain(|key, _| !former.labels().contains(&key.as_str()));
    for (key, value) in heir.labels().into_iter().zip([&name.namespace, &name.name]) {
        // Another Kustomization that applies the object too keeps it.
        labels.entry(key).or_insert(json!(value));
    }

    let mut all: Vec<_> = entries(&live["metadata"]).cloned().collect();
    if heir == Heir::Instance {
        let theirs = all.iter_mut().filter(|entry| entry["manager"] == KUSTOMIZE_CONTROLLER);
        theirs.for_each(|entry| padding::remove_from(&mut entry["fieldsV1"]));
    } else {
        // We leave `kubectl rollout restart` in place. Flux would undo it, and so restart the pods.
        merge(&mut all, KEPT_BY_FLUX, "Update", |entry| {
            let manager = entry["manager"].as_str().unwrap_or_default();
            manager == KEPT_BY_FLUX || (manager.starts_with(KUBECTL) && !holds_content(entry))
        });
    }
    let is_applier =
        |entry: &Value| [heir, former].iter().any(|it| entry["manager"] == it.manager());
    merge(&mut all, heir.manager(), "Apply", is_applier);
    let labels = replace(&["metadata", "labels"], labels.into());
    guarded(live, vec![labels, replace(&["metadata", "managedFields"], all.into())])
}

/// Makes one entry of those that are selected.
fn merge(all: &mut Vec<Value>, manager: &str, operation: &str, select: impl Fn(&Value) -> bool) {
    let selected = all.extract_if(.., |entry| entry["subresource"].is_null() && select(entry));
    let merged = selected.reduce(|mut merged, entry| {
        unite(&mut merged["fieldsV1"], &entry["fieldsV1"]);
        merged
    });
    if let Some(mut merged) = merged {
        (merged["manager"], merged["operation"]) = (manager.into(), operation.into());
        all.push(merged);
    }
}
