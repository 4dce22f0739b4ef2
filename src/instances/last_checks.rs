//! Has an instance read its objects from the server once more before a soak of it ends. Its status
//! alone may be out of date: a watch takes a while to miss a cluster that has gone, may be forbidden,
//! and sees nothing while no controller runs.

use std::{collections::HashMap, sync::Mutex};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::watch::Sender;

use crate::{
    object::NamespacedName,
    runtime::{Trigger, lock},
};

#[derive(Default)]
pub struct LastChecks(Mutex<HashMap<NamespacedName, Sender<Check>>>);

#[derive(Default)]
struct Check {
    /// Some dependant needs a check that has begun at this time or later.
    wanted: Option<Timestamp>,
    /// The newest check that has ended began at this time.
    began: Option<Timestamp>,
}

impl Check {
    fn is_due(&self) -> bool {
        self.wanted > self.began
    }
}

impl LastChecks {
    /// Unless the instance has been checked since that time, asks for it, and returns a trigger for
    /// when it has.
    pub fn ask(&self, name: &NamespacedName, since: Timestamp) -> Option<Trigger> {
        let (check, since) = (self.of(name), Some(since));
        if check.borrow().began >= since {
            return None;
        }
        check.send_modify(|it| it.wanted = it.wanted.max(since));
        Some(self.until(name, move |it| it.began >= since))
    }

    pub fn is_due(&self, name: &NamespacedName) -> bool {
        self.of(name).borrow().is_due()
    }

    pub fn until_due(&self, name: &NamespacedName) -> Trigger {
        self.until(name, Check::is_due)
    }

    /// Takes a check whose result is in the status by now.
    pub fn note_done(&self, name: &NamespacedName, began: Timestamp) {
        self.of(name).send_modify(|it| it.began = Some(began));
    }

    /// This ends every trigger for the instance.
    pub fn forget(&self, name: &NamespacedName) {
        lock(&self.0).remove(name);
    }

    fn of(&self, name: &NamespacedName) -> Sender<Check> {
        lock(&self.0).entry(name.clone()).or_default().clone()
    }

    fn until(
        &self,
        name: &NamespacedName,
        test: impl Fn(&Check) -> bool + Send + 'static,
    ) -> Trigger {
        let mut check = self.of(name).subscribe();
        async move { drop(check.wait_for(test).await) }.boxed()
    }
}
