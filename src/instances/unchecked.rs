//! Knows which instances of this shard have not been reconciled since the controller started. Their
//! status tells of a time before that, and nothing has watched their health in between.

use std::collections::HashSet;

use futures::FutureExt;
use tokio::sync::watch::Sender;

use crate::{object::NamespacedName, runtime::Trigger};

#[derive(Default)]
pub struct Unchecked(Sender<HashSet<NamespacedName>>);

impl Unchecked {
    pub fn extend(&self, names: impl IntoIterator<Item = NamespacedName>) {
        self.0.send_modify(|all| all.extend(names));
    }

    pub fn remove(&self, name: &NamespacedName) {
        self.0.send_if_modified(|all| all.remove(name));
    }

    /// If the instance is unchecked, returns a trigger for when it no longer is.
    pub fn until_checked(&self, name: &NamespacedName) -> Option<Trigger> {
        let (mut all, name) = (self.0.subscribe(), name.clone());
        let is_unchecked = all.borrow().contains(&name);
        let checked = async move { drop(all.wait_for(|all| !all.contains(&name)).await) };
        is_unchecked.then(|| checked.boxed())
    }
}
