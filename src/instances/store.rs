//! Every CueInstance, as last seen: who claims what, and who waits for whom.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures::FutureExt;
use kube::{Api, Client, core::ApiResource};
use tokio::sync::watch;

use crate::{
    api::{CueInstance, Instance, RawObject},
    cluster::Error,
    object::{NamespacedName, is_name},
    runtime::{Trigger, lock},
};

type Latest = Option<Arc<Instance>>;

pub struct InstanceStore {
    client: Client,
    instances: Mutex<HashMap<NamespacedName, watch::Sender<Latest>>>,
    /// The resourceVersion up to which the watch has delivered everything.
    watched: watch::Sender<u64>,
}

impl InstanceStore {
    pub fn new(client: Client) -> Self {
        Self { client, instances: Mutex::default(), watched: watch::Sender::new(0) }
    }

    pub fn api(&self, namespace: Option<&str>) -> Api<RawObject> {
        let (client, resource) = (self.client.clone(), ApiResource::erase::<CueInstance>(&()));
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    /// Takes the answer to a read or write, which may be ahead of the watch. Returns the newest copy.
    pub fn refresh(&self, stored: RawObject) -> Arc<Instance> {
        let instance = Arc::new(Instance::from(stored));
        let instances = lock(&self.instances);
        // Only the watch adds an instance, or a late answer could bring back a deleted one.
        let slot = instances.get(&instance.name).filter(|slot| {
            slot.borrow().as_ref().is_some_and(|old| old.metadata.uid == instance.metadata.uid)
        });
        slot.map_or_else(|| Arc::clone(&instance), |slot| advance(slot, Arc::clone(&instance)))
    }

    /// Takes a watch event.
    pub fn update(&self, stored: RawObject) -> Arc<Instance> {
        let instance = Arc::new(Instance::from(stored));
        let version = instance.version();
        let latest =
            advance(lock(&self.instances).entry(instance.name.clone()).or_default(), instance);
        self.watched.send_replace(version);
        latest
    }

    pub fn remove(&self, name: &NamespacedName) {
        let mut instances = lock(&self.instances);
        instances.get(name).map(|slot| slot.send_replace(None));
        instances.retain(|_, slot| slot.borrow().is_some() || slot.receiver_count() > 0);
        self.watched.send_modify(|_| {});
    }

    /// Takes a whole list in one step.
    pub fn replace(&self, listed: Vec<Arc<Instance>>) {
        let mut instances = lock(&self.instances);
        let names: HashSet<_> = listed.iter().map(|instance| instance.name.clone()).collect();
        for (_, slot) in instances.iter().filter(|(name, _)| !names.contains(name)) {
            slot.send_replace(None);
        }
        let version = listed.iter().map(|instance| instance.version()).max().unwrap_or(0);
        for instance in listed {
            advance(instances.entry(instance.name.clone()).or_default(), instance);
        }
        self.watched.send_replace(version);
    }

    /// Waits until every write up to the given one is known.
    pub async fn catch_up(&self, version: u64) {
        let _ = self.watched.subscribe().wait_for(|watched| *watched >= version).await;
    }

    /// Changes with every watch event.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.watched.subscribe()
    }

    pub fn get(&self, name: &NamespacedName) -> Latest {
        lock(&self.instances).get(name)?.borrow().clone()
    }

    /// Asks the server, for when being out of date would do harm.
    pub async fn read(&self, name: &NamespacedName) -> Result<Latest, Error> {
        if !is_name(&name.name) || !is_name(&name.namespace) {
            return Ok(None);
        }
        Ok(self
            .api(Some(&name.namespace))
            .get_opt(&name.name)
            .await?
            .map(|stored| self.refresh(stored)))
    }

    pub fn all(&self) -> Vec<Arc<Instance>> {
        lock(&self.instances).values().filter_map(|slot| slot.borrow().clone()).collect()
    }

    pub fn subscribe(&self, name: &NamespacedName) -> watch::Receiver<Latest> {
        lock(&self.instances).entry(name.clone()).or_default().subscribe()
    }

    /// Ends when the named instance, or its absence, passes the test.
    pub fn until(
        &self,
        name: &NamespacedName,
        test: impl Fn(Option<&Instance>) -> bool + Send + 'static,
    ) -> Trigger {
        let mut receiver = self.subscribe(name);
        async move { drop(receiver.wait_for(move |latest| test(latest.as_deref())).await) }.boxed()
    }
}

fn advance(slot: &watch::Sender<Latest>, instance: Arc<Instance>) -> Arc<Instance> {
    let newer = slot.borrow().clone().filter(|known| {
        known.version() >= instance.version() && known.metadata.uid == instance.metadata.uid
    });
    newer.unwrap_or_else(|| {
        slot.send_replace(Some(Arc::clone(&instance)));
        instance
    })
}
