//! Applies one stage. All of it is dry-run first, so that a refused manifest stops the stage before
//! any of it is written.

mod repair;
mod write;

use std::{sync::Arc, time::Duration};

use backon::Retryable;
use kube::api::Patch;

use self::write::Writes;
use super::{
    Applier, LiveCache, Supervisor, Validated,
    decide::{
        self,
        drift::{Cause, SyncStatus},
    },
    desired::{DesiredObject, Handling},
    inspect::{Inspected, Inspector, Step, Write},
    live_cache::LiveEntry,
    supervisor::Tracker,
};
use crate::{
    api::{DriftPolicy, Inventory, Reason},
    cluster::{Error, ObjectApi, ServedKind},
    failure::{Abort, Failure, Retry},
    runtime::concurrently,
};

/// Discovery follows a new CRD by some milliseconds and has no watch, so it is asked again after
/// each of these pauses.
const DISCOVERY_PAUSES_MS: [u64; 5] = [10, 40, 150, 400, 1400];

pub(super) struct Checked<'a> {
    /// The error holds every refusal of a new manifest.
    pub writes: Result<Writes<'a>, Failure>,
    /// The server refused these, though their manifests have passed before. So the fault is with
    /// the live object alone, and need not stop the others.
    pub uncorrectable: Vec<Failure>,
    /// The server refused these instances. One bad row of a lookup must not keep the others from
    /// being written, so they end the apply only after the stage.
    pub refused_instances: Vec<Failure>,
}

/// Finds out what the stage's objects need, and lists those that need nothing.
pub(super) async fn check<'a>(
    applier: &Applier<'_>,
    validated: Validated<'_>,
    objects: &'a [DesiredObject],
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<Checked<'a>, Abort> {
    let policy = applier.options.drift_policy;
    let due = settle_cached(validated, objects, policy, cache, &mut tracker.inventory);
    if !due.is_empty() {
        tracker.before_work().await?;
    }
    let api = applier.cluster.with_timeout();
    let inspector = Inspector::new(applier, &api, &tracker.inventory, cache);
    let mut checks = Vec::new();
    for same in due.chunk_by(|a, b| a.has_type_of(b)) {
        let kind = served_kind(&api, same[0]).await?;
        checks.extend(same.iter().map(|object| (*object, Arc::clone(&kind))));
    }
    let checks = checks.into_iter().map(|(object, kind)| {
        check_object(&inspector, &api, object, kind, cache.get(&object.id), due.len())
    });
    let steps = concurrently(applier.env.settings.concurrency, checks).await;

    let mut writes = Vec::new();
    let mut refused = Vec::new();
    let mut uncorrectable = Vec::new();
    let mut refused_instances = Vec::new();
    for (object, step) in due.into_iter().zip(steps) {
        match step {
            Ok(Step::Keep(entry)) => settle(object, entry, cache, &mut tracker.inventory),
            Ok(Step::Write(write)) => writes.push((object, *write)),
            Err(failure) if applier.was_applied(object, &tracker.inventory, cache) => {
                let retry = if failure.retry.may_pass() { failure.retry } else { Retry::Backoff };
                uncorrectable.push(Failure { retry, ..failure });
            }
            Err(failure) if applier.options.has_lookups && object.id.kind.is_instance() => {
                refused_instances.push(failure);
            }
            Err(failure) => refused.push(failure),
        }
    }
    let writes = Failure::if_any(refused).map(|()| Writes::new(api, writes));
    Ok(Checked { writes, uncorrectable, refused_instances })
}

/// Lists the objects that need no request, and returns the others.
fn settle_cached<'a>(
    validated: Validated<'_>,
    objects: &'a [DesiredObject],
    policy: DriftPolicy,
    cache: &mut LiveCache,
    inventory: &mut Inventory,
) -> Vec<&'a DesiredObject> {
    let terminating = cache.terminating(validated.desired);
    let mut due = Vec::new();
    for object in objects {
        // Nothing can be created in a Namespace or of a CRD that is being deleted.
        if validated.is_dropped(object) || terminating.iter().any(|(outer, _)| outer.holds(object))
        {
            cache.remove(&object.id);
        } else if object.handling == Handling::Skip {
            cache.remove(&object.id);
            decide::inventory::set_entry(inventory, object, &SyncStatus::Skipped, None);
        } else if let Some(cached) =
            cache.get(&object.id).filter(|old| old.stands_for(object, policy))
        {
            set_entry(object, cached, inventory);
        } else {
            due.push(object);
        }
    }
    due
}

async fn served_kind(api: &ObjectApi, object: &DesiredObject) -> Result<Arc<ServedKind>, Failure> {
    let failure = |problem: &dyn std::fmt::Display| {
        let message = format!("{}: {problem}", object.id);
        Failure::new(Reason::ReconciliationFailed, Retry::Backoff, message)
    };
    let resolve = || api.resolve(&object.id.kind, &object.version);
    let pauses = DISCOVERY_PAUSES_MS.map(Duration::from_millis).into_iter();
    let kind = resolve.retry(pauses).when(Error::is_not_served).await;
    let kind = kind.map_err(|error| failure(&error))?;
    if !kind.has_scope_of(&object.id) {
        let problem =
            "its kind has only now come to be served, with another scope than was assumed";
        return Err(Failure { quiet: true, ..failure(&problem) });
    }
    Ok(kind)
}

/// An object that is ours and has not drifted needs no read. If it is the only one of its stage
/// that is due, it needs no dry run either, since a refused write changes just as little.
async fn check_object(
    inspector: &Inspector<'_>,
    api: &ObjectApi,
    object: &DesiredObject,
    kind: Arc<ServedKind>,
    cached: Option<&LiveEntry>,
    due_in_stage: usize,
) -> Result<Step, Failure> {
    let id = &object.id;
    if let Some(cached) = cached
        && cached.status == SyncStatus::Synced
        && !cached.has_kustomization
        && !cached.watch.may_have_drifted()
        && object.handling == Handling::Apply
        && object.ignored.is_empty()
        && inspector.claims(id)
    {
        let refusal = match due_in_stage {
            1 => None,
            _ => api.dry_run_apply(&kind, id, &object.body()).await.err(),
        };
        match refusal {
            None => {
                let write = Write::new(kind, cached.watch.clone(), Cause::Unread);
                return Ok(Write { uid: cached.uid.clone(), ..write }.into());
            }
            Some(error) if error.may_concern_live_object() => {}
            Some(error) => return Err(error.about(id, "dry-run")),
        }
    }
    // Most objects never get here, and must not pay for the size of this future.
    Box::pin(inspect_and_migrate(inspector, api, object, kind)).await
}

/// A migration is the one write that comes before the stage has passed. It changes no content.
async fn inspect_and_migrate(
    inspector: &Inspector<'_>,
    api: &ObjectApi,
    object: &DesiredObject,
    kind: Arc<ServedKind>,
) -> Result<Step, Failure> {
    let id = &object.id;
    let inspection = match inspector.inspect(object, Arc::clone(&kind)).await {
        Ok(Inspected::Done(inspection)) => inspection,
        Ok(Inspected::NeedsMigration(migration)) => {
            let migrated = api.patch(&kind, id, &Patch::Json(migration.patch.clone())).await;
            let migrated = migrated.map_err(|error| error.about(id, "take-over"))?;
            inspector.after_migration(object, *migration, migrated).await?
        }
        Err(error) => return Err(error.about(id)),
    };
    Ok(inspection.step)
}

/// Notes how an object stands, in the cache and in the inventory.
pub(super) fn settle(
    object: &DesiredObject,
    entry: LiveEntry,
    cache: &mut LiveCache,
    inventory: &mut Inventory,
) {
    set_entry(object, &entry, inventory);
    cache.insert(&object.id, entry);
}

fn set_entry(object: &DesiredObject, cached: &LiveEntry, inventory: &mut Inventory) {
    decide::inventory::set_entry(inventory, object, &cached.status, cached.uid.as_deref());
}
