//! Remembers what a reconcile has started from. A change to any of it makes a waiting reconcile
//! give way, and starts the next one once this one has ended.

use std::sync::Arc;

use futures::{FutureExt, future::Shared};

use crate::{
    api::{APPROVE, EXPEDITE, PIN},
    controller::{Context, resolve::InputWatches},
    instances::Instance,
    object::{NamespacedName, REQUESTED_AT},
    policy::{MatchedPolicy, TargetNamespaces},
    runtime::{Trigger, any_of},
};

pub struct Triggers {
    pub inputs: InputWatches,
    cx: Arc<Context>,
    name: NamespacedName,
    intent: Intent,
    restores: u32,
    requests: Requests,
    has_finalizer: bool,
    /// These have selected the build, and each release that was checked.
    policies: Vec<(Arc<TargetNamespaces>, Vec<MatchedPolicy>)>,
    others: Vec<Shared<Trigger>>,
    cancellations: Vec<Shared<Trigger>>,
}

/// The values of the annotations by which a user asks for something.
#[derive(Clone, PartialEq)]
struct Requests([Option<String>; 4]);

impl Requests {
    fn of(instance: &Instance) -> Self {
        let keys = [REQUESTED_AT, APPROVE, EXPEDITE, PIN];
        Self(keys.map(|key| instance.annotation(key).map(str::to_owned)))
    }
}

/// What the user wants of an instance, as far as its metadata tells.
#[derive(Clone, PartialEq)]
struct Intent {
    uid: Option<String>,
    generation: i64,
    is_deleting: bool,
}

impl Intent {
    fn of(instance: &Instance) -> Self {
        Self {
            uid: instance.metadata.uid.clone(),
            generation: instance.generation(),
            is_deleting: instance.is_deleting(),
        }
    }
}

impl Triggers {
    pub fn new(cx: &Arc<Context>, instance: &Instance) -> Self {
        Self {
            inputs: InputWatches::default(),
            cx: Arc::clone(cx),
            name: instance.name.clone(),
            intent: Intent::of(instance),
            restores: cx.instances.restores(),
            has_finalizer: false,
            requests: Requests::of(instance),
            policies: Vec::new(),
            others: Vec::new(),
            cancellations: Vec::new(),
        }
    }

    /// From now on, losing the finalizer is a reason for a new reconcile. `kubectl replace` drops it.
    pub fn note_finalizer(&mut self) {
        self.has_finalizer = true;
    }

    pub fn note_policies(&mut self, namespaces: &Arc<TargetNamespaces>, matched: &[MatchedPolicy]) {
        self.policies.push((Arc::clone(namespaces), matched.to_vec()));
    }

    /// From now on, this is a reason for a new reconcile too.
    pub fn also(&mut self, trigger: Trigger) {
        self.others.push(trigger.shared());
    }

    /// From now on, this cuts work short too.
    pub fn cancel_on(&mut self, trigger: Trigger) {
        self.cancellations.push(trigger.shared());
    }

    /// Ends when work on the instance has become pointless: it has a new spec, it is being deleted,
    /// it has left this shard, its cluster is down, etcd has been restored, or the process is
    /// shutting down.
    pub fn cancelled(&self) -> Trigger {
        any_of(self.cancellations(|_| false))
    }

    /// Ends when other CuePolicies, or other versions of them, select the build.
    pub fn policies_changed(&self) -> Trigger {
        any_of(self.policy_changes())
    }

    /// Ends at any reason for a new reconcile.
    pub fn any(&self) -> Trigger {
        any_of(self.all_but_source().chain(self.inputs.source_changed()))
    }

    pub fn any_but_source(&self) -> Trigger {
        any_of(self.all_but_source())
    }

    /// Every instance at rest holds these, so they are kept few and in one flat list.
    fn all_but_source(&self) -> impl Iterator<Item = Trigger> {
        let handled = self.requests.clone();
        let had_finalizer = self.has_finalizer;
        let is_requested = move |now: &Instance| {
            Requests::of(now) != handled || (had_finalizer && !now.has_finalizer())
        };
        let others = self.others.iter().cloned().map(FutureExt::boxed);
        let inputs = self.inputs.objects_changed().chain(self.policy_changes());
        self.cancellations(is_requested).chain(inputs).chain(others)
    }

    /// One of the triggers also ends when the instance passes the test.
    fn cancellations(
        &self,
        test: impl Fn(&Instance) -> bool + Send + 'static,
    ) -> impl Iterator<Item = Trigger> {
        let intent = self.intent.clone();
        let cx = Arc::clone(&self.cx);
        let restores = self.restores;
        let still_holds = move |now: &Instance| {
            cx.serves(now) && Intent::of(now) == intent && cx.instances.restores() == restores
        };
        let changed =
            move |now: Option<&Instance>| now.is_none_or(|it| !still_holds(it) || test(it));
        let changed = self.cx.instances.until(&self.name, changed);
        let shutdown = self.cx.shutdown.clone().cancelled_owned().boxed();
        [changed, shutdown]
            .into_iter()
            .chain(self.cancellations.iter().cloned().map(FutureExt::boxed))
    }

    fn policy_changes(&self) -> impl Iterator<Item = Trigger> {
        let policies = self.policies.iter().cloned();
        policies.map(|(namespaces, matched)| self.cx.policies.changed(namespaces, matched))
    }
}

/// Ends when this shard serves an instance of that name. The store can show that one has left before
/// the watch does, and a new list may then miss both its leaving and its return.
pub fn served_again(cx: &Arc<Context>, name: &NamespacedName) -> Trigger {
    let context = Arc::clone(cx);
    cx.instances.until(name, move |now| now.is_some_and(|now| context.serves(now)))
}
