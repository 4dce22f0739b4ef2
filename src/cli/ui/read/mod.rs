//! Reads the cluster in the background, so that drawing a page never waits for a request.
//!
//! Instances, sources and policies are watched from the start. All else is read only while some
//! page asks for it. Each such answer is `None` until it has been read.

mod diffs;
mod events;
mod feed;
mod fleet;
mod masks;
mod mirror;
mod objects;
mod rights;

use std::sync::Arc;

pub use diffs::Diff;
pub use events::Events;
pub use fleet::{Fleet, Policy};
pub use mirror::Access;
pub use objects::{ObjectHealth, Objects};

use self::{diffs::Compared, feed::Feeds, fleet::FleetWatch};
use super::Changes;
use crate::{cli::kube::Kube, instances::Instance, object::NamespacedName};

pub struct Reader {
    kube: Arc<Kube>,
    fleet: FleetWatch,
    objects: Feeds<NamespacedName, Objects>,
    events: Feeds<NamespacedName, Events>,
    diffs: Feeds<(NamespacedName, Compared), Diff>,
    rights: Feeds<NamespacedName, bool>,
}

impl Reader {
    pub fn start(kube: &Arc<Kube>, namespace: Option<String>, changes: &Changes) -> Self {
        Self {
            kube: Arc::clone(kube),
            fleet: FleetWatch::start(kube, namespace, changes),
            objects: Feeds::new(changes),
            events: Feeds::new(changes),
            diffs: Feeds::new(changes),
            rights: Feeds::new(changes),
        }
    }

    pub fn fleet(&self) -> Fleet {
        self.fleet.latest()
    }

    pub fn objects(&self, name: &NamespacedName) -> Option<Arc<Objects>> {
        let (kube, instances) = (Arc::clone(&self.kube), self.fleet.instances.clone());
        self.objects.get(name, |feed| objects::follow(kube, instances, name.clone(), feed))
    }

    pub fn events(&self, name: &NamespacedName) -> Option<Arc<Events>> {
        self.events.get(name, |feed| events::follow(Arc::clone(&self.kube), name.clone(), feed))
    }

    pub fn may_patch(&self, name: &NamespacedName) -> Option<bool> {
        let follow = |feed| rights::follow(Arc::clone(&self.kube), name.clone(), feed);
        self.rights.get(name, follow).as_deref().copied()
    }

    pub fn release_diff(
        &self,
        instance: &Arc<Instance>,
        from: Option<u32>,
        to: u32,
    ) -> Option<Arc<Diff>> {
        self.diff(instance, Compared::releases(&instance.status, from, to)?)
    }

    pub fn plan_diff(&self, instance: &Arc<Instance>) -> Option<Arc<Diff>> {
        self.diff(instance, Compared::plan(&instance.status)?)
    }

    fn diff(&self, instance: &Arc<Instance>, compared: Compared) -> Option<Arc<Diff>> {
        let (kube, key) = (Arc::clone(&self.kube), (instance.name.clone(), compared.clone()));
        self.diffs.get(&key, |feed| diffs::read(kube, Arc::clone(instance), compared, feed))
    }
}
