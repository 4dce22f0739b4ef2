//! What one instance knows of its live objects from earlier reconciles. An entry is trusted only
//! while a working watch has seen no drift in its object. Losing the cache costs requests, and
//! restarts two clocks: the wait for siblings before a prune, and the backoff of drift corrections.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{
    DesiredState, Drift,
    changeset::OwnershipConflict,
    decide::{
        drift::{DriftBackoff, SyncStatus},
        ownership::OtherOwner,
    },
    desired::{ContentHash, DesiredObject},
};
use crate::{
    api::Inventory,
    cluster::{Cluster, ObjectWatch},
    health::assess,
    instances::InstanceStore,
    object::ObjectId,
    runtime::{Trigger, any_of},
};

#[derive(Default)]
pub struct LiveCache {
    entries: HashMap<ObjectId, LiveEntry>,
    /// These objects passed the instance's health check when their watches last saw them.
    healthy: HashMap<ObjectId, ObjectWatch>,
    stale_since: BTreeMap<ObjectId, Instant>,
    backoffs: BTreeMap<ObjectId, DriftBackoff>,
    /// The watches belong to this cluster's connection, which holding it keeps open.
    cluster: Option<Cluster>,
}

/// An object as it was last inspected or written.
#[derive(Clone)]
pub struct LiveEntry {
    /// The object was compared with the manifest that has this hash.
    pub hash: ContentHash,
    pub watch: ObjectWatch,
    /// An object that does not exist has no UID.
    pub uid: Option<Box<str>>,
    pub status: SyncStatus,
    /// Whether kstatus called it Current.
    pub is_current: bool,
}

impl LiveEntry {
    pub fn new(
        object: &DesiredObject,
        mut watch: ObjectWatch,
        live: Option<&Value>,
        status: SyncStatus,
    ) -> Self {
        watch.saw(live);
        Self {
            hash: object.hash,
            uid: live.and_then(|live| live["metadata"]["uid"].as_str()).map(Box::from),
            is_current: live.is_some_and(|live| assess(&object.id.kind, live).is_current()),
            watch,
            status,
        }
    }

    fn other_owner(&self) -> Option<&OtherOwner> {
        match &self.status {
            SyncStatus::Shared(owner) | SyncStatus::Lost(owner) => Some(owner),
            _ => None,
        }
    }

    /// Returns the test for a change that calls for another look. A field that has drifted is no
    /// longer ours, so the fingerprint would miss its next edit, and then any change counts.
    fn change_test(&self) -> fn(&ObjectWatch) -> bool {
        match self.status {
            SyncStatus::Drifted(_) => ObjectWatch::has_changed,
            _ => ObjectWatch::may_have_drifted,
        }
    }
}

impl LiveCache {
    /// Makes the next apply read every object.
    pub fn invalidate(&mut self) {
        self.entries.clear();
        self.healthy.clear();
    }

    /// Whether applying the same desired state again would find nothing to ask the cluster.
    pub fn is_at_rest(&self) -> bool {
        self.entries.values().all(|entry| entry.watch.is_working())
            && self.healthy.values().all(ObjectWatch::is_unchanged)
    }

    /// Keeps only what can be trusted without a request.
    pub(super) fn evict_untrusted(
        &mut self,
        desired: &DesiredState,
        cluster: &Cluster,
        store: &InstanceStore,
    ) {
        if !self.cluster.as_ref().is_some_and(|old| old.shares_connection(cluster)) {
            self.invalidate();
        }
        self.cluster = Some(cluster.clone());
        let declared = desired.ids();
        self.entries.retain(|id, entry| {
            let still_claims =
                |owner: &OtherOwner| owner.still_claims(store.get(&owner.name).as_deref(), id);
            declared.contains(id)
                && entry.watch.is_working()
                && !entry.change_test()(&entry.watch)
                && entry.other_owner().is_none_or(still_claims)
        });
        self.healthy.retain(|_, watch| watch.is_unchanged());
        self.stale_since.retain(|id, _| !declared.contains(id));
        let now = Instant::now();
        self.backoffs.retain(|_, backoff| !backoff.is_over(now));
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&LiveEntry> {
        self.entries.get(id)
    }

    pub(super) fn insert(&mut self, id: &ObjectId, entry: LiveEntry) {
        self.entries.insert(id.clone(), entry);
    }

    pub(super) fn remove(&mut self, id: &ObjectId) {
        self.entries.remove(id);
    }

    /// Returns the name and UID of each declared object that exists.
    pub(super) fn identities(&self) -> HashSet<(String, String)> {
        let identity = |(id, entry): (&ObjectId, &LiveEntry)| {
            Some((id.name.clone(), entry.uid.as_deref()?.to_owned()))
        };
        self.entries.iter().filter_map(identity).collect()
    }

    pub(super) fn drifted(&self, desired: &DesiredState) -> Vec<Drift> {
        let drift = |object: &DesiredObject| match &self.get(&object.id)?.status {
            SyncStatus::Drifted(kind) => Some(Drift { id: object.id.clone(), kind: kind.clone() }),
            _ => None,
        };
        desired.objects().iter().filter_map(drift).collect()
    }

    pub(super) fn lost(&self, desired: &DesiredState) -> impl Iterator<Item = OwnershipConflict> {
        desired.objects().iter().filter_map(|object| match &self.get(&object.id)?.status {
            SyncStatus::Lost(owner) => {
                Some(OwnershipConflict { id: object.id.clone(), owner: owner.name.clone() })
            }
            _ => None,
        })
    }

    /// Ends when an object may have drifted and is due for a correction, or when the instance that
    /// owns one of our objects changes its claim.
    pub(super) fn drift(&self, store: &InstanceStore) -> Trigger {
        let edits = self.entries.iter().map(|(id, entry)| {
            let watch = entry.watch.clone();
            let test = entry.change_test();
            let due = self.backoffs.get(id).map(DriftBackoff::next_correction);
            async move {
                watch.until(test).await;
                if let Some(due) = due {
                    // Boxing the rare timer keeps the future of every other object small.
                    Box::pin(sleep_until(due)).await;
                }
            }
        });
        let claims = self.entries.iter().filter_map(|(id, entry)| {
            let owner = entry.other_owner()?;
            let claim = owner.clone();
            let id = id.clone();
            Some(store.until(&owner.name, move |instance| !claim.still_claims(instance, &id)))
        });
        any_of([any_of(edits), any_of(claims)])
    }

    pub(super) fn count_correction(&mut self, id: &ObjectId, longest: Duration) -> DriftBackoff {
        let backoff = DriftBackoff::after(self.backoffs.get(id), Instant::now(), longest);
        self.backoffs.insert(id.clone(), backoff);
        backoff
    }

    /// Returns the time at which the object was first found stale.
    pub(super) fn note_stale(&mut self, id: &ObjectId, now: Instant) -> Instant {
        *self.stale_since.entry(id.clone()).or_insert(now)
    }

    pub(super) fn forget_pruned(&mut self, inventory: &Inventory) {
        self.stale_since.retain(|id, _| inventory.entries.contains_key(id));
    }

    /// Returns the watch of an object that has passed the health check, if it has.
    pub(super) fn healthy(&self, id: &ObjectId) -> Option<&ObjectWatch> {
        self.healthy.get(id)
    }

    pub(super) fn note_healthy(&mut self, id: &ObjectId, watch: ObjectWatch) {
        self.healthy.insert(id.clone(), watch);
    }

    pub(super) fn forget_healthy(&mut self, id: &ObjectId) {
        self.healthy.remove(id);
    }

    /// Notes that kstatus has since called the object Current.
    pub(super) fn note_current(&mut self, id: &ObjectId) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.is_current = true;
        }
    }
}
