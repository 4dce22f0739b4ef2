//! Writes an instance's status and finalizer. Every write carries the resourceVersion that was
//! read, which keeps a replica that has lost its lease from undoing its successor's work.

use std::{sync::Arc, time::Duration};

use kube::api::{Patch, PatchParams};
use serde_json::{Map, Value, json};

use crate::{
    api::{FINALIZER, Instance, Status},
    cluster::Error,
    failure::{Abort, Failure},
    instances::InstanceStore,
    object::CONTROLLER,
    report::Conditions,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// For writes to our own kinds, under the field manager that Flux gives a status.
pub fn patch_options() -> PatchParams {
    PatchParams { field_manager: Some(format!("gotk-{CONTROLLER}")), ..PatchParams::default() }
}

pub struct Ledger<'a> {
    directory: &'a InstanceStore,
    /// As the server has it.
    pub stored: Arc<Instance>,
    /// What the next write will make of it.
    pub status: Status,
    /// The generation that the run works on.
    pub generation: i64,
    timeout: Duration,
}

impl<'a> Ledger<'a> {
    pub fn new(directory: &'a InstanceStore, stored: Arc<Instance>, timeout: Duration) -> Self {
        Self {
            directory,
            status: stored.status.clone(),
            generation: stored.generation(),
            stored,
            timeout: timeout.min(TIMEOUT),
        }
    }

    pub fn conditions(&mut self) -> Conditions<'_> {
        Conditions { list: &mut self.status.conditions, generation: self.generation }
    }

    /// Writes the fields that have changed, if any have.
    pub async fn flush(&mut self) -> Result<(), Abort> {
        if self.status == self.stored.status {
            return Ok(());
        }
        let (old, mut new) = (json!(self.stored.status), json!(self.status));
        new.as_object_mut()
            .into_iter()
            .for_each(|fields: &mut Map<_, _>| fields.retain(|name, field| old[name] != *field));
        self.write(true, |_| json!({"status": new})).await?;
        // The server may store it a little differently, and must not be corrected for ever.
        self.status.clone_from(&self.stored.status);
        Ok(())
    }

    pub async fn set_finalizer(&mut self, is_wanted: bool) -> Result<(), Abort> {
        if self.stored.has_finalizer() == is_wanted {
            return Ok(());
        }
        let patch = |instance: &Instance| {
            let others = instance
                .metadata
                .finalizers
                .iter()
                .flatten()
                .map(String::as_str)
                .filter(|name| *name != FINALIZER);
            json!({"metadata": {"finalizers": others.chain(is_wanted.then_some(FINALIZER)).collect::<Vec<_>>()}})
        };
        self.write(false, patch).await
    }

    async fn write(
        &mut self,
        to_status: bool,
        patch: impl Fn(&Instance) -> Value,
    ) -> Result<(), Abort> {
        let name = self.stored.name.clone();
        let api = self.directory.api(Some(&name.namespace));
        let options = patch_options();
        let (timeout, failed) = (self.timeout, |error: Error| {
            let failure = Failure::from(error);
            Abort::Failed(Failure {
                message: format!("cannot update CueInstance {name}: {}", failure.message),
                ..failure
            })
        });
        let attempts = async {
            loop {
                let mut patch = patch(&self.stored);
                patch["metadata"]["resourceVersion"] = json!(self.stored.metadata.resource_version);
                let patch = Patch::Merge(patch);
                let result = if to_status {
                    api.patch_status(&name.name, &options, &patch).await
                } else {
                    api.patch(&name.name, &options, &patch).await
                };
                match result.map_err(Error::from) {
                    Ok(stored) => {
                        self.stored = self.directory.refresh(stored);
                        return Ok(());
                    }
                    Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                    Err(error) => return Err(failed(error)),
                }
                // An edit of the spec or metadata is no reason to lose what the run has done.
                let is_ours = |live: &Arc<Instance>| {
                    live.metadata.uid == self.stored.metadata.uid
                        && live.status == self.stored.status
                        && live.version() != self.stored.version()
                };
                self.stored = self
                    .directory
                    .read(&name)
                    .await
                    .map_err(failed)?
                    .filter(is_ours)
                    .ok_or(Abort::StaleRead)?;
            }
        };
        tokio::time::timeout(timeout, attempts)
            .await
            .unwrap_or_else(|_| Err(failed(Error::Timeout(timeout))))
    }
}
