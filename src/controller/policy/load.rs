//! Loads one policy, publishes its schema, and says when that must be done again.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::Shared};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Tracked, kinds, status, store::Generation};
use crate::{
    api::{POLICY_KIND, PolicyStatus},
    cluster::{Error, SelectionWatch},
    controller::{
        Context,
        resolve::{InputWatches, Resolver},
    },
    failure::{Failure, Retry},
    object::ObjectId,
    policy::{self, Resolve},
    render::Schema,
    report::InvolvedObject,
    runtime::{Trigger, any_of, backoff},
    source::{Artifact, ReadFrom, Tree},
};

/// Policies have no timeout of their own.
pub const TIMEOUT: Duration = Duration::from_mins(1);
/// Nor do they have an interval. This one makes up for a watch that is broken.
const INTERVAL: Duration = Duration::from_mins(5);

/// Discovery shows the kind of a new CRD within this time.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

pub struct LastLoad {
    /// This is the status that the load calls for, but for the count of violating instances.
    pub status: PolicyStatus,
    /// It is there if the load has succeeded.
    pub schema: Option<Arc<Schema>>,
    inputs: InputWatches,
    /// It ends a moment after a CRD has changed, if the policy names a kind that is not served.
    definitions_changed: Shared<Trigger>,
    /// This many loads in a row have failed for a reason that may pass by itself.
    failures: usize,
    due: Instant,
}

impl LastLoad {
    /// Whether loading again would give the same.
    pub fn is_current(&self) -> bool {
        (self.is_watched() || Instant::now() < self.due) && self.outdated().now_or_never().is_none()
    }

    /// Ends when the source, a Secret or a CRD that matters has changed.
    pub fn outdated(&self) -> Trigger {
        any_of([self.inputs.changed(), self.definitions_changed.clone().boxed()])
    }

    /// Returns when to ask again whether this load is current, if nothing changes until then.
    pub fn next_check(&self) -> Instant {
        let now = Instant::now();
        if self.is_watched() && self.due <= now { now + INTERVAL } else { self.due }
    }

    /// A load that has succeeded stays current past its time, for as long as its watch works.
    fn is_watched(&self) -> bool {
        self.schema.is_some() && self.inputs.source_is_watched()
    }
}

/// Instances wait for this, so it takes no slot that they might be holding.
pub(super) async fn load(
    cx: &Context,
    policy: &Tracked,
    previous: Option<LastLoad>,
    stored: &PolicyStatus,
) -> LastLoad {
    let mut inputs = InputWatches::default();
    let mut resolver = Resolver { cx, timeout: TIMEOUT, watches: &mut inputs };
    let earlier = previous.as_ref().and_then(|previous| previous.schema.as_ref());
    let loaded = policy::load(&cx.renderer, &policy.spec, earlier, &mut resolver).await;
    let generation = Generation::of(&policy.metadata);
    let revision = loaded.revision.as_ref().map(|it| it.revision.clone());
    let schema = loaded.schema.clone().into();
    let source = inputs.source().cloned();
    let in_force = cx.policies.publish(&policy.name.name, &generation, schema, revision, source);
    let unserved = kinds::unserved(cx, &policy.spec).await;
    let notes = status::notes(&policy.spec, &unserved.kinds);
    let changed = any_of(unserved.definitions.iter().map(SelectionWatch::changed));
    let definitions_changed = changed.then(|()| sleep(DISCOVERY_LAG)).boxed().shared();

    let (status, event) =
        status::after_load(stored, policy.metadata.generation, &loaded, in_force, &notes);
    if let Some(event) = event {
        let object = InvolvedObject {
            kind: POLICY_KIND,
            namespace: policy.spec.namespace(),
            metadata: &policy.metadata,
            revision: loaded.revision.as_ref(),
        };
        cx.recorder.send(&object, event);
    }
    let (failures, pause) = match &loaded.schema {
        Err(failure) if failure.retry == Retry::Backoff => {
            let failures = previous.map_or(0, |previous| previous.failures).saturating_add(1);
            (failures, backoff::after(failures, Duration::from_secs(1), INTERVAL))
        }
        _ => (0, INTERVAL),
    };
    LastLoad {
        status,
        schema: loaded.schema.ok(),
        inputs,
        definitions_changed,
        failures,
        due: Instant::now() + pause,
    }
}

impl Resolve for Resolver<'_> {
    async fn artifact(&mut self, source: &ObjectId) -> Result<Artifact, Failure> {
        let limit = self.timeout;
        let read = timeout(limit, Resolver::artifact(self, source, ReadFrom::Cache)).await;
        Ok(read.map_err(|_| Error::Timeout(limit))??)
    }

    async fn object(&mut self, id: &ObjectId) -> Result<Option<Value>, Failure> {
        Resolver::object(self, id).await
    }

    async fn fetch(&mut self, artifact: &Artifact) -> Result<Arc<Tree>, Failure> {
        Ok(self.cx.artifacts.fetch(artifact, self.timeout).await?)
    }
}
