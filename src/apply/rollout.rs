//! Brings a cluster in line with a plan: wave by wave, then prune, then health.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;

use super::{DesiredState, LiveCache, desired::DesiredObject, live_cache::Standing, wait::Subject};
use crate::{
    api::{Instance, Inventory, Reason, Target},
    cluster::Cluster,
    failure::{Abort, Failure, Retry},
    health::Evaluator,
    instances::InstanceStore,
    object::{GroupKind, ObjectId},
    runtime::{Trigger, lock},
    text::list,
};

pub struct Settings {
    /// How many requests one rollout has in flight.
    pub concurrency: usize,
    /// How long a prune waits for other instances of the source.
    pub prune_wait: Duration,
    /// Kinds that get a stage of their own, before the rest.
    pub early_kinds: Vec<GroupKind>,
}

/// Whoever runs a rollout keeps its inventory, and decides when it must give way.
pub trait Supervisor: Send + Sync {
    /// Makes the inventory durable. Fails if someone else has written it meanwhile.
    fn store(&mut self, inventory: &Inventory) -> impl Future<Output = Result<(), Abort>> + Send;

    /// Waits until the directory holds every write that came before our last one.
    fn catch_up(&mut self) -> impl Future<Output = Result<(), Abort>> + Send;

    /// Called before each piece of work.
    fn work(&mut self) -> impl Future<Output = Result<(), Abort>> + Send;

    /// Called before new objects are created, which is pointless for a revision that is outdated.
    fn may_create(&mut self) -> Result<(), Abort>;

    /// Waits for `until`, and meanwhile shows the inventory and what is awaited.
    fn wait(
        &mut self,
        inventory: &Inventory,
        message: &str,
        until: Trigger,
    ) -> impl Future<Output = Result<(), Abort>> + Send;

    fn tell(&mut self, news: News);
}

pub enum News {
    Changed(Change),
    /// Drift was undone. The text names the object and its fields.
    Corrected(String),
    Warning(Reason, String),
}

pub struct Change {
    pub id: ObjectId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    Configured,
    Deleted,
    /// It left the inventory, and stays in the cluster.
    Skipped,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = if self.action == Action::Skipped {
            ", as it or an object in it opts out of pruning"
        } else {
            ""
        };
        write!(f, "{} {}{why}", self.id, format!("{:?}", self.action).to_lowercase())
    }
}

/// What a rollout has to tell besides its changes, however it ends.
#[derive(Default)]
pub struct Findings {
    /// A line for each object that has drifted and is left so.
    pub drifted: Vec<String>,
    /// Why some stale objects are still there.
    pub prune_pending: Vec<String>,
    /// The first wave that was not applied, because policy dropped an object below it.
    pub held_wave: Option<i32>,
    /// Whether everything that was to be checked is healthy. `None` if nothing was.
    pub healthy: Option<bool>,
    /// Whether a new manifest was written or an object deleted.
    pub changed: bool,
    /// Objects whose drift cannot be undone. They fail the rollout, but hold up no other object.
    pub(super) uncorrected: Vec<Failure>,
    /// Whether it was interrupted while it waited for health.
    pub was_waiting: bool,
    /// Each ends when it is worth running again.
    wakers: Mutex<Vec<Trigger>>,
}

impl Findings {
    pub fn wake_on(&self, wakers: impl IntoIterator<Item = Trigger>) {
        lock(&self.wakers).extend(wakers);
    }

    pub fn take_wakers(&self) -> Vec<Trigger> {
        std::mem::take(&mut lock(&self.wakers))
    }
}

pub struct Rollout<'a, H> {
    pub cluster: Cluster,
    pub api: crate::cluster::ObjectApi,
    pub target: Target,
    pub instance: Arc<Instance>,
    /// The revision that the instance's siblings must have built before it prunes.
    pub revision: Option<&'a str>,
    pub settings: &'a Settings,
    pub directory: &'a InstanceStore,
    pub evaluator: &'a Evaluator,
    pub memory: &'a mut LiveCache,
    pub inventory: &'a mut Inventory,
    pub findings: &'a mut Findings,
    pub host: &'a mut H,
}

impl<H: Supervisor> Rollout<'_, H> {
    pub async fn run(&mut self, plan: &DesiredState) -> Result<(), Abort> {
        self.memory.review(plan, &self.cluster, self.directory);
        self.check_kinds(plan).await?;
        let applied = self.apply_waves(plan).await;
        let lost = self.survey(plan);
        let mut failures = std::mem::take(&mut self.findings.uncorrected);
        let applied = match applied {
            Err(Abort::Failed(failure)) => {
                failures.insert(0, failure);
                &[]
            }
            other => &plan.objects[..other?],
        };
        Failure::all(failures).map_or(Ok(()), Err)?;
        if self.findings.held_wave.is_none() {
            self.prune(plan).await?;
        }
        if !lost.is_empty() {
            let message =
                format!("{}; declare it in one instance, or alike in both", lost.join("\n"));
            return Err(
                Failure::new(Reason::OwnershipConflict, Retry::RetryInterval, message).into()
            );
        }
        let spec = &self.instance.spec;
        let namespace = spec.target_namespace.as_deref().unwrap_or(&self.instance.name.namespace);
        let subjects = if spec.wait {
            self.subjects(applied)
        } else {
            spec.health_checks.iter().map(|check| Subject::named(check, namespace)).collect()
        };
        if spec.wait || !subjects.is_empty() {
            self.await_health(subjects, "").await?;
            self.findings.healthy = Some(true);
        }
        Ok(())
    }

    /// Returns how many of the plan's objects are in the waves that were applied.
    async fn apply_waves(&mut self, plan: &DesiredState) -> Result<usize, Abort> {
        let mut done = 0;
        let (reached, held) = plan.reached();
        for wave in reached.chunk_by(|a, b| a.wave == b.wave) {
            let lower = &plan.objects[..done];
            // A wave that this build has reached before has its drift corrected without a new wait.
            if done > 0
                && (self.findings.changed || !wave.iter().all(|object| self.was_applied(object)))
            {
                self.await_health(self.subjects(lower), &format!(" before wave {}", wave[0].wave))
                    .await?;
            }
            for stage in wave.chunk_by(|a, b| a.position.stage == b.position.stage) {
                self.apply_stage(stage).await?;
                if stage[0].position.stage.is_awaited() {
                    self.await_definitions(self.subjects(stage)).await?;
                }
            }
            done += wave.len();
        }
        self.findings.held_wave = held.first().map(|object| object.wave);
        Ok(done)
    }

    /// Refuses a kind that is not served before anything is applied, unless the build may bring it.
    pub(super) async fn check_kinds(&mut self, plan: &DesiredState) -> Result<(), Abort> {
        self.api = self.cluster.with_timeout();
        let first_wave = plan.objects.first().map(|object| object.wave);
        let mut failures = Vec::new();
        for same in
            plan.objects.chunk_by(|a, b| (&a.id.kind, &a.version) == (&b.id.kind, &b.version))
        {
            let Some(object) = same.iter().find(|object| object.is_applied()) else {
                continue;
            };
            let kind = &object.id.kind;
            let may_come = !kind.is_built_in()
                && (Some(object.wave) != first_wave
                    || plan.objects.iter().any(|other| other.defines.as_deref() == Some(kind)));
            if !may_come && let Err(error) = self.api.resolve(kind, &object.version).await {
                let retry = if kind.is_built_in() && error.is_not_served() {
                    Retry::RetryInterval
                } else {
                    Retry::Backoff
                };
                failures.push(Failure::new(
                    Reason::ReconciliationFailed,
                    retry,
                    format!("{}: {error}", object.id),
                ));
            }
        }
        Failure::all(failures).map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Notes the objects that have drifted. Returns a line for each that another instance has taken.
    fn survey(&mut self, plan: &DesiredState) -> Vec<String> {
        let mut lost = Vec::new();
        for DesiredObject { id, .. } in &plan.objects {
            match self.memory.known.get(id).map(|known| &known.standing) {
                Some(Standing::Lost(rival)) => lost.push(format!(
                    "{id} was taken over by CueInstance {}, which declares other content",
                    rival.name
                )),
                Some(Standing::Drifted(fields)) => {
                    self.findings.drifted.push(format!("{id}: {}", list(fields)));
                }
                _ => {}
            }
        }
        lost
    }

    fn subjects(&self, objects: &[DesiredObject]) -> Vec<Subject> {
        let is_checked = |object: &&DesiredObject| {
            let standing = self.memory.known.get(&object.id).map(|known| &known.standing);
            object.is_applied()
                && !matches!(standing, Some(Standing::Skipped | Standing::Completed))
        };
        objects.iter().filter(is_checked).map(Subject::declared).collect()
    }

    /// The other instances whose inventories are in the same cluster.
    pub(super) fn neighbours(&self) -> Vec<Arc<Instance>> {
        let mut all = self.directory.all();
        all.retain(|other| other.name != self.instance.name && other.may_target(&self.target));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Whether another instance may be about to take or give up objects, by the same commit.
    pub(super) fn is_behind(&self, other: &Instance) -> bool {
        self.revision.is_some_and(|revision| lags(other, &self.instance.source(), revision))
    }

    /// Ends when none of the instances is behind any more.
    pub(super) fn caught_up(&self, behind: &[&Arc<Instance>]) -> Trigger {
        let (source, revision) =
            (self.instance.source(), self.revision.unwrap_or_default().to_owned());
        let mut receivers: Vec<_> =
            behind.iter().map(|other| self.directory.subscribe(&other.name)).collect();
        async move {
            for receiver in &mut receivers {
                let _ = receiver
                    .wait_for(|other| {
                        other.as_ref().is_none_or(|other| !lags(other, &source, &revision))
                    })
                    .await;
            }
        }
        .boxed()
    }
}

fn lags(other: &Instance, source: &ObjectId, revision: &str) -> bool {
    other.status.last_built_revision.as_deref() != Some(revision)
        && !other.spec.suspend
        && !other.is_deleting()
        && other.source() == *source
}
