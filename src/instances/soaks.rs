//! Knows which instances some other instance's `soak` is about, since their health must be watched.

use std::collections::HashMap;

use futures::FutureExt;
use tokio::sync::watch::Sender;

use super::Instance;
use crate::{api::InstanceSelection, object::NamespacedName, runtime::Trigger};

/// It holds the selections by the name of the dependant.
#[derive(Default)]
pub struct SoakIndex(Sender<HashMap<NamespacedName, Vec<InstanceSelection>>>);

impl SoakIndex {
    pub fn update(&self, name: &NamespacedName, new: Option<&Instance>) {
        let entries = new.iter().flat_map(|instance| &instance.spec.depends_on);
        let soaks = entries.filter(|dependency| dependency.soak.is_some());
        let selections: Vec<_> = soaks.filter_map(|it| it.instances(&name.namespace)).collect();
        self.0.send_if_modified(|all| {
            let old = all.remove(name);
            let has_changed = old.as_deref().unwrap_or_default() != selections;
            if !selections.is_empty() {
                all.insert(name.clone(), selections);
            }
            has_changed
        });
    }

    pub fn is_about(&self, instance: &Instance) -> bool {
        self.0.borrow().values().flatten().any(|selection| instance.is_in(selection))
    }

    /// Ends when a soak is about the instance, with the labels that it has now.
    pub fn until_about(&self, instance: &Instance) -> Trigger {
        let (name, labels) = (instance.name.clone(), instance.metadata.labels.clone());
        let mut all = self.0.subscribe();
        async move {
            let is_about = |it: &InstanceSelection| it.matches(&name, labels.as_ref());
            drop(all.wait_for(|all| all.values().flatten().any(is_about)).await);
        }
        .boxed()
    }
}
