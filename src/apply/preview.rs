//! What a rollout would do, decided as it would decide, with nothing written.

use serde_json::Value;

use super::{
    DesiredState, Rollout, Supervisor,
    desired::DesiredObject,
    inspect::{Cause, Step},
    live_cache::Standing,
    prune::opts_out,
    ssa::managers,
};
use crate::{
    failure::{Abort, Failure},
    object::{NamespacedName, ObjectId},
    runtime::concurrently,
    text::list,
};

pub struct Difference {
    pub id: ObjectId,
    /// Such as "created".
    pub action: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl<H: Supervisor> Rollout<'_, H> {
    pub async fn preview(&mut self, plan: &DesiredState) -> Result<Vec<Difference>, Abort> {
        self.cluster = self.cluster.read_only();
        self.check_kinds(plan).await?;
        let (reached, held) = plan.reached();
        let applied = reached.iter().filter(|object| object.is_applied());
        let mut results = concurrently(
            self.settings.concurrency,
            applied.map(|object| self.preview_apply(plan, object)).collect::<Vec<_>>(),
        )
        .await;
        if self.instance.spec.prune && held.is_empty() {
            let mut stale = self.stale(plan);
            self.spare_renamed(plan, &mut stale).await?;
            results.extend(
                concurrently(
                    self.settings.concurrency,
                    stale.iter().map(|id| self.preview_prune(id)).collect::<Vec<_>>(),
                )
                .await,
            );
        }
        let failures = results.iter().filter_map(|result| result.as_ref().err().cloned()).collect();
        Failure::all(failures)
            .map_or(Ok(results.into_iter().flatten().flatten().collect()), |failure| {
                Err(failure.into())
            })
    }

    async fn preview_apply(
        &self,
        plan: &DesiredState,
        object: &DesiredObject,
    ) -> Result<Option<Difference>, Failure> {
        let id = &object.id;
        let difference = |action: &str, before, after| {
            Ok(Some(Difference {
                id: id.clone(),
                action: action.to_owned(),
                before,
                after: Some(after),
            }))
        };
        let before =
            self.api.look_up(id, &object.version).await.map_err(|error| error.about(id, "read"))?;
        let step = match self.api.resolve(&id.kind, &object.version).await {
            Ok(resource) => self.check(object, resource).await,
            Err(error) => Err(error.about(id, "dry-run")),
        };
        let write = match step {
            Ok(Step::Write(write)) if write.cause != Cause::Ownership => write,
            Ok(Step::Settled(known)) => {
                let Standing::Lost(rival) = known.standing else { return Ok(None) };
                return Err(Failure::new(
                    crate::api::Reason::OwnershipConflict,
                    crate::failure::Retry::Backoff,
                    format!(
                        "{id} was taken over by CueInstance {}, which declares other content",
                        rival.name
                    ),
                ));
            }
            Ok(Step::Write(_)) => return Ok(None),
            // Its dry run needs a Namespace, CRD, ServiceAccount or Role that this build has yet to make.
            Err(failure)
                if before.is_none() && self.awaits_earlier(plan, object, &failure.message) =>
            {
                return difference("created", None, object.value());
            }
            Err(failure) => return Err(failure),
        };
        if write.replaces.is_some() {
            return difference("recreated", before, object.value());
        }
        let body = &write.body.clone().unwrap_or_else(|| object.value());
        let after = self
            .api
            .dry_run_apply(&write.resource, id, body)
            .await
            .map_err(|error| error.about(id, "dry-run"))?;
        let removed = write
            .take_over
            .as_ref()
            .map(|_| managers::undeclared(&after, self.cluster.field_managers()))
            .filter(|fields| !fields.is_empty());
        match removed {
            _ if before.is_none() => difference("created", None, object.value()),
            Some(fields) => difference(
                &format!("configured, and loses what kubectl added: {}", list(fields)),
                before,
                after,
            ),
            None => difference("configured", before, after),
        }
    }

    fn awaits_earlier(&self, plan: &DesiredState, object: &DesiredObject, refusal: &str) -> bool {
        let mut earlier = plan.objects.iter().take_while(|other| {
            (other.wave, other.position.stage) < (object.wave, object.position.stage)
        });
        earlier.any(|other| {
            let is_named = refusal.contains(&format!("{:?} not found", other.id.name));
            let may_define =
                other.defines.as_deref() == Some(&object.id.kind) || other.wave < object.wave;
            (is_named && !self.inventory.claims(&other.id))
                || (may_define && refusal.contains("does not serve"))
        })
    }

    async fn preview_prune(&self, id: &ObjectId) -> Result<Option<Difference>, Failure> {
        let live = self
            .api
            .look_up(id, &self.inventory.entries[id].version)
            .await
            .map_err(|error| error.about(id, "read"))?;
        let goes = |live: &Value| {
            NamespacedName::owner_of(live).as_ref() == Some(&self.instance.name)
                && !opts_out(live)
                && self.neighbours().iter().all(|other| other.claim(id).is_none())
        };
        Ok(live.filter(goes).map(|live| Difference {
            id: id.clone(),
            action: "deleted".into(),
            before: Some(live),
            after: None,
        }))
    }
}
