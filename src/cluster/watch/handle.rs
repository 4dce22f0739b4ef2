//! What a reconcile holds of a watch: one object, as it was last read or written.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    fingerprint::Fingerprint,
    kind::{KindWatch, Observed, WatchState, WatchedObject},
};
use crate::{
    object::{FieldManagers, NamespacedName, resource_version},
    runtime::Trigger,
};

/// A wait looks this often by itself while it has no working watch.
const POLL: Duration = Duration::from_secs(5);

/// Compares what was last read or written with what the watch has seen since.
#[derive(Clone)]
pub struct ObjectWatch {
    object: Arc<WatchedObject>,
    read: Observed,
}

impl ObjectWatch {
    pub(super) fn new(object: Arc<WatchedObject>) -> Self {
        Self { read: object.latest(), object }
    }

    /// Returns a watch that never starts, and so is never current.
    pub fn inert() -> Self {
        Self::new(KindWatch::new(FieldManagers::default()).object(&NamespacedName::new("", "")))
    }

    /// Takes the answer to a read or write as the state to compare with.
    pub fn saw(&mut self, live: Option<&Value>) {
        let managers = &self.object.kind.managers;
        self.read.fingerprint = live.map(|live| Fingerprint::of(&live["metadata"], managers));
        if let Some(live) = live {
            self.read.version = resource_version(live);
        }
    }

    /// Whether the watch works. While it does not, "no change" proves nothing.
    pub fn is_working(&self) -> bool {
        self.object.kind.state() == WatchState::Current
    }

    /// Whether the watch has seen any change at all.
    pub fn has_changed(&self) -> bool {
        let latest = self.object.latest();
        latest.missing_from_lists != self.read.missing_from_lists
            || latest.version > self.read.version
    }

    /// Whether the watch has seen a change that is more than an update of the status, or of fields
    /// that others own.
    pub fn may_have_drifted(&self) -> bool {
        let latest = self.object.latest();
        latest.missing_from_lists != self.read.missing_from_lists
            || (latest.version > self.read.version && latest.fingerprint != self.read.fingerprint)
    }

    /// Whether the object is known to be exactly as it was.
    pub fn is_unchanged(&self) -> bool {
        self.is_working() && !self.has_changed()
    }

    /// Returns the newest resourceVersion that is known of the object.
    pub fn version(&self) -> u64 {
        self.read.version.max(self.object.latest().version)
    }

    /// Ends when the object changes in any way.
    pub fn changed(&self) -> Trigger {
        let watch = self.clone();
        async move { watch.until(Self::has_changed).await }.boxed()
    }

    /// Waits until the test passes, which is tried again at each event about the object.
    pub async fn until(&self, test: fn(&Self) -> bool) {
        loop {
            let changed = self.object.changed.notified();
            if test(self) {
                return;
            }
            changed.await;
        }
    }
}

/// Ends when an object that is waited for should be read again: when it has changed or, without a
/// working watch, after a few seconds.
pub fn next_look(watch: Option<&ObjectWatch>) -> Trigger {
    let watch = watch.cloned();
    async move {
        let Some(watch) = watch else { return sleep(POLL).await };
        loop {
            let changed = timeout(POLL, watch.until(ObjectWatch::has_changed)).await;
            if changed.is_ok() || !watch.is_working() {
                return;
            }
        }
    }
    .boxed()
}
