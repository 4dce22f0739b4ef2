//! Holds the CuePolicies in force, and the labels of namespaces. A policy is in force from the
//! moment that it is seen, so the instances that it selects wait until it has been loaded.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
    runtime::reflector::{ObjectRef, Store},
};
use tokio::sync::watch::Sender;

use crate::{
    api::PolicySpec,
    cluster::ObjectApi,
    object::{self, Labels, ObjectId},
    policy::{MatchedPolicy, Policy, SchemaState, TargetNamespaces},
    runtime::Trigger,
    source::SourceWatch,
};

#[derive(Default)]
pub struct PolicyStore(Sender<Contents>);

#[derive(Default)]
struct Contents {
    list: ListState,
    policies: BTreeMap<String, Known>,
    /// Namespaces are watched only once some policy selects by their labels.
    namespaces: Option<Store<PartialObjectMeta<Namespace>>>,
}

struct Known {
    generation: Generation,
    policy: Arc<Policy>,
    /// The schema has been loaded from this revision.
    revision: Option<String>,
    /// This is the source as the last load has read it, whether or not that has succeeded.
    source: Option<SourceWatch>,
}

/// Whether we know which policies there are.
#[derive(Default)]
enum ListState {
    #[default]
    Awaited,
    Failed(String),
    Done,
}

/// Tells one version of a policy's spec from any other.
#[derive(Clone, PartialEq, Eq)]
pub struct Generation {
    uid: Option<String>,
    number: Option<i64>,
}

impl Generation {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self { uid: metadata.uid.clone(), number: metadata.generation }
    }
}

/// A policy as the watch has seen it.
pub struct SeenPolicy {
    pub name: String,
    pub generation: Generation,
    pub spec: PolicySpec,
}

/// Why it is not known which policies select a build.
#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    #[error("{0}")]
    NotListed(String),
    #[error("{0}")]
    Namespace(String),
    #[error("the controller is stopping")]
    Stopping,
}

impl PolicyStore {
    /// Waits until every policy that selects the build has been loaded, or has failed to be.
    pub async fn select(
        &self,
        namespaces: &TargetNamespaces,
        api: &ObjectApi,
    ) -> Result<Vec<MatchedPolicy>, SelectError> {
        let mut changes = self.0.subscribe();
        let mut read = HashMap::new();
        loop {
            let unseen = {
                let contents = changes.borrow_and_update();
                let is_unseen = |name: &&String| !contents.knows(name) && !read.contains_key(*name);
                let unseen = namespaces.names().find(is_unseen);
                if unseen.is_none()
                    && let Some(matched) = contents.select_loaded(namespaces, &read)?
                {
                    return Ok(matched);
                }
                unseen
            };
            let Some(name) = unseen else {
                changes.changed().await.map_err(|_| SelectError::Stopping)?;
                continue;
            };
            // The watch may not have seen a new namespace yet, so only the server can say that it
            // does not exist.
            let id = ObjectId::namespace(name);
            let live = api.look_up(&id, "v1").await;
            let live =
                live.map_err(|error| SelectError::Namespace(error.about(&id, "read").message))?;
            read.insert(name.clone(), live.as_ref().map(object::labels));
        }
    }

    /// Ends when other policies, or other versions of them, select the build.
    pub fn changed(
        &self,
        namespaces: Arc<TargetNamespaces>,
        matched: Vec<MatchedPolicy>,
    ) -> Trigger {
        // The instance's own namespace does exist, so not knowing it means that the watch lags.
        self.until(move |contents| {
            contents.knows(namespaces.home())
                && contents.select(&namespaces, &HashMap::new()) != matched
        })
    }

    /// Ends when each policy of this source that selects the build has tried to load the artifact
    /// that the build has read, or a later one.
    pub fn caught_up(
        &self,
        namespaces: Arc<TargetNamespaces>,
        source: ObjectId,
        read: SourceWatch,
    ) -> Trigger {
        self.until(move |contents| {
            let behind = contents.policies.values().filter(|known| {
                known.source.as_ref().is_some_and(|loaded| loaded.is_behind(&read))
                    && known.policy.spec.source_ref.id("") == source
            });
            contents.select_among(behind, &namespaces, &HashMap::new()).is_empty()
        })
    }

    /// Ends when the policy is gone, or has another spec.
    pub(super) fn superseded(&self, name: &str, generation: Generation) -> Trigger {
        let name = name.to_owned();
        self.until(move |contents| {
            contents.policies.get(&name).is_none_or(|now| now.generation != generation)
        })
    }

    /// Takes what was loaded for this generation, unless the policy has changed meanwhile. A failure
    /// leaves a loaded schema in force. Returns the revision of the schema that is, if there is one.
    pub(super) fn publish(
        &self,
        name: &str,
        generation: &Generation,
        schema: SchemaState,
        revision: Option<String>,
        source: Option<SourceWatch>,
    ) -> Option<String> {
        let mut in_force = None;
        self.0.send_if_modified(|contents| {
            let known = contents.policies.get_mut(name);
            let Some(known) = known.filter(|known| known.generation == *generation) else {
                return false;
            };
            let was_behind = known.source.as_ref().is_some_and(SourceWatch::has_changed);
            known.source = source;
            let is_loaded = matches!(schema, SchemaState::Loaded(_));
            if is_loaded {
                known.revision = revision;
            }
            in_force.clone_from(&known.revision);
            let is_replaced = known.policy.schema != schema && (is_loaded || in_force.is_none());
            if is_replaced {
                let spec = known.policy.spec.clone();
                known.policy = Arc::new(Policy { name: name.to_owned(), spec, schema });
            }
            is_replaced || was_behind
        });
        in_force
    }

    pub(super) fn update(&self, seen: SeenPolicy) {
        self.0.send_if_modified(|contents| contents.update(seen));
    }

    pub(super) fn remove(&self, name: &str) {
        self.0.send_if_modified(|contents| contents.policies.remove(name).is_some());
    }

    /// Takes a whole list in one step.
    pub(super) fn replace(&self, listed: Vec<SeenPolicy>) {
        self.0.send_modify(|contents| {
            contents.policies.retain(|name, _| listed.iter().any(|seen| seen.name == *name));
            for seen in listed {
                contents.update(seen);
            }
            contents.list = ListState::Done;
        });
    }

    /// Once there has been a list, its policies stay in force while the watch is down.
    pub(super) fn note_list_failed(&self, message: String) {
        if !matches!(self.0.borrow().list, ListState::Done) {
            self.0.send_modify(|contents| contents.list = ListState::Failed(message));
        }
    }

    pub(super) fn needs_namespaces(&self) -> bool {
        self.0.borrow().needs_namespaces()
    }

    pub(super) fn use_namespaces(&self, namespaces: Store<PartialObjectMeta<Namespace>>) {
        self.0.send_modify(|contents| contents.namespaces = Some(namespaces));
    }

    /// Has every waiting instance compare its selection again, and returns how many there are.
    pub(super) fn note_namespaces_changed(&self) -> usize {
        self.0.send_modify(|_| {});
        self.0.receiver_count()
    }

    fn until(&self, test: impl Fn(&Contents) -> bool + Send + 'static) -> Trigger {
        let mut changes = self.0.subscribe();
        async move { drop(changes.wait_for(test).await) }.boxed()
    }
}

/// These are the labels of namespaces that the server was asked for, if they exist.
type ReadLabels = HashMap<String, Option<Labels>>;

impl Contents {
    /// Returns whether the policy is new, or has a new spec.
    fn update(&mut self, SeenPolicy { name, generation, spec }: SeenPolicy) -> bool {
        if self.policies.get(&name).is_some_and(|known| known.generation == generation) {
            return false;
        }
        let policy = Policy { name: name.clone(), spec, schema: SchemaState::Loading };
        self.policies.insert(
            name,
            Known { generation, policy: Arc::new(policy), revision: None, source: None },
        );
        true
    }

    fn needs_namespaces(&self) -> bool {
        self.policies.values().any(|known| known.policy.spec.namespace_selector.is_some())
    }

    /// Whether we know all that the policies need to know of the namespace.
    fn knows(&self, namespace: &str) -> bool {
        !self.needs_namespaces() || self.namespace(namespace).is_some()
    }

    fn namespace(&self, name: &str) -> Option<Arc<PartialObjectMeta<Namespace>>> {
        self.namespaces.as_ref()?.get(&ObjectRef::new(name))
    }

    fn select(&self, namespaces: &TargetNamespaces, read: &ReadLabels) -> Vec<MatchedPolicy> {
        self.select_among(self.policies.values(), namespaces, read)
    }

    fn select_among<'a>(
        &self,
        known: impl Iterator<Item = &'a Known>,
        namespaces: &TargetNamespaces,
        read: &ReadLabels,
    ) -> Vec<MatchedPolicy> {
        namespaces.select(known.map(|known| &known.policy), |name| match self.namespace(name) {
            Some(namespace) => Some(namespace.labels().clone()),
            None => read.get(name)?.clone(),
        })
    }

    /// Returns nothing while the list, or a policy that selects the build, is still awaited.
    fn select_loaded(
        &self,
        namespaces: &TargetNamespaces,
        read: &ReadLabels,
    ) -> Result<Option<Vec<MatchedPolicy>>, SelectError> {
        match &self.list {
            ListState::Awaited => Ok(None),
            ListState::Failed(message) => Err(SelectError::NotListed(message.clone())),
            ListState::Done => {
                let matched = self.select(namespaces, read);
                let is_loading =
                    matched.iter().any(|one| one.policy.schema == SchemaState::Loading);
                Ok((!is_loading).then_some(matched))
            }
        }
    }
}
