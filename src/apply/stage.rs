//! Applies one stage: dry-runs all of it, lists what is new, and then writes what differs.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Action, Change, News, Rollout, Supervisor,
    desired::{DesiredObject, Handling},
    inspect::{Cause, Step, Write, known},
    live_cache::{Known, Standing},
};
use crate::{
    api::{Entry, EntryState, Reason},
    cluster::{Error, ServedKind},
    failure::{Abort, Failure, Retry},
    runtime::concurrently,
    text::list,
};

impl<H: Supervisor> Rollout<'_, H> {
    pub(super) async fn apply_stage(&mut self, stage: &[DesiredObject]) -> Result<(), Abort> {
        let mut due = Vec::new();
        for object in stage {
            match object.handling {
                Handling::Skip => self.list(object, Some(EntryState::Skipped), None),
                Handling::Drop => drop(self.memory.known.remove(&object.id)),
                _ => match self
                    .memory
                    .known
                    .get(&object.id)
                    .filter(|known| known.hash == object.hash)
                {
                    Some(known) => self.settle(object, known.clone()),
                    None => due.push(object),
                },
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        self.host.work().await?;
        self.api = self.cluster.with_timeout();
        let writes = self.check_all(&due).await?;
        let mut has_new = false;
        for (object, _) in writes
            .iter()
            .filter(|(object, write)| {
                write.replaces.is_some() || !self.inventory.claims(&object.id)
            })
            .collect::<Vec<_>>()
        {
            self.list(object, Some(EntryState::Pending), None);
            has_new = true;
        }
        // Even what is listed already may be so only in memory, by a claim that was just made.
        if has_new
            || writes.iter().any(|(object, _)| {
                self.inventory.entries[&object.id].state == Some(EntryState::Pending)
            })
        {
            self.host.store(self.inventory).await?;
            self.host.may_create()?;
        }
        let mut writes = writes.into_iter().peekable();
        while let Some(rank) = writes.peek().map(|(object, _)| object.position.rank) {
            self.write_all(
                std::iter::from_fn(|| writes.next_if(|(object, _)| object.position.rank == rank))
                    .collect(),
            )
            .await?;
        }
        Ok(())
    }

    /// Fails with every refusal of a new manifest, and then nothing of the stage is written.
    async fn check_all<'p>(
        &mut self,
        due: &[&'p DesiredObject],
    ) -> Result<Vec<(&'p DesiredObject, Box<Write>)>, Failure> {
        let (mut checks, mut failures) = (Vec::new(), Vec::new());
        for same in due.chunk_by(|a, b| (&a.id.kind, &a.version) == (&b.id.kind, &b.version)) {
            let resource = self.resource(same[0]).await?;
            checks.extend(same.iter().map(|object| (*object, Arc::clone(&resource))));
        }
        let checks: Vec<_> = checks
            .into_iter()
            .map(|(object, resource)| self.check_quickly(object, resource, due.len() == 1))
            .collect();
        let mut writes = Vec::new();
        for (object, step) in due.iter().zip(concurrently(self.settings.concurrency, checks).await)
        {
            match step {
                Ok(Step::Settled(known)) => self.settle(object, known),
                Ok(Step::Write(write)) => writes.push((*object, write)),
                // Its manifest has passed before, so the fault is with the live object alone.
                Err(failure) if self.was_applied(object) => {
                    self.findings.uncorrected.push(Failure { retry: Retry::Backoff, ..failure });
                }
                Err(failure) => failures.push(failure),
            }
        }
        Failure::all(failures).map_or(Ok(writes), Err)
    }

    async fn resource(&self, object: &DesiredObject) -> Result<Arc<ServedKind>, Failure> {
        let mut result = self.api.resolve(&object.id.kind, &object.version).await;
        // Discovery follows a new CRD by some milliseconds, and has no watch.
        for pause in [10, 40, 150, 400, 1400].map(Duration::from_millis) {
            if matches!(result, Err(Error::NotServed { .. })) {
                tokio::time::sleep(pause).await;
                result = self.api.resolve(&object.id.kind, &object.version).await;
            }
        }
        let failure = |problem| {
            Failure::new(
                Reason::ReconciliationFailed,
                Retry::Backoff,
                format!("{}: {problem}", object.id),
            )
        };
        let resource = result.map_err(|error| failure(error.to_string()))?;
        if resource.is_namespaced == object.id.namespace.is_empty() {
            let problem =
                "its kind has only now come to be served, with another scope than was assumed";
            return Err(Failure { quiet: true, ..failure(problem.to_owned()) });
        }
        Ok(resource)
    }

    /// An object that the watch vouches for needs no read. Alone in its stage it needs no dry run
    /// either, since a refused write changes as little.
    async fn check_quickly(
        &self,
        object: &DesiredObject,
        resource: Arc<ServedKind>,
        is_alone: bool,
    ) -> Result<Step, Failure> {
        let is_plain = object.handling == Handling::Apply
            && object.ignored.is_empty()
            && self.inventory.claims(&object.id);
        let vouched = self.memory.known.get(&object.id).filter(|known| {
            is_plain && known.standing == Standing::Ours && !known.probe.may_have_drifted()
        });
        if let Some(known) = vouched {
            let result = if is_alone {
                Ok(Value::Null)
            } else {
                self.api.dry_run_apply(&resource, &object.id, &object.value()).await
            };
            match result {
                Ok(_) => {
                    return Ok(Step::Write(
                        Write::new(resource, known.probe.clone(), Cause::Unread).into(),
                    ));
                }
                Err(error) if !matches!(error.code(), Some(422 | 500)) => {
                    return Err(error.about(&object.id, "dry-run"));
                }
                Err(_) => {}
            }
        }
        self.check(object, resource).await
    }

    async fn write_all(&mut self, writes: Vec<(&DesiredObject, Box<Write>)>) -> Result<(), Abort> {
        for (object, write) in &writes {
            if let Some(metadata) = &write.replaces {
                self.memory.known.remove(&object.id);
                self.make_room(object, &write.resource, metadata).await?;
                self.host
                    .tell(News::Changed(Change { id: object.id.clone(), action: Action::Deleted }));
            }
        }
        let results: Vec<_> =
            writes.iter().map(|(object, write)| self.write(object, write)).collect();
        let results = concurrently(self.settings.concurrency, results).await;
        let (mut failures, mut is_outdated) = (Vec::new(), false);
        for ((object, write), result) in writes.into_iter().zip(results) {
            match result {
                Ok((known, changed)) => {
                    self.settle(object, known);
                    self.announce(object, *write, changed);
                }
                Err(error) => {
                    self.memory.known.remove(&object.id);
                    // The full check may know a way, and gives the better message if not.
                    if write.cause == Cause::Unread && matches!(error.code(), Some(422 | 500)) {
                        is_outdated = true;
                    } else {
                        failures.push(error.about(&object.id, "apply"));
                    }
                }
            }
        }
        match Failure::all(failures) {
            Some(failure) => Err(failure.into()),
            None if is_outdated => Err(Abort::StaleRead),
            None => Ok(()),
        }
    }

    /// Also tells whether the object changed.
    async fn write(&self, object: &DesiredObject, write: &Write) -> Result<(Known, bool), Error> {
        let (before, mut body) = (write.probe.version(), write.body.clone());
        if let Some(patch) = &write.take_over {
            let patched = self
                .api
                .patch(&write.resource, &object.id, &kube::api::Patch::Json(patch.clone()))
                .await?;
            if let Some(value) = &mut body {
                value["metadata"]["resourceVersion"] =
                    patched["metadata"]["resourceVersion"].clone();
            }
        }
        let live = self
            .api
            .apply(&write.resource, &object.id, &body.unwrap_or_else(|| object.value()))
            .await?;
        let standing = if object.handling == Handling::IfNotPresent {
            Standing::Skipped
        } else {
            Standing::Ours
        };
        Ok((
            known(object, write.probe.clone(), Some(&live), standing),
            crate::object::resource_version(&live) != before,
        ))
    }

    fn announce(&mut self, object: &DesiredObject, write: Write, changed: bool) {
        let id = &object.id;
        self.memory.healthy.remove(id);
        if let Some(loser) = write.taken_from.filter(|loser| !self.is_behind(loser)) {
            let message = format!(
                "{id} is also declared by CueInstance {}, with other content, and was taken over from it",
                loser.name
            );
            self.host.tell(News::Warning(Reason::OwnershipConflict, message));
        }
        let action = match write.cause {
            Cause::New => Action::Created,
            Cause::Changed => Action::Configured,
            Cause::Unread if changed => Action::Configured,
            Cause::Unread | Cause::Ownership => return,
            Cause::Missing => return self.announce_correction(object, "deleted"),
            Cause::Drift(fields) => return self.announce_correction(object, &list(fields)),
        };
        self.findings.changed = true;
        self.host.tell(News::Changed(Change { id: id.clone(), action }));
    }

    fn announce_correction(&mut self, object: &DesiredObject, what: &str) {
        let id = &object.id;
        self.host.tell(News::Corrected(format!("{id}: {what}")));
        if self.memory.corrected(id, self.instance.spec.timing().unwrap_or_default().retry_interval)
        {
            let message = format!(
                "{id} keeps being changed back ({what}), so its corrections slow down; stop the other writer, or list the fields in spec.ignore"
            );
            self.host.tell(News::Warning(Reason::DriftDetected, message));
        }
    }

    fn settle(&mut self, object: &DesiredObject, known: Known) {
        let digest = Some(object.digest(&known.uid));
        match known.standing {
            Standing::Ours | Standing::Shared(_) => self.list(object, None, digest),
            Standing::Completed => self.list(object, Some(EntryState::Completed), digest),
            Standing::Lost(_) => self.list(object, None, None),
            // What we once created stays claimed, though it is never written again.
            Standing::Skipped
                if object.handling == Handling::IfNotPresent
                    && self.inventory.claims(&object.id) =>
            {
                self.list(object, None, digest);
            }
            Standing::Skipped => self.list(object, Some(EntryState::Skipped), None),
            Standing::Drifted(_) => {}
        }
        self.memory.known.insert(object.id.clone(), known);
    }

    fn list(&mut self, object: &DesiredObject, state: Option<EntryState>, digest: Option<String>) {
        self.inventory.entries.insert(
            object.id.clone(),
            Entry { version: object.version.clone(), digest, state, wave: object.wave },
        );
    }
}
