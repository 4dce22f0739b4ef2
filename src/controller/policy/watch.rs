//! Watches CuePolicies, and the namespaces that they may select. A policy goes into the store
//! before it goes into the queue, so that no instance slips past it while it is being loaded.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    core::{ApiResource, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef},
        watcher::Event,
    },
};
use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    PolicyState, Reconciler, Tracked,
    store::{Generation, SeenPolicy},
};
use crate::{
    api::{CuePolicy, Mode, POLICY_KIND, PolicySpec, RawObject},
    controller::Context,
    runtime::watch::{self, Fault, Need},
};

/// A cluster without our CRD is asked again after this.
const ABSENT: Duration = Duration::from_secs(15);
/// A change of labels wakes every instance, so the more there are, the longer further ones gather.
const PAUSE_PER_INSTANCE: Duration = Duration::from_micros(100);

pub(super) fn api(cx: &Context) -> Api<RawObject> {
    Api::all_with(cx.clusters.client().clone(), &ApiResource::erase::<CuePolicy>(&()))
}

pub(super) async fn follow(reconciler: Arc<Reconciler>) {
    let Reconciler { cx, queue } = &*reconciler;
    let mut events = watch::follow(api(cx), Need::Required);
    let mut listed = Vec::new();
    let mut namespaces = None;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(raw)) => listed.push(raw),
            Ok(Event::InitDone) => replace(&reconciler, &std::mem::take(&mut listed)),
            Ok(Event::Apply(raw)) => {
                cx.policies.update(seen(&raw));
                track(&reconciler, &raw);
            }
            Ok(Event::Delete(raw)) => {
                cx.policies.remove(&raw.name().name);
                queue.remove(&raw.name());
            }
            // Where the kind does not exist, neither does a policy.
            Err(error) if Fault::of(&error) == Fault::NotServed => {
                replace(&reconciler, &[]);
                sleep(ABSENT).await;
            }
            Err(error) => {
                watch::log(POLICY_KIND, &error);
                let cure = match Fault::of(&error) {
                    Fault::Forbidden => {
                        "; apply the controller's RBAC, or start it with --no-cluster-policies"
                    }
                    _ => "",
                };
                cx.policies.note_list_failed(format!("{error}{cure}"));
            }
        }
        if namespaces.is_none() && cx.policies.needs_namespaces() {
            let task = tokio::spawn(follow_namespaces(Arc::clone(cx)));
            namespaces = Some(AbortOnDropHandle::new(task));
        }
    }
}

fn replace(reconciler: &Reconciler, listed: &[RawObject]) {
    reconciler.cx.policies.replace(listed.iter().map(seen).collect());
    for name in reconciler.queue.names() {
        let tracked = reconciler.queue.get(&name);
        // A restore of etcd can bring back an older status, which only a fresh start writes over.
        let is_as_stored = |raw: &RawObject| {
            let state = tracked.as_ref().and_then(|tracked| tracked.state.try_lock().ok());
            state.is_none_or(|state| raw.status().ok().as_ref() == Some(&state.stored))
        };
        if !listed.iter().any(|raw| raw.name() == name && is_as_stored(raw)) {
            reconciler.queue.remove(&name);
        }
    }
    for raw in listed {
        track(reconciler, raw);
    }
}

/// Queues the policy if it is new, or has a new spec.
fn track(Reconciler { queue, .. }: &Reconciler, raw: &RawObject) {
    let name = raw.name();
    let generation = Generation::of(&raw.metadata);
    if queue.get(&name).is_some_and(|tracked| Generation::of(&tracked.metadata) == generation) {
        return;
    }
    let state = PolicyState { stored: raw.status().unwrap_or_default(), ..PolicyState::default() };
    let metadata = raw.metadata.clone();
    queue.insert(
        &name,
        Tracked { name: name.clone(), metadata, spec: spec(raw), state: state.into() },
    );
}

fn seen(raw: &RawObject) -> SeenPolicy {
    SeenPolicy { name: raw.name().name, generation: Generation::of(&raw.metadata), spec: spec(raw) }
}

/// A policy whose spec cannot be read selects everything and cannot be loaded, so it fails closed.
fn spec(raw: &RawObject) -> PolicySpec {
    raw.spec().unwrap_or(PolicySpec { mode: Mode::Fail, ..PolicySpec::default() })
}

async fn follow_namespaces(cx: Arc<Context>) {
    let (store, mut writer) = reflector::store();
    cx.policies.use_namespaces(store.clone());
    let api = Api::<PartialObjectMeta<Namespace>>::all(cx.clusters.client().clone());
    let mut events = watch::required("Namespace", api).map(Ok).modify(|namespace| {
        namespace.metadata.annotations = None;
        namespace.metadata.managed_fields = None;
    });
    let has_changed = Notify::new();
    let follow = async {
        while let Some(Ok(event)) = events.next().await {
            // Every instance compares its selection at a change, so other edits are not passed on.
            let changes_labels = match &event {
                Event::Init | Event::InitApply(_) => false,
                Event::InitDone | Event::Delete(_) => true,
                Event::Apply(new) => store
                    .get(&ObjectRef::from_obj(new))
                    .is_none_or(|old| old.labels() != new.labels()),
            };
            writer.apply_watcher_event(&event);
            if changes_labels {
                has_changed.notify_one();
            }
        }
    };
    let announce = async {
        loop {
            has_changed.notified().await;
            let woken = cx.policies.note_namespaces_changed();
            sleep(PAUSE_PER_INSTANCE * u32::try_from(woken).unwrap_or(0)).await;
        }
    };
    tokio::select! { () = follow => {}, () = announce => {} }
}
