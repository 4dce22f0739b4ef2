//! Watches CueInstances. All of them go into the instance store, and those of this shard also into
//! the queue. It runs as a task of its own, since reconciles wait for it to catch up.

use std::{collections::BTreeSet, sync::Arc};

use futures::StreamExt;
use kube::runtime::watcher::Event;

use super::{Reconciler, Tracked, state::InstanceState};
use crate::{api::KIND, object::NamespacedName, runtime::watch};

pub(super) async fn follow(reconciler: Arc<Reconciler>) {
    let Reconciler { cx, queue } = &*reconciler;
    let store = &cx.instances;
    let mut events = watch::required(KIND, store.api(cx.namespace.as_deref()));
    let mut listed = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Init => {
                store.begin_list();
                listed.clear();
            }
            Event::InitApply(raw) => listed.push(store.parse_listed(raw)),
            Event::InitDone => {
                store.replace(std::mem::take(&mut listed));
                let served = store.select(|instance| cx.serves(instance));
                let names = served.iter().map(|instance| instance.name.clone());
                for name in names.chain(queue.names()).collect::<BTreeSet<_>>() {
                    track(&reconciler, &name);
                }
                tracing::info!(instances = served.len(), "watching");
            }
            Event::Apply(raw) => track(&reconciler, &store.update(raw).name),
            Event::Delete(raw) => {
                store.remove(&raw.name());
                track(&reconciler, &raw.name());
            }
        }
    }
}

/// Makes the queue agree with the store on which instance, if any, we serve under this name.
fn track(Reconciler { cx, queue }: &Reconciler, name: &NamespacedName) {
    let served = cx.instances.get(name).filter(|instance| cx.serves(instance));
    if let Some(tracked) = queue.get(name) {
        if served.as_ref().is_some_and(|instance| instance.metadata.uid == tracked.uid) {
            return;
        }
        queue.remove(name);
        cx.forget(name);
    }
    if let Some(instance) = served {
        let state = Arc::new(InstanceState::default().into());
        queue.insert(name, Tracked { uid: instance.metadata.uid.clone(), state });
    }
}
