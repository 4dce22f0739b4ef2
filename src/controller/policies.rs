//! The CuePolicies in force, and the labels of the namespaces that they select.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    core::{ApiResource, PartialObjectMeta},
    runtime::watcher::Event,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Context, policy};
use crate::{
    api::{CuePolicy, POLICY_KIND, RawObject},
    cluster::Cluster,
    object::{Labels, ObjectId},
    policy::{MatchedPolicy, Policy, TargetNamespaces},
    runtime::{Trigger, watch as watch_errors},
};

/// How soon a cluster without our CRD is asked again.
const ABSENT: Duration = Duration::from_secs(15);

pub struct Policies(watch::Sender<Known>);

#[derive(Default)]
struct Known {
    /// Whether the policies have been listed, or else why that failed.
    listed: Option<Result<(), String>>,
    /// Each one's UID and generation, and whether it has been tried at those.
    policies: BTreeMap<String, (Identity, bool, Arc<Policy>)>,
    namespaces: HashMap<String, Labels>,
}

pub type Identity = (Option<String>, Option<i64>);

impl Known {
    fn select(
        &self,
        footprint: &TargetNamespaces,
        more: &HashMap<&String, Labels>,
    ) -> Vec<MatchedPolicy> {
        let policies: Vec<_> =
            self.policies.values().map(|(.., policy)| Arc::clone(policy)).collect();
        footprint.select(&policies, |name| {
            self.namespaces.get(name).or_else(|| more.get(&name.to_owned())).cloned()
        })
    }

    fn has_selectors(&self) -> bool {
        self.policies.values().any(|(.., policy)| policy.spec.namespace_selector.is_some())
    }
}

impl Policies {
    pub fn new(is_off: bool) -> Self {
        Self(watch::Sender::new(Known { listed: is_off.then_some(Ok(())), ..Known::default() }))
    }

    /// Waits until every policy that selects the build has been loaded, or has failed to be.
    pub async fn select(
        &self,
        footprint: &TargetNamespaces,
        cluster: Cluster,
    ) -> Result<Vec<MatchedPolicy>, String> {
        let (mut receiver, mut read) = (self.0.subscribe(), HashMap::new());
        let mut asked = Vec::new();
        loop {
            let unseen = {
                let known = receiver.borrow_and_update();
                let unseen = footprint.names().find(|name| {
                    known.has_selectors()
                        && !known.namespaces.contains_key(*name)
                        && !asked.contains(name)
                });
                if unseen.is_none() && known.listed.clone().transpose()?.is_some() {
                    let selection = known.select(footprint, &read);
                    if selection.iter().all(|selected| known.policies[&selected.policy.name].1) {
                        return Ok(selection);
                    }
                }
                unseen
            };
            // The watch may not have seen a new namespace yet, and its absence must be certain.
            if let Some(name) = unseen {
                let id = ObjectId::new("", "Namespace", "", name);
                let live = cluster
                    .with_timeout()
                    .look_up(&id, "v1")
                    .await
                    .map_err(|error| error.about(&id, "read").message)?;
                read.extend(live.map(|mut live| {
                    (
                        name,
                        serde_json::from_value(live["metadata"]["labels"].take())
                            .unwrap_or_default(),
                    )
                }));
                asked.push(name);
            } else if receiver.changed().await.is_err() {
                return Err("the controller is stopping".into());
            }
        }
    }

    /// Ends when other policies, or other versions of them, select the build.
    pub fn changed(
        &self,
        footprint: Arc<TargetNamespaces>,
        selected: Vec<MatchedPolicy>,
    ) -> Trigger {
        let mut receiver = self.0.subscribe();
        let differs = move |known: &Known| {
            let is_seen = !known.has_selectors() || known.namespaces.contains_key(footprint.home());
            is_seen && known.select(&footprint, &HashMap::new()) != selected
        };
        async move { drop(receiver.wait_for(differs).await) }.boxed()
    }

    /// Takes what a policy's task has loaded, unless the policy has changed meanwhile.
    pub fn publish(&self, identity: &Identity, policy: Policy) {
        self.0.send_if_modified(|known| {
            let Some((_, is_tried, current)) =
                known.policies.get_mut(&policy.name).filter(|(current, ..)| current == identity)
            else {
                return false;
            };
            let is_new = !*is_tried || current.schema != policy.schema;
            if is_new {
                (*is_tried, *current) = (true, policy.into());
            }
            is_new
        });
    }
}

type Tasks = HashMap<String, (Identity, AbortOnDropHandle<()>)>;

/// Keeps one task for each CuePolicy.
pub async fn follow(cx: Arc<Context>) {
    if cx.flags.no_cluster_policies {
        return;
    }
    let api = Api::<RawObject>::all_with(
        cx.clusters.client().clone(),
        &ApiResource::erase::<CuePolicy>(&()),
    );
    let mut events = watch_errors::follow(api, watch_errors::Recovery::Resume);
    let (mut tasks, mut listed, mut labels) = (Tasks::new(), Vec::new(), None);
    let known = &cx.policies.0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(stored)) => listed.push(stored),
            Ok(Event::InitDone) => replace(&cx, &mut tasks, std::mem::take(&mut listed)),
            Ok(Event::Apply(stored)) => {
                known.send_if_modified(|known| admit(&cx, known, &mut tasks, stored));
            }
            Ok(Event::Delete(stored)) => {
                tasks.remove(&stored.name().name);
                known.send_modify(|known| drop(known.policies.remove(&stored.name().name)));
            }
            // Where the kind does not exist, neither does a policy.
            Err(error) if watch_errors::Fault::of(&error) == watch_errors::Fault::NotServed => {
                replace(&cx, &mut tasks, Vec::new());
                tokio::time::sleep(ABSENT).await;
            }
            Err(error) => {
                watch_errors::log(POLICY_KIND, &error);
                let cure = if watch_errors::Fault::of(&error) == watch_errors::Fault::Forbidden {
                    "; apply the controller's RBAC, or start it with --no-cluster-policies"
                } else {
                    ""
                };
                if known.borrow().listed != Some(Ok(())) {
                    known.send_modify(|known| {
                        known.listed = Some(Err(format!("{}{cure}", watch_errors::text(&error))));
                    });
                }
            }
        }
        if labels.is_none() && known.borrow().has_selectors() {
            labels = Some(AbortOnDropHandle::new(tokio::spawn(follow_namespaces(Arc::clone(&cx)))));
        }
    }
}

fn replace(cx: &Arc<Context>, tasks: &mut Tasks, listed: Vec<RawObject>) {
    tasks.retain(|name, _| listed.iter().any(|stored| stored.name().name == *name));
    cx.policies.0.send_modify(|known| {
        known.policies.retain(|name, _| tasks.contains_key(name));
        for stored in listed {
            admit(cx, known, tasks, stored);
        }
        known.listed = Some(Ok(()));
    });
}

/// Returns whether the policy is new or has changed.
fn admit(cx: &Arc<Context>, known: &mut Known, tasks: &mut Tasks, stored: RawObject) -> bool {
    let (name, identity) =
        (stored.name().name, (stored.metadata.uid.clone(), stored.metadata.generation));
    if tasks.get(&name).is_some_and(|(current, _)| *current == identity) {
        return false;
    }
    let loading = Policy {
        name: name.clone(),
        spec: policy::spec(&stored),
        schema: crate::policy::SchemaState::Loading,
    };
    known.policies.insert(name.clone(), (identity.clone(), false, loading.into()));
    let serve = policy::serve(Arc::clone(cx), identity.clone(), stored)
        .instrument(tracing::error_span!("policy", controllerKind = POLICY_KIND, name));
    tasks.insert(name, (identity, AbortOnDropHandle::new(tokio::spawn(serve))));
    true
}

async fn follow_namespaces(cx: Arc<Context>) {
    let api = Api::<PartialObjectMeta<Namespace>>::all(cx.clusters.client().clone());
    let (mut events, mut listed) = (watch_errors::required("Namespace", api), HashMap::new());
    while let Some(event) = events.next().await {
        cx.policies.0.send_if_modified(|known| match event {
            Event::Init => !std::mem::take(&mut listed).is_empty(),
            Event::InitApply(namespace) => {
                listed.insert(namespace.name_any(), namespace.labels().clone()).is_some()
            }
            Event::InitDone => {
                std::mem::replace(&mut known.namespaces, std::mem::take(&mut listed))
                    != known.namespaces
            }
            Event::Apply(namespace) => {
                known.namespaces.insert(namespace.name_any(), namespace.labels().clone()).as_ref()
                    != Some(namespace.labels())
            }
            Event::Delete(namespace) => known.namespaces.remove(&namespace.name_any()).is_some(),
        });
    }
}
