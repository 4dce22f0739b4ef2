//! Deletes what is no longer declared, if it is ours alone.
//!
//! An instance first stores its entries as stale, and only then looks at the others' claims. So of
//! two instances that give up one object, at least one sees that the other has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Action, Change, DesiredState, News, Rollout, Supervisor, desired::Handling,
    ssa::order::Position,
};
use crate::{
    api::{EntryState, Instance, Reason},
    cluster::{Error, ObjectWatch, ServedKind, next_look},
    failure::{Abort, Failure, Retry},
    object::{NamespacedName, OWNER_NAME, OWNER_NAMESPACE, ObjectDirective, ObjectId, defined_by},
    runtime::{Trigger, concurrently},
    text::list,
};

/// What became of a stale object.
pub(super) enum Fate {
    /// It is gone, or was never ours, or is now another instance's.
    Released,
    Deleted,
    /// It opted out, or holds something that did.
    Spared,
    /// Its finalizers hold it.
    Terminating {
        probe: ObjectWatch,
        is_news: bool,
    },
    /// Another instance must act first. The object is the one that it lists.
    Awaiting {
        other: Arc<Instance>,
        listed: ObjectId,
    },
    /// It holds an object of our own.
    Occupied(ObjectId),
    /// A higher wave is not gone yet.
    Deferred,
    Failed(Failure),
}

pub(super) type Fates = BTreeMap<ObjectId, Fate>;

impl<H: Supervisor> Rollout<'_, H> {
    pub(super) async fn prune(&mut self, plan: &DesiredState) -> Result<(), Abort> {
        let mut stale = self.stale(plan);
        if !self.instance.spec.prune {
            self.inventory.entries.retain(|id, _| !stale.contains(id));
            return Ok(());
        }
        if !stale.is_empty() {
            self.host.work().await?;
            self.spare_renamed(plan, &mut stale).await?;
        }
        if stale.is_empty() {
            return Ok(());
        }
        let neighbours = self.give_up(&stale).await?;
        let behind: Vec<_> = neighbours.iter().filter(|other| self.is_behind(other)).collect();
        let now = Instant::now();
        let mut patience = BTreeMap::new();
        for id in &stale {
            let end = *self.memory.stale_since.entry(id.clone()).or_insert(now)
                + self.settings.prune_wait;
            patience.extend((end > now && !behind.is_empty()).then(|| (id.clone(), end)));
        }
        if let Some(end) = patience.values().min() {
            let names = list(behind.iter().map(|other| &other.name));
            self.findings.prune_pending.push(format!(
                "{}: waiting for {names} to build this revision, in case it moves there",
                list(patience.keys())
            ));
            self.findings
                .wake_on([self.caught_up(&behind), tokio::time::sleep_until(*end).boxed()]);
            stale.retain(|id| !patience.contains_key(id));
        }
        let mut failures = Vec::new();
        for (id, fate) in self.sweep(stale, &neighbours, true).await {
            self.findings
                .prune_pending
                .extend(fate.obstacle().map(|obstacle| format!("{id}: {obstacle}")));
            self.findings.wake_on(self.waker(&fate));
            if let Fate::Failed(failure) = fate {
                failures.push(failure);
            }
        }
        Failure::all(failures).map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// What the inventory lists, and the plan no longer declares.
    pub(super) fn stale(&self, plan: &DesiredState) -> BTreeSet<ObjectId> {
        let declared = plan.ids();
        self.inventory.entries.keys().filter(|id| !declared.contains(id)).cloned().collect()
    }

    /// An object that policy dropped, and that does not exist, may be a stale one under a new name.
    pub(super) async fn spare_renamed(
        &mut self,
        plan: &DesiredState,
        stale: &mut BTreeSet<ObjectId>,
    ) -> Result<(), Abort> {
        self.api = self.cluster.with_timeout();
        for dropped in plan.objects.iter().filter(|object| object.handling == Handling::Drop) {
            let is_alike = |id: &ObjectId| id.kind == dropped.id.kind;
            if stale.iter().any(is_alike)
                && self.api.look_up(&dropped.id, &dropped.version).await?.is_none()
            {
                let kept = list(stale.extract_if(.., is_alike).collect::<Vec<_>>());
                self.findings.prune_pending.push(format!(
                    "{kept}: kept while policy drops {}, which may replace it",
                    dropped.id
                ));
            }
        }
        Ok(())
    }

    /// Stores the entries as stale. Returns the other instances as they were after that.
    pub(super) async fn give_up(
        &mut self,
        stale: &BTreeSet<ObjectId>,
    ) -> Result<Vec<Arc<Instance>>, Abort> {
        for (_, entry) in self.inventory.entries.iter_mut().filter(|(id, _)| stale.contains(id)) {
            entry.state = Some(EntryState::Stale);
        }
        self.host.store(self.inventory).await?;
        self.host.catch_up().await?;
        Ok(self.neighbours())
    }

    /// Tries each object, in the reverse of the order of applying. Returns those still listed.
    pub(super) async fn sweep(
        &mut self,
        stale: BTreeSet<ObjectId>,
        neighbours: &[Arc<Instance>],
        keep_waves: bool,
    ) -> Fates {
        self.api = self.cluster.with_timeout();
        let place = |id: ObjectId| {
            (
                self.inventory.entries.get(&id).map_or(0, |entry| entry.wave),
                Position::of(&id.kind, &self.settings.early_kinds),
                id,
            )
        };
        let mut ordered: Vec<_> = stale.into_iter().map(place).collect();
        ordered.sort_by(|a, b| b.cmp(a));
        let mut fates = Fates::new();
        for wave in ordered.chunk_by(|a, b| a.0 == b.0) {
            let is_deferred = keep_waves
                && fates
                    .values()
                    .any(|fate| matches!(fate, Fate::Terminating { .. } | Fate::Failed(_)));
            for rank in wave.chunk_by(|a, b| a.1 == b.1) {
                let tries = rank.iter().map(|(.., id)| async {
                    if is_deferred {
                        Fate::Deferred
                    } else {
                        self.release(id, neighbours, &fates).await
                    }
                });
                let results =
                    concurrently(self.settings.concurrency, tries.collect::<Vec<_>>()).await;
                for ((.., id), fate) in rank.iter().zip(results) {
                    self.note(id, &fate);
                    fates.insert(id.clone(), fate);
                }
            }
        }
        // A spared object that left the inventory before its Namespace would no longer protect it.
        if fates.values().any(|fate| matches!(fate, Fate::Deferred | Fate::Failed(_))) {
            fates
                .values_mut()
                .filter(|fate| matches!(fate, Fate::Spared))
                .for_each(|fate| *fate = Fate::Deferred);
        }
        for (id, _) in fates.extract_if(.., |_, fate| matches!(fate, Fate::Spared)) {
            self.inventory.entries.remove(&id);
            self.host.tell(News::Changed(Change { id, action: Action::Skipped }));
        }
        fates.retain(|id, _| self.inventory.entries.contains_key(id));
        self.memory.stale_since.retain(|id, _| self.inventory.entries.contains_key(id));
        fates
    }

    fn note(&mut self, id: &ObjectId, fate: &Fate) {
        if matches!(fate, Fate::Released | Fate::Deleted) {
            self.inventory.entries.remove(id);
        }
        if matches!(fate, Fate::Deleted | Fate::Terminating { is_news: true, .. }) {
            self.findings.changed = true;
            self.host.tell(News::Changed(Change { id: id.clone(), action: Action::Deleted }));
        }
    }

    async fn release(&self, id: &ObjectId, neighbours: &[Arc<Instance>], fates: &Fates) -> Fate {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.try_release(id, neighbours, fates).await {
                // It changed since it was read, or its version has just stopped being served.
                Err(error) if matches!(error.code(), Some(404 | 409)) && tries < 4 => {}
                Err(error) => {
                    return Fate::Failed(Failure {
                        reason: Reason::PruneFailed,
                        retry: Retry::Backoff,
                        ..error.about(id, "delete")
                    });
                }
                Ok(fate) => return fate,
            }
        }
    }

    async fn try_release(
        &self,
        id: &ObjectId,
        neighbours: &[Arc<Instance>],
        fates: &Fates,
    ) -> Result<Fate, Error> {
        let version = self.inventory.entries.get(id).map_or("", |entry| &entry.version);
        let Some(resource) = self.api.find(&id.kind, version).await? else {
            return Ok(Fate::Released);
        };
        if resource.is_namespaced == id.namespace.is_empty() {
            return Ok(Fate::Released);
        }
        let (Some(live), probe) = self.api.get_and_watch(&resource, id).await? else {
            return Ok(Fate::Released);
        };
        let metadata = &live["metadata"];
        // Some objects are served by two API groups, and so have two ids.
        let is_alias = |(other, known): (&ObjectId, &super::live_cache::Known)| {
            other.name == id.name && other != id && metadata["uid"] == *known.uid
        };
        if self.memory.known.iter().any(is_alias) {
            return Ok(Fate::Released);
        }
        if let Some(fate) = self.leave_to_others(id, &resource, &live, neighbours).await? {
            return Ok(fate);
        }
        if !metadata["deletionTimestamp"].is_null() {
            return Ok(Fate::Terminating { probe, is_news: false });
        }
        if let Some(fate) = self.contents(id, &live, neighbours, fates) {
            return Ok(fate);
        }
        let is_gone =
            self.api.delete(&resource, id, metadata).await? == crate::cluster::Deletion::Gone;
        Ok(if is_gone { Fate::Deleted } else { Fate::Terminating { probe, is_news: true } })
    }

    async fn leave_to_others(
        &self,
        id: &ObjectId,
        resource: &ServedKind,
        live: &Value,
        neighbours: &[Arc<Instance>],
    ) -> Result<Option<Fate>, Error> {
        let owner = NamespacedName::owner_of(live);
        if owner.as_ref() != Some(&self.instance.name) {
            // An owner that is giving it up too may have seen our claim, and be handing it to us.
            let undecided = neighbours.iter().find(|other| {
                Some(&other.name) == owner.as_ref()
                    && other.entry(id).is_some_and(crate::api::Entry::is_stale)
            });
            return Ok(Some(undecided.map_or(Fate::Released, |other| Fate::Awaiting {
                other: Arc::clone(other),
                listed: id.clone(),
            })));
        }
        if opts_out(live) {
            return Ok(Some(Fate::Spared));
        }
        let Some(heir) = neighbours.iter().find(|other| other.claim(id).is_some()) else {
            return Ok(None);
        };
        let labels = json!({OWNER_NAME: heir.name.name, OWNER_NAMESPACE: heir.name.namespace});
        let patch = json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "labels": labels}});
        self.api.patch(resource, id, &kube::api::Patch::Merge(patch)).await?;
        Ok(Some(Fate::Released))
    }

    /// Deleting a Namespace or CRD deletes what is in it or of it.
    fn contents(
        &self,
        id: &ObjectId,
        live: &Value,
        neighbours: &[Arc<Instance>],
        fates: &Fates,
    ) -> Option<Fate> {
        let defined = defined_by(&id.kind, live);
        if !id.kind.is_namespace() && defined.is_none() {
            return None;
        }
        let is_inside = |inner: &ObjectId| {
            defined.as_ref().map_or(inner.namespace == id.name, |kind| inner.kind == *kind)
        };
        let own: Vec<_> = self
            .inventory
            .entries
            .keys()
            .filter(|inner| is_inside(inner))
            .map(|inner| (inner, fates.get(inner)))
            .collect();
        if own.iter().any(|(_, fate)| matches!(fate, Some(Fate::Spared))) {
            return Some(Fate::Spared);
        }
        if let Some((inner, _)) =
            own.iter().find(|(_, fate)| !matches!(fate, Some(Fate::Terminating { .. })))
        {
            return Some(Fate::Occupied((*inner).clone()));
        }
        neighbours.iter().find_map(|other| {
            // A skipped entry needs no rights, so anyone could hold any Namespace with one.
            let entries = &other.status.inventory.as_ref()?.entries;
            let (listed, _) = entries.iter().find(|(inner, entry)| {
                is_inside(inner)
                    && !matches!(entry.state, Some(EntryState::Skipped | EntryState::Completed))
            })?;
            Some(Fate::Awaiting { other: Arc::clone(other), listed: listed.clone() })
        })
    }

    pub(super) fn waker(&self, fate: &Fate) -> Option<Trigger> {
        match fate {
            Fate::Terminating { probe, .. } => Some(next_look(Some(probe))),
            Fate::Awaiting { other, listed } => {
                let (listed, entry) =
                    (listed.clone(), other.entry(listed).map(|entry| entry.state));
                Some(self.directory.until(&other.name, move |other| {
                    other.and_then(|other| other.entry(&listed)).map(|entry| entry.state) != entry
                }))
            }
            _ => None,
        }
    }
}

/// Whether a live object asks not to be deleted.
pub(super) fn opts_out(live: &Value) -> bool {
    ObjectDirective::PruneDisabled.is_set_on(live) || ObjectDirective::Ignored.is_set_on(live)
}

impl Fate {
    pub(super) fn obstacle(&self) -> Option<String> {
        match self {
            Self::Terminating { .. } => Some("terminating".into()),
            Self::Awaiting { other, listed } => {
                Some(format!("CueInstance {} still lists {listed}", other.name))
            }
            Self::Occupied(inner) => Some(format!("it still holds {inner}")),
            Self::Deferred => Some("others must go first".into()),
            _ => None,
        }
    }
}
