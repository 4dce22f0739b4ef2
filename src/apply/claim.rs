//! Claims, as soon as a build is known, the objects that move here from another instance.

use serde_json::json;

use super::{
    DesiredState, Rollout, Supervisor,
    desired::{DesiredObject, Handling},
};
use crate::{
    api::{Entry, EntryState},
    cluster::Error,
    failure::Abort,
    runtime::concurrently,
};

impl<H: Supervisor> Rollout<'_, H> {
    /// Changes only the inventory. The caller stores it, together with the built revision.
    pub async fn claim(&mut self, plan: &DesiredState) -> Result<(), Abort> {
        let unclaimed = |object: &&DesiredObject| {
            object.handling != Handling::Skip
                && self.inventory.entries.get(&object.id).is_none_or(Entry::is_stale)
        };
        let mut wanted: Vec<_> = plan.objects.iter().filter(unclaimed).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let neighbours = self.neighbours();
        wanted.retain(|object| {
            self.inventory.entries.contains_key(&object.id)
                || neighbours.iter().any(|other| other.entry(&object.id).is_some())
        });
        self.api = self.cluster.with_timeout();
        let checks: Vec<_> = wanted.iter().map(|object| self.may_write(object)).collect();
        for (object, allowed) in
            wanted.iter().zip(concurrently(self.settings.concurrency, checks).await)
        {
            if allowed.map_err(|error| error.about(&object.id, "claim"))? {
                let entry = Entry {
                    version: object.version.clone(),
                    digest: None,
                    state: Some(EntryState::Pending),
                    wave: object.wave,
                };
                self.inventory.entries.insert(object.id.clone(), entry);
            }
        }
        Ok(())
    }

    /// An empty patch shows the right to write, even if the manifest needs what is not there yet.
    async fn may_write(&self, object: &DesiredObject) -> Result<bool, Error> {
        let Some(resource) = self.api.find(&object.id.kind, &object.version).await? else {
            return Ok(false);
        };
        match self
            .api
            .dry_run_patch(&resource, &object.id, &kube::api::Patch::Merge(json!({})))
            .await
        {
            // Only someone who may patch it learns that it is missing, or invalid.
            Err(error) if matches!(error.code(), Some(400 | 404 | 422)) => Ok(true),
            Err(error) if error.code() == Some(403) => Ok(false),
            other => other.map(|_| true),
        }
    }
}
