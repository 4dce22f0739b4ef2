//! Tells an instance that a dependant waits for it, so that it does not let other work go first.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::FutureExt;
use tokio::sync::Notify;

use crate::{
    object::NamespacedName,
    runtime::{Trigger, lock},
};

#[derive(Default)]
pub struct Awaited(Mutex<HashMap<NamespacedName, Arc<Notify>>>);

impl Awaited {
    /// This also ends the next trigger, if there is none yet.
    pub fn note(&self, name: &NamespacedName) {
        self.of(name).notify_one();
    }

    pub fn until_awaited(&self, name: &NamespacedName) -> Trigger {
        self.of(name).notified_owned().boxed()
    }

    pub fn forget(&self, name: &NamespacedName) {
        lock(&self.0).remove(name);
    }

    fn of(&self, name: &NamespacedName) -> Arc<Notify> {
        Arc::clone(lock(&self.0).entry(name.clone()).or_default())
    }
}
