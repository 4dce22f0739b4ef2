//! Inspects an object that another instance holds, and that is then shared, taken over or lost.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Existing, Inspection, Inspector,
    ignored::{self, DryRun},
    repair::{self, Outcome},
};
use crate::{
    apply::{
        changeset::DriftKind,
        decide::{
            self,
            drift::{Cause, SyncStatus},
            ownership::{DryRunEffect, OtherOwner, Ownership},
        },
        desired::DesiredObject,
        ssa::diff,
    },
    cluster::Error,
    failure::Failure,
    instances::Instance,
    object::{NamespacedName, ObjectId},
};

impl Inspector<'_> {
    /// Returns the other instance that the object's labels name, if that still claims it.
    pub(super) async fn other_owner(
        &self,
        id: &ObjectId,
        live: &Value,
    ) -> Result<Option<Arc<Instance>>, Failure> {
        match NamespacedName::owner_of(live) {
            Some(owner) if owner != self.applier.owner.name => {
                let confirmed = self.applier.peers.confirm_claim(&owner, id, self.api).await;
                confirmed.map_err(|error| error.about(id, "owner check"))
            }
            _ => Ok(None),
        }
    }

    /// Inspects an object that another instance has labelled and still claims.
    pub(super) async fn contested(
        &self,
        object: &DesiredObject,
        existing: Existing,
        owner: Arc<Instance>,
    ) -> Result<Inspection, Failure> {
        let id = &object.id;
        let digest = object.digest(existing.live["metadata"]["uid"].as_str());
        let other = Box::new(OtherOwner::of(&owner, id));
        let dry_run = ignored::dry_run(self, object, &existing).await;
        if other.declares(&digest) {
            return Self::shared(object, existing, other, dry_run);
        }
        let effect = match &dry_run {
            Ok(dry_run)
                if diff::fields(&existing.live, &dry_run.applied, &object.ignored).is_empty() =>
            {
                DryRunEffect::ChangesNothing
            }
            Ok(_) => DryRunEffect::Changes,
            Err(error) if error.blames_fields() => DryRunEffect::Invalid,
            Err(_) => DryRunEffect::Unknown,
        };
        match decide::ownership::ownership(self.inventory.claim(id), &digest, effect) {
            Ownership::Shared => Ok(existing.keep(object, SyncStatus::Shared(other))),
            Ownership::Lost => Ok(existing.keep(object, SyncStatus::Lost(other))),
            Ownership::TakeOver | Ownership::Fail => {
                let dry_run = match dry_run {
                    Ok(dry_run) => dry_run,
                    Err(refusal) => match repair::find(self, object, &existing, &refusal).await? {
                        Outcome::Repairable(dry_run) => *dry_run,
                        _ => return Err(refusal.about(id, "dry-run")),
                    },
                };
                let adoption = existing.adoption(object);
                Ok(existing.write(dry_run, Cause::Changed, adoption, Some(owner)))
            }
        }
    }

    /// Inspects an object whose owner has applied our very manifest. That owner may be suspended or
    /// failing, so its digest is no proof that the object still matches.
    fn shared(
        object: &DesiredObject,
        mut existing: Existing,
        owner: Box<OtherOwner>,
        dry_run: Result<DryRun, Error>,
    ) -> Result<Inspection, Failure> {
        let drift = match dry_run {
            Ok(dry_run) => {
                let fields = existing.compare(object, &dry_run);
                (!fields.is_empty()).then_some(DriftKind::Fields(fields))
            }
            Err(error) if error.blames_fields() => Some(DriftKind::ImmutableFields),
            // Sharing an object takes only the right to read it.
            Err(error) if error.is_forbidden() => None,
            Err(error) => return Err(error.about(&object.id, "dry-run")),
        };
        let status = match drift {
            Some(kind) => SyncStatus::SharedAndDrifted(owner, kind),
            None => SyncStatus::Shared(owner),
        };
        Ok(existing.keep(object, status))
    }
}
