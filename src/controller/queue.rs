//! Feeds a kube-runtime `Controller`, and keeps what its reconciler knows of each object.
//!
//! The `Controller` hears of an object once, when it is added. From then on, each reconcile leaves
//! behind a trigger that compares with what it has read. So our own status writes, and changes that
//! a reconcile has already seen, start no further one.

use std::{
    collections::HashMap,
    fmt::Debug,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedSender},
};
use kube::{
    Resource,
    core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt},
    runtime::{
        Controller,
        reflector::{ObjectRef, store::Writer},
        watcher::Event,
    },
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    object::NamespacedName,
    runtime::{Trigger, lock},
};

/// The `Controller`'s own store gets names alone, or it would hold every inventory a second time.
pub type Named<K> = PartialObjectMeta<K>;

/// `K` is the kind, and `T` is what is kept of each object between its reconciles.
pub struct Queue<K: Resource<DynamicType = ()> + Clone + 'static, T> {
    objects: Mutex<HashMap<NamespacedName, Arc<T>>>,
    store: Mutex<Writer<Named<K>>>,
    added: UnboundedSender<Named<K>>,
    triggered: UnboundedSender<ObjectRef<Named<K>>>,
}

/// A trigger that will request a reconcile, unless this is dropped first.
pub struct ArmedTrigger {
    has_fired: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl ArmedTrigger {
    pub fn has_fired(&self) -> bool {
        self.has_fired.load(Ordering::SeqCst)
    }
}

impl<K, T> Queue<K, T>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + Sync + 'static,
{
    /// Returns the queue, and the `Controller` that it feeds.
    pub fn new() -> (Self, Controller<Named<K>>) {
        let mut store = Writer::default();
        // Nothing is added before our own store has its first list, so this one is ready at once.
        store.apply_watcher_event(&Event::Init);
        store.apply_watcher_event(&Event::InitDone);
        let (added, additions) = mpsc::unbounded();
        let (triggered, triggers) = mpsc::unbounded();
        let controller =
            Controller::for_stream(additions.map(Ok), store.as_reader()).reconcile_on(triggers);
        (Self { objects: Mutex::default(), store: store.into(), added, triggered }, controller)
    }

    pub fn get(&self, name: &NamespacedName) -> Option<Arc<T>> {
        lock(&self.objects).get(name).cloned()
    }

    pub fn names(&self) -> Vec<NamespacedName> {
        lock(&self.objects).keys().cloned().collect()
    }

    /// Adds an object, or starts it afresh, and requests a reconcile of it.
    pub fn insert(&self, name: &NamespacedName, kept: T) {
        lock(&self.objects).insert(name.clone(), Arc::new(kept));
        lock(&self.store).apply_watcher_event(&Event::Apply(named(name)));
        // Sending fails only once the `Controller` has shut down.
        let _ = self.added.unbounded_send(named(name));
    }

    pub fn remove(&self, name: &NamespacedName) {
        lock(&self.store).apply_watcher_event(&Event::Delete(named(name)));
        lock(&self.objects).remove(name);
    }

    pub fn request(&self, name: &NamespacedName) {
        request(&self.triggered, name);
    }

    pub fn reconcile_on(&self, name: &NamespacedName, trigger: Trigger) -> ArmedTrigger {
        let (triggered, name) = (self.triggered.clone(), name.clone());
        let has_fired = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_fired);
        let task = tokio::spawn(async move {
            trigger.await;
            // The flag comes first, so that the reconcile which this requests finds it set.
            flag.store(true, Ordering::SeqCst);
            request(&triggered, &name);
        });
        ArmedTrigger { has_fired, _task: AbortOnDropHandle::new(task) }
    }
}

fn request<K: Resource<DynamicType = ()>>(
    triggered: &UnboundedSender<ObjectRef<Named<K>>>,
    name: &NamespacedName,
) {
    // Sending fails only once the `Controller` has shut down.
    let _ = triggered.unbounded_send(ObjectRef::from_obj(&named(name)));
}

fn named<K: Resource<DynamicType = ()>>(name: &NamespacedName) -> Named<K> {
    let namespace = Some(name.namespace.clone()).filter(|namespace| !namespace.is_empty());
    ObjectMeta { name: Some(name.name.clone()), namespace, ..ObjectMeta::default() }
        .into_response_partial()
}
