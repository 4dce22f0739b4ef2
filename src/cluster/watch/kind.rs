//! The watch of one kind. It keeps a version and a fingerprint for each object that someone has
//! asked about, and nothing of any other.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::StreamExt;
use kube::{Api, runtime::watcher::Event};
use tokio::{
    sync::{Notify, watch::Sender},
    time::{Instant, timeout_at},
};

use super::{
    fingerprint::{Fingerprint, WatchedMeta},
    observed::{Observed, Version},
    selection::Selection,
};
use crate::{
    object::{FieldManagers, GroupKind, NamespacedName},
    runtime::{
        lock,
        watch::{self, Fault, Need},
    },
};

/// The first users of a kind wait this long for its list, and then go on without it.
const FIRST_LIST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchState {
    Starting,
    Current,
    Broken,
    Forbidden,
    /// Nothing will watch the kind through this any more.
    Closed,
}

pub struct KindWatch {
    pub managers: FieldManagers,
    /// Whether any change may be drift. A Secret's `stringData`, for one, changes its data and
    /// takes no field from us.
    pub checks_every_change: bool,
    started: Instant,
    state: Sender<WatchState>,
    objects: Mutex<HashMap<NamespacedName, Weak<WatchedObject>>>,
    selections: Mutex<Vec<Weak<Selection>>>,
}

pub struct WatchedObject {
    pub kind: Arc<KindWatch>,
    pub changed: Notify,
    latest: Mutex<Observed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Seen {
    InList,
    InEvent,
}

impl WatchedObject {
    pub fn latest(&self) -> Observed {
        *lock(&self.latest)
    }

    fn note(&self, seen: Seen, version: Version, fingerprint: Option<Fingerprint>) {
        let mut latest = lock(&self.latest);
        let events = latest.events.wrapping_add(1);
        let lists = latest.lists.wrapping_add((seen == Seen::InList).into());
        *latest = Observed { version, fingerprint, events, lists };
        self.changed.notify_waiters();
    }
}

impl KindWatch {
    pub fn new(kind: &GroupKind, managers: FieldManagers) -> Arc<Self> {
        Arc::new(Self {
            managers,
            checks_every_change: matches!(kind.pair(), ("", "Secret" | "ConfigMap")),
            started: Instant::now(),
            state: Sender::new(WatchState::Starting),
            objects: Mutex::default(),
            selections: Mutex::default(),
        })
    }

    pub fn state(&self) -> WatchState {
        *self.state.borrow()
    }

    /// The object is watched for as long as someone holds what this returns.
    pub fn object(self: &Arc<Self>, name: &NamespacedName) -> Arc<WatchedObject> {
        let mut objects = lock(&self.objects);
        if let Some(object) = objects.get(name).and_then(Weak::upgrade) {
            return object;
        }
        let object = Arc::new(WatchedObject {
            kind: Arc::clone(self),
            changed: Notify::new(),
            latest: Mutex::default(),
        });
        objects.insert(name.clone(), Arc::downgrade(&object));
        object
    }

    /// The selection is told of events for as long as someone holds it.
    pub(super) fn add_selection(&self, selection: &Arc<Selection>) {
        let mut selections = lock(&self.selections);
        selections.push(Arc::downgrade(selection));
        if self.state() == WatchState::Closed {
            selection.note_change();
        }
    }

    pub async fn first_list(&self) {
        let mut state = self.state.subscribe();
        let listed = state.wait_for(|state| *state != WatchState::Starting);
        let _ = timeout_at(self.started + FIRST_LIST, listed).await;
    }

    /// Forgets the objects and selections that nobody holds any more, and returns whether any is left.
    pub fn retain_used(&self) -> bool {
        let mut objects = lock(&self.objects);
        objects.retain(|_, object| object.strong_count() > 0);
        self.each_selection(|_| {});
        !objects.is_empty() || !lock(&self.selections).is_empty()
    }

    /// Tells all who hold an object to read it again, since nothing will watch it any more.
    pub fn close(&self) {
        self.state.send_replace(WatchState::Closed);
        self.note_missing(&HashSet::new());
    }

    /// Returns when the kind is no longer served at this version.
    pub async fn follow(&self, api: Api<WatchedMeta>, kind: &str) {
        let mut events = watch::follow(api, Need::Optional);
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(meta)) => {
                    if let Some(object) = self.held(&meta) {
                        let fingerprint = meta.fingerprint(&self.managers);
                        object.note(Seen::InList, version(&meta), Some(fingerprint));
                        listed.insert(NamespacedName::of(&meta.identity));
                    }
                }
                Ok(Event::InitDone) => {
                    self.note_missing(&std::mem::take(&mut listed));
                    self.state.send_replace(WatchState::Current);
                }
                Ok(Event::Apply(meta)) => {
                    self.each_selection(|selection| selection.note_event(&meta));
                    if let Some(object) = self.held(&meta) {
                        let fingerprint = meta.fingerprint(&self.managers);
                        object.note(Seen::InEvent, version(&meta), Some(fingerprint));
                    }
                }
                Ok(Event::Delete(meta)) => {
                    self.each_selection(|selection| selection.note_event(&meta));
                    if let Some(object) = self.held(&meta) {
                        object.note(Seen::InEvent, version(&meta), None);
                    }
                }
                Err(error) => {
                    let state = match Fault::of(&error) {
                        Fault::NotServed => return,
                        Fault::Forbidden => WatchState::Forbidden,
                        Fault::Expired | Fault::Other => WatchState::Broken,
                    };
                    let before = self.state.send_replace(state);
                    if before != state {
                        watch::log(kind, &error);
                    }
                }
            }
        }
    }

    /// Also forgets the selections that nobody holds any more.
    fn each_selection(&self, visit: impl Fn(&Selection)) {
        lock(&self.selections).retain(|it| it.upgrade().inspect(|it| visit(it)).is_some());
    }

    fn held(&self, meta: &WatchedMeta) -> Option<Arc<WatchedObject>> {
        lock(&self.objects).get(&NamespacedName::of(&meta.identity))?.upgrade()
    }

    /// Marks the objects that a list did not contain. Those who wait for the first list do not take
    /// that for a deletion, since they read their object only afterwards.
    fn note_missing(&self, listed: &HashSet<NamespacedName>) {
        // Whatever has happened before a new list is not known.
        self.each_selection(Selection::note_change);
        let objects = lock(&self.objects);
        let missing = objects.iter().filter(|(name, _)| !listed.contains(name));
        for object in missing.filter_map(|(_, object)| object.upgrade()) {
            object.note(Seen::InList, Version::Unknown, None);
        }
    }
}

fn version(meta: &WatchedMeta) -> Version {
    Version::of(meta.identity.resource_version.as_deref())
}
