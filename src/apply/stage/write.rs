//! Writes what a stage needs, once all of it has passed its dry run. An object is in the stored
//! inventory before it is created.

use kube::api::Patch;
use serde_json::Value;
use tokio::time::Instant;

use super::{repair, settle};
use crate::{
    api::{EntryState, Reason},
    apply::{
        Action, Applier, ApplyEvent, Drift, LiveCache, Supervisor,
        changeset::DriftKind,
        decide::{
            drift::{Cause, SyncStatus},
            prune::has_not_built,
        },
        desired::{DesiredObject, Handling},
        inspect::Write,
        live_cache::LiveEntry,
        ssa::managers,
        supervisor::Tracker,
    },
    cluster::{Deletion, Error, ObjectApi, Version, next_look},
    failure::{Abort, Failure, Retry},
    object::{NamespacedName, ObjectDirective, managers::KUSTOMIZE_CONTROLLER},
    runtime::{any_of, at, concurrently},
    text::{Pretty, short_list},
};

pub struct Writes<'a> {
    /// The writes share their deadline with the dry runs.
    api: ObjectApi,
    all: Vec<(&'a DesiredObject, Write)>,
    /// The first write has had no dry run, so the others must wait for its success.
    is_first_untried: bool,
}

struct Written {
    entry: LiveEntry,
    /// The server makes no new version for an apply that changes nothing.
    has_new_version: bool,
    /// This warns of another applier that holds fields of ours too.
    shared: Option<String>,
}

impl<'a> Writes<'a> {
    pub(super) fn new(
        api: ObjectApi,
        writes: Vec<(&'a DesiredObject, Write)>,
        is_first_untried: bool,
    ) -> Self {
        Self { api, all: writes, is_first_untried }
    }

    /// Leaves out whatever would give an object a manifest that it has not had.
    pub(in crate::apply) fn only_corrections(mut self) -> Self {
        self.all
            .retain(|(_, write)| matches!(write.cause, Cause::Drift(_) | Cause::FieldOwnership));
        Self { is_first_untried: false, ..self }
    }

    /// Writes kind by kind, in Flux's order, and the objects of one rank concurrently.
    pub(in crate::apply) async fn perform(
        self,
        applier: &Applier<'_>,
        cache: &mut LiveCache,
        tracker: &mut Tracker<'_, impl Supervisor>,
    ) -> Result<(), Abort> {
        let Self { mut api, all: writes, is_first_untried } = self;
        list_as_pending(applier, &writes, tracker).await?;
        if writes.iter().any(|(_, write)| write.cause == Cause::Drift(DriftKind::Deleted)) {
            tracker.before_recreate().await?;
        }
        if !writes.is_empty() {
            tracker.before_write().await?;
        }
        let (untried, tried) = writes.split_at(is_first_untried.into());
        let ranks = tried.chunk_by(|(a, _), (b, _)| a.position.rank == b.position.rank);
        for rank in untried.chunks(1).chain(ranks) {
            for (object, write) in rank {
                let Some(metadata) = &write.replaces else { continue };
                cache.remove(&object.id);
                let deletion = api.delete(&write.kind, &object.id, metadata).await;
                if deletion.map_err(|error| error.about(&object.id, "delete"))? != Deletion::Gone {
                    wait_until_gone(applier, object, &metadata["uid"], tracker).await?;
                    tracker.before_work().await?;
                    api = applier.cluster.with_timeout();
                }
                tracker.record_change(&object.id, Action::Deleted);
            }
            write_rank(applier, &api, rank, cache, tracker).await?;
        }
        Ok(())
    }
}

async fn list_as_pending(
    applier: &Applier<'_>,
    writes: &[(&DesiredObject, Write)],
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Abort> {
    let inventory = &mut tracker.inventory;
    for (object, write) in writes {
        if write.replaces.is_some() || !inventory.claims(&object.id) {
            let entry = object.entry(Some(EntryState::Pending), None);
            inventory.set(&object.id, entry);
        }
        let pending = inventory.entries.get_mut(&object.id).filter(|entry| entry.is_pending());
        if let Some(entry) = pending.filter(|_| write.replaces.is_none()) {
            // An object that is found in place is not ours to delete in a rollback.
            entry.created = applier.owner.creating_release.filter(|_| write.cause == Cause::New);
        }
    }
    // An entry that was pending already may come from a claim that has not been saved yet.
    if writes.iter().any(|(object, _)| inventory.entries[&object.id].is_pending()) {
        tracker.save_pending().await?;
    }
    Ok(())
}

async fn write_rank(
    applier: &Applier<'_>,
    api: &ObjectApi,
    rank: &[(&DesiredObject, Write)],
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Abort> {
    let writes = rank.iter().map(|(object, write)| write_object(applier, api, object, write));
    let results = concurrently(applier.env.settings.concurrency, writes).await;
    let mut failures = Vec::new();
    let mut needs_inspection = false;
    for ((object, write), result) in rank.iter().zip(results) {
        match result {
            Ok(written) => {
                record(applier, object, write, &written, cache, tracker);
                // Each manifest is warned of once, and not again whenever its drift is corrected.
                if matches!(write.cause, Cause::New | Cause::Changed | Cause::Unread) {
                    for warning in api.take_warnings(&object.id) {
                        tracker.warn(Reason::ServerWarning, format!("{}: {warning}", object.id));
                    }
                    if let Some(warning) = written.shared {
                        tracker.warn(Reason::OwnershipConflict, warning);
                    }
                }
                settle(object, written.entry, cache, &mut tracker.inventory);
                cache.forget_healthy(&object.id);
            }
            Err(error) => {
                cache.remove(&object.id);
                // A full inspection may find a way, and gives the better message if it does not.
                if write.cause == Cause::Unread && error.may_concern_live_object() {
                    needs_inspection = true;
                } else if error.proves_absence() && write.uid.is_some() {
                    failures
                        .push(Failure { retry: Retry::AtOnce, ..error.about(&object.id, "apply") });
                } else {
                    failures.push(error.about(&object.id, "apply"));
                }
            }
        }
    }
    Failure::if_any(failures)?;
    if needs_inspection { Err(Abort::OutdatedRead) } else { Ok(()) }
}

async fn write_object(
    applier: &Applier<'_>,
    api: &ObjectApi,
    object: &DesiredObject,
    write: &Write,
) -> Result<Written, Error> {
    let mut watch = write.watch.clone();
    let mut ignored = write.ignored.clone();
    if let Some(patch) = &write.adoption {
        let patched = api.patch(&write.kind, &object.id, &Patch::Json(patch.clone())).await?;
        watch.saw(Some(&patched));
        if let Some(ignored) = &mut ignored {
            ignored.guard_with(&patched);
        }
    }
    if let Some(repair) = &write.repair {
        let repaired = Box::pin(repair::write(api, &write.kind, object, repair)).await?;
        watch.saw(Some(&repaired));
        if let Some(ignored) = &mut ignored {
            ignored.guard_with(&repaired);
        }
    }
    let mut body = ignored.unwrap_or_default().laid_over(object.body());
    // An apply that lands late must not bring back an object that has been pruned since.
    if let Some(uid) = &write.uid {
        body["metadata"]["uid"] = uid.as_ref().into();
    }
    let before = write.watch.version();
    let live = watch.write(api.apply(&write.kind, &object.id, &body)).await?;
    let status = match object.handling {
        Handling::IfNotPresent => SyncStatus::Skipped,
        _ => SyncStatus::Synced,
    };
    Ok(Written {
        entry: LiveEntry::new(object, watch, Some(&live), status),
        has_new_version: Version::of_object(&live) != before,
        shared: shared_fields(applier, object, &live),
    })
}

/// With `ssa: Merge`, the user means to share the object.
fn shared_fields(applier: &Applier<'_>, object: &DesiredObject, live: &Value) -> Option<String> {
    let sharers = managers::sharers(live, applier.cluster.field_managers());
    if sharers.is_empty() || ObjectDirective::Merge.is_set_on(live, applier.options.marks) {
        return None;
    }
    let names = sharers.into_iter().map(|manager| match NamespacedName::kustomization_of(live) {
        Some(name) if manager == KUSTOMIZE_CONTROLLER => format!("Kustomization {name}"),
        _ => format!("the field manager {manager}"),
    });
    Some(format!(
        "{} shares fields with {}, so those stay when they leave the source; stop that applier, \
         and name any but a Kustomization in --override-manager",
        object.id,
        short_list(names)
    ))
}

fn record(
    applier: &Applier<'_>,
    object: &DesiredObject,
    write: &Write,
    written: &Written,
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) {
    let id = &object.id;
    // A sibling that has not built this revision yet is most likely about to give the object up.
    if let Some(loser) = &write.taken_from
        && !has_not_built(loser, &applier.owner)
    {
        let message = format!(
            "{id} is also declared by CueInstance {}, with other content, and was taken over from it",
            loser.name
        );
        tracker.warn(Reason::OwnershipConflict, message);
    }
    match &write.cause {
        Cause::New => tracker.record_change(id, Action::Created),
        Cause::Changed => tracker.record_change(id, Action::Configured),
        Cause::Unread if written.has_new_version => tracker.record_change(id, Action::Configured),
        Cause::Unread | Cause::FieldOwnership => {}
        Cause::Drift(kind) => {
            let drift =
                Drift { id: id.clone(), kind: kind.clone(), editors: write.editors.clone() };
            if cache.count_correction(id, applier.options.retry_interval).has_just_begun() {
                tracker.warn(Reason::DriftDetected, slowing_down(&drift));
            }
            tracker.record(ApplyEvent::DriftCorrected(drift));
        }
    }
}

fn slowing_down(drift @ Drift { id, kind, .. }: &Drift) -> String {
    let blame = drift.blame().map(|blame| format!("\n{blame}")).unwrap_or_default();
    format!(
        "{id} keeps being changed back ({kind}), so its corrections slow down; \
         stop the other writer, or list the fields in spec.ignore{blame}"
    )
}

/// Waits until the object with this UID, which was deleted in order to be recreated, is gone.
async fn wait_until_gone(
    applier: &Applier<'_>,
    object: &DesiredObject,
    uid: &Value,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Abort> {
    let id = &object.id;
    let timeout = applier.cluster.timeout();
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline {
        let observed = applier.cluster.with_timeout().observe(id, &object.version).await;
        let (live, watch) = observed.map_err(|error| error.about(id, "read"))?;
        if live.is_none_or(|live| live["metadata"]["uid"] != *uid) {
            return Ok(());
        }
        let message = format!("Waiting for {id} to be deleted, to recreate it");
        tracker.wait(&message, any_of([next_look(watch.as_ref()), at(deadline)])).await?;
    }
    let message = format!(
        "{id} was deleted in order to be recreated, but its finalizers still hold it after {}",
        Pretty(timeout)
    );
    Err(Failure::new(Reason::ReconciliationFailed, Retry::Backoff, message).into())
}
