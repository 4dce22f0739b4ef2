//! One instance's view of the others that apply to the same cluster.

use std::{collections::BTreeMap, sync::Arc};

use super::{Claims, Instance, InstanceStore, store::Instances};
use crate::{
    api::Target,
    cluster::{Error, ObjectApi},
    object::{NamespacedName, ObjectId},
};

pub struct Peers<'a> {
    store: &'a InstanceStore,
    own: NamespacedName,
    target: Target,
}

/// What a prune must know of the peers, all from one moment.
pub struct PeerSnapshot {
    pub claims: BTreeMap<ObjectId, Claims>,
    /// These siblings may yet claim more, because they have not built the revision.
    pub lagging: Vec<Arc<Instance>>,
}

impl<'a> Peers<'a> {
    pub fn new(store: &'a InstanceStore, own: NamespacedName, target: Target) -> Self {
        Self { store, own, target }
    }

    pub fn claims(&self, id: &ObjectId) -> Claims {
        self.store.with_instances(|instances| self.claims_among(instances, id))
    }

    /// Returns the peers that pass the test, sorted by name.
    pub fn select(&self, test: impl Fn(&Instance) -> bool) -> Vec<Arc<Instance>> {
        self.store.select(|other| test(other) && self.includes(other))
    }

    pub fn snapshot<'i>(
        &self,
        ids: impl IntoIterator<Item = &'i ObjectId>,
        lags: impl Fn(&Instance) -> bool,
    ) -> PeerSnapshot {
        self.store.with_instances(|instances| {
            let claims = ids.into_iter().map(|id| (id.clone(), self.claims_among(instances, id)));
            let lagging = instances.select(|other| lags(other) && self.includes(other));
            PeerSnapshot { claims: claims.collect(), lagging }
        })
    }

    /// Returns the named instance if it is a peer that claims the object. The labels that name it
    /// may be newer than the store, so only the server can say that it does not.
    pub async fn confirm_claim(
        &self,
        name: &NamespacedName,
        id: &ObjectId,
        api: &ObjectApi,
    ) -> Result<Option<Arc<Instance>>, Error> {
        let claims = |other: &Arc<Instance>| self.includes(other) && other.claim(id).is_some();
        if let Some(other) = self.store.get(name).filter(claims) {
            return Ok(Some(other));
        }
        match api.within_deadline(self.store.read(name)).await {
            Err(error) if error.is_forbidden() => Ok(None),
            read => Ok(read?.filter(claims)),
        }
    }

    fn includes(&self, other: &Instance) -> bool {
        other.name != self.own && other.may_target(&self.target)
    }

    fn claims_among(&self, instances: &Instances, id: &ObjectId) -> Claims {
        instances.candidates(id).filter(|other| self.includes(other)).collect()
    }
}
