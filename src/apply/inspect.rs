//! Decides, by a read and a dry run, what one object needs.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Rollout, Supervisor,
    desired::{DesiredObject, Handling},
    live_cache::{Known, Rival, Standing},
    ssa::{diff, ignore, managers},
};
use crate::{
    api::{DriftPolicy, Entry, EntryState, Instance},
    cluster::{Error, ObjectWatch, ServedKind},
    failure::Failure,
    health::kstatus,
    object::{NamespacedName, ObjectDirective},
};

pub enum Step {
    /// Nothing is written.
    Settled(Known),
    Write(Box<Write>),
}

pub struct Write {
    pub resource: Arc<ServedKind>,
    pub probe: ObjectWatch,
    pub cause: Cause,
    /// Replaces the declared body when fields are ignored.
    pub body: Option<Value>,
    /// The patch that takes over kubectl's fields first.
    pub take_over: Option<json_patch::Patch>,
    /// The metadata of the live object, if it must be deleted first.
    pub replaces: Option<Value>,
    pub taken_from: Option<Arc<Instance>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Cause {
    New,
    Changed,
    /// The manifest has changed, and the live object was not read.
    Unread,
    /// It was deleted.
    Missing,
    Drift(Vec<String>),
    /// The content is right, but we no longer hold all its fields, so we would miss the next edit.
    Ownership,
}

impl Write {
    pub fn new(resource: Arc<ServedKind>, probe: ObjectWatch, cause: Cause) -> Self {
        Self {
            resource,
            probe,
            cause,
            body: None,
            take_over: None,
            replaces: None,
            taken_from: None,
        }
    }
}

pub fn known(
    object: &DesiredObject,
    mut probe: ObjectWatch,
    live: Option<&Value>,
    standing: Standing,
) -> Known {
    probe.saw(live);
    let is_healthy = live.is_some_and(|live| kstatus::assess(&object.id.kind, live).is_current());
    Known {
        hash: object.hash,
        probe,
        uid: live.map(uid).unwrap_or_default().into(),
        standing,
        is_healthy,
    }
}

fn uid(live: &Value) -> &str {
    live["metadata"]["uid"].as_str().unwrap_or_default()
}

impl<H: Supervisor> Rollout<'_, H> {
    /// Whether this very manifest was applied before, so that a difference is drift.
    pub(super) fn was_applied(&self, object: &DesiredObject) -> bool {
        let status = &self.instance.status;
        // A Secret's digest cannot be compared without the object, but an unchanged build tells.
        let is_same_build = status.observed_generation == Some(self.instance.generation())
            && status.last_applied_revision.as_deref() == self.revision;
        match self.memory.known.get(&object.id) {
            Some(known) => known.hash == object.hash,
            None if object.handling == Handling::Skip => true,
            None if object.id.kind.is_secret() => {
                is_same_build && self.entry(object).is_some_and(|entry| entry.state.is_none())
            }
            None => self.has_digest(object, ""),
        }
    }

    fn has_digest(&self, object: &DesiredObject, uid: &str) -> bool {
        self.entry(object).is_some_and(|entry| {
            entry.state != Some(EntryState::Pending) && entry.digest == Some(object.digest(uid))
        })
    }

    fn entry(&self, object: &DesiredObject) -> Option<&Entry> {
        self.inventory.entries.get(&object.id).filter(|entry| entry.is_claim())
    }

    fn only_reports(&self) -> bool {
        self.instance.spec.drift_policy == Some(DriftPolicy::Report)
    }

    pub(super) async fn check(
        &self,
        object: &DesiredObject,
        resource: Arc<ServedKind>,
    ) -> Result<Step, Failure> {
        let id = &object.id;
        let (live, probe) =
            self.api.get_and_watch(&resource, id).await.map_err(|error| error.about(id, "read"))?;
        let Some(live) = live else {
            let settled =
                |standing| Ok(Step::Settled(known(object, probe.clone(), None, standing)));
            return match self.was_applied(object) {
                true if object.expires => settled(Standing::Completed),
                true if self.only_reports() => settled(Standing::Drifted(vec!["deleted".into()])),
                again => {
                    self.api
                        .dry_run_apply(&resource, id, &object.value())
                        .await
                        .map_err(|error| error.about(id, "dry-run"))?;
                    Ok(Step::Write(
                        Write::new(
                            resource,
                            probe,
                            if again { Cause::Missing } else { Cause::New },
                        )
                        .into(),
                    ))
                }
            };
        };
        if ObjectDirective::Ignored.is_set_on(&live) || object.handling == Handling::IfNotPresent {
            return Ok(Step::Settled(known(object, probe, Some(&live), Standing::Skipped)));
        }
        match self.rival(object, &live).await? {
            Some(owner) => self.check_contested(object, resource, probe, &live, owner).await,
            None => self.check_live(object, resource, probe, live).await,
        }
    }

    /// The other instance that the object's labels name, if it still claims it.
    async fn rival(
        &self,
        object: &DesiredObject,
        live: &Value,
    ) -> Result<Option<Arc<Instance>>, Failure> {
        let Some(owner) =
            NamespacedName::owner_of(live).filter(|owner| *owner != self.instance.name)
        else {
            return Ok(None);
        };
        let claims = |other: &Arc<Instance>| {
            other.may_target(&self.target) && other.claim(&object.id).is_some()
        };
        if let Some(other) = self.directory.get(&owner).filter(claims) {
            return Ok(Some(other));
        }
        // The object's watch may be ahead of the directory's.
        match self.api.within_deadline(self.directory.read(&owner)).await {
            Err(error) if error.code() != Some(403) => Err(error.about(&object.id, "owner check")),
            other => Ok(other.unwrap_or_default().filter(claims)),
        }
    }

    async fn check_contested(
        &self,
        object: &DesiredObject,
        resource: Arc<ServedKind>,
        probe: ObjectWatch,
        live: &Value,
        owner: Arc<Instance>,
    ) -> Result<Step, Failure> {
        let digest = Some(object.digest(uid(live)));
        let rival = Box::new(Rival {
            name: owner.name.clone(),
            digest: owner.claim(&object.id).and_then(|claim| claim.digest.clone()),
        });
        let settled =
            |standing| Ok(Step::Settled(known(object, probe.clone(), Some(live), standing)));
        if rival.digest == digest {
            return settled(Standing::Shared(rival));
        }
        // Only a new declaration takes an object. The loser's digest is erased, so it stays the loser.
        let may_take = self.entry(object).is_none_or(|entry| {
            entry.state == Some(EntryState::Pending)
                || (entry.digest.is_some() && entry.digest != digest)
        });
        match self.dry_run(object, &resource, live).await {
            Ok((_, applied)) if diff::fields(live, &applied, &object.ignored).is_empty() => {
                settled(Standing::Shared(rival))
            }
            Ok((body, _)) if may_take => {
                let take_over = take_over(object, live, self.cluster.field_managers());
                Ok(Step::Write(
                    Write {
                        body,
                        take_over,
                        taken_from: Some(owner),
                        ..Write::new(resource, probe, Cause::Changed)
                    }
                    .into(),
                ))
            }
            Err(error) if may_take || !error.blames_fields() => {
                Err(error.about(&object.id, "dry-run"))
            }
            _ => settled(Standing::Lost(rival)),
        }
    }

    async fn check_live(
        &self,
        object: &DesiredObject,
        resource: Arc<ServedKind>,
        probe: ObjectWatch,
        mut live: Value,
    ) -> Result<Step, Failure> {
        let id = &object.id;
        let is_same = self.has_digest(object, uid(&live))
            || (id.kind.is_secret() && self.was_replaced(object, &live));
        let is_left = is_same && self.only_reports();
        let mut result = self.dry_run(object, &resource, &live).await;
        if let Some(patch) = result
            .as_ref()
            .err()
            .filter(|_| !is_left && !self.cluster.is_read_only())
            .and_then(|error| self.remedy(object, &live, error))
        {
            live = self
                .api
                .patch(&resource, id, &kube::api::Patch::Json(patch))
                .await
                .map_err(|error| error.about(id, "take-over"))?;
            result = self.dry_run(object, &resource, &live).await;
        }
        let settled =
            |standing| Ok(Step::Settled(known(object, probe.clone(), Some(&live), standing)));
        let (body, applied) = match result {
            Ok(passed) => passed,
            Err(error) if is_left && error.blames_fields() => {
                return settled(Standing::Drifted(vec!["immutable fields".into()]));
            }
            Err(error) => {
                self.check_replacement(object, &resource, &live, &error).await?;
                return Ok(Step::Write(
                    Write {
                        replaces: Some(live["metadata"].take()),
                        ..Write::new(resource, probe, Cause::New)
                    }
                    .into(),
                ));
            }
        };
        let take_over = take_over(object, &live, self.cluster.field_managers());
        let mut fields = diff::fields(&live, &applied, &object.ignored);
        fields.extend(
            take_over
                .iter()
                .flat_map(|_| managers::undeclared(&applied, self.cluster.field_managers()))
                .filter(|field| !ignore::covers(&object.ignored, field)),
        );
        let owner = NamespacedName::owner_of(&live);
        if owner.is_none() {
            fields.push("owner labels".into());
        }
        let is_held =
            take_over.is_none() && managers::our_fields(&live) == managers::our_fields(&applied);
        let cause = match (fields.is_empty(), is_same) {
            (true, _) if is_held && owner.as_ref() == Some(&self.instance.name) => {
                return settled(Standing::Ours);
            }
            (true, _) => Cause::Ownership,
            // What another instance has left behind is not drift, whatever our digest says.
            (false, true) if owner.is_none_or(|owner| owner == self.instance.name) && is_left => {
                return settled(Standing::Drifted(fields));
            }
            (false, true) => Cause::Drift(fields),
            (false, false) => Cause::Changed,
        };
        Ok(Step::Write(Write { body, take_over, ..Write::new(resource, probe, cause) }.into()))
    }

    /// A Secret that someone else has made anew has another UID, and so another digest.
    fn was_replaced(&self, object: &DesiredObject, live: &Value) -> bool {
        managers::our_fields(live).is_null() && self.was_applied(object)
    }

    /// A patch of `managedFields` alone that may let a refused dry run pass.
    fn remedy(
        &self,
        object: &DesiredObject,
        live: &Value,
        error: &Error,
    ) -> Option<json_patch::Patch> {
        if error.refusal() == crate::cluster::Refusal::OutdatedManagedFields {
            return managers::migrate(live);
        }
        // A field that kubectl added may exclude one that we declare.
        take_over(object, live, self.cluster.field_managers())
            .filter(|_| error.blames_fields() && self.entry(object).is_some())
    }

    /// Returns the body, if it is not the declared one, and what the object would become.
    async fn dry_run(
        &self,
        object: &DesiredObject,
        resource: &ServedKind,
        live: &Value,
    ) -> Result<(Option<Value>, Value), Error> {
        let apply = async |body: &Value| self.api.dry_run_apply(resource, &object.id, body).await;
        if object.ignored.is_empty() {
            return Ok((None, apply(&object.value()).await?));
        }
        let mut body = object.value();
        let declared = body.clone();
        let differing: Vec<_> = object
            .ignored
            .iter()
            .filter_map(|path| Some((path, old(ignore::counterpart(&declared, live, path))?)))
            .filter(|(path, now)| declared.pointer(path) != *now)
            .collect();
        // Leaving a field out is best, but resets it unless another manager holds it too.
        for (path, _) in &differing {
            ignore::put(&mut body, path, None);
        }
        let without = apply(&body.clone()).await;
        // Taking over from kubectl makes us the only holder of its fields.
        let is_safe = |path: &str, now| {
            take_over(object, live, self.cluster.field_managers()).is_none()
                && without.as_ref().is_ok_and(|applied| {
                    old(ignore::counterpart(&declared, applied, path)) == Some(now)
                })
        };
        let reset: Vec<_> =
            differing.into_iter().filter(|(path, now)| !is_safe(path, *now)).collect();
        if reset.is_empty() {
            return Ok((Some(body.clone()), without?));
        }
        for (path, now) in reset {
            ignore::put(&mut body, path, now);
        }
        let applied = apply(&body.clone()).await?;
        // Values that were copied from the live object must still be its values when they are written.
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        Ok((Some(body.clone()), applied))
    }
}

fn take_over(
    object: &DesiredObject,
    live: &Value,
    managers: &crate::object::FieldManagers,
) -> Option<json_patch::Patch> {
    managers::take_over(live, managers).filter(|_| {
        !ObjectDirective::Merge.is_set_on(live)
            && !ObjectDirective::Merge.is_set_on(&object.value())
    })
}

fn old(found: ignore::Counterpart<'_>) -> Option<Option<&Value>> {
    match found {
        ignore::Counterpart::Present(value) => Some(Some(value)),
        ignore::Counterpart::Absent => Some(None),
        ignore::Counterpart::InNewItem => None,
    }
}
