//! Recreates an object whose immutable field changes, once that is proved to be safe.

use futures::FutureExt;
use serde_json::Value;
use tokio::time::Instant;

use super::{Rollout, Supervisor, desired::DesiredObject};
use crate::{
    api::Reason,
    cluster::{Error, ServedKind, next_look},
    failure::{Abort, Failure, Retry},
    object::{NamespacedName, ObjectDirective},
    runtime::any_of,
    text::Pretty,
};

impl<H: Supervisor> Rollout<'_, H> {
    /// Passes if the refused object may be deleted and made anew. Otherwise gives the refusal.
    pub(super) async fn check_replacement(
        &self,
        object: &DesiredObject,
        resource: &ServedKind,
        live: &Value,
        refusal: &Error,
    ) -> Result<(), Failure> {
        let id = &object.id;
        let refuse = |why: &str| {
            let mut failure = refusal.about(id, "dry-run");
            failure.message += why;
            Err(failure)
        };
        let has_own_key = ObjectDirective::Force.is_set_on(live)
            || ObjectDirective::Force.is_set_on(&object.value());
        if !refusal.blames_fields() || !(has_own_key || self.instance.spec.force) {
            return refuse("");
        }
        // Admission and validation come before the check for an existing object.
        match self.api.dry_run_create(resource, id, &object.value()).await {
            Err(error) if error.is_already_exists() => {}
            Err(error) if error.has_same_causes(refusal) => return refuse(""),
            Err(error) => {
                return Err(error.about(id, "is not recreated, since a dry run of its replacement"));
            }
            Ok(_) => return Err(Failure { retry: Retry::Backoff, ..refusal.about(id, "dry-run") }),
        }
        if !has_own_key
            && (id.kind.is_namespace()
                || id.kind.is_crd()
                || id.kind.pair() == ("", "PersistentVolumeClaim"))
        {
            return refuse(
                "; recreating it would lose data, so that needs the annotation cue.contrib.flux.io/force: enabled",
            );
        }
        let is_ours = NamespacedName::owner_of(live).as_ref() == Some(&self.instance.name)
            && self.inventory.claims(id);
        if !is_ours || self.neighbours().iter().any(|other| other.claim(id).is_some()) {
            return refuse(
                "; it is not recreated, since it does not belong to this instance alone",
            );
        }
        Ok(())
    }

    /// Deletes the object whose metadata is given, and waits until it is gone.
    pub(super) async fn make_room(
        &mut self,
        object: &DesiredObject,
        resource: &ServedKind,
        metadata: &Value,
    ) -> Result<(), Abort> {
        let (id, timeout) = (&object.id, self.cluster.timeout());
        if self
            .api
            .delete(resource, id, metadata)
            .await
            .map_err(|error| error.about(id, "delete"))?
            == crate::cluster::Deletion::Gone
        {
            return Ok(());
        }
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline {
            self.api = self.cluster.with_timeout();
            let (live, probe) = self
                .api
                .observe(id, &object.version)
                .await
                .map_err(|error| error.about(id, "read"))?;
            if live.is_none_or(|live| live["metadata"]["uid"] != metadata["uid"]) {
                self.host.work().await?;
                self.api = self.cluster.with_timeout();
                return Ok(());
            }
            let until =
                any_of([next_look(probe.as_ref()), tokio::time::sleep_until(deadline).boxed()]);
            self.host
                .wait(
                    self.inventory,
                    &format!("Waiting for {id} to be deleted, to recreate it"),
                    until.boxed(),
                )
                .await?;
        }
        let message = format!(
            "{id} was deleted in order to be recreated, but its finalizers still hold it after {}",
            Pretty(timeout)
        );
        Err(Failure::new(Reason::ReconciliationFailed, Retry::Backoff, message).into())
    }
}
