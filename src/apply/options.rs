//! What an applier is given: the parts that all share, whom it applies for, and how.

use std::time::Duration;

use jiff::Timestamp;

use super::decide::{force::Force, size};
use crate::{
    api::{DeletionPolicy, DriftPolicy, HealthRule, Spec},
    cluster::Clusters,
    health::{CheckedObject, Evaluator},
    instances::{Instance, InstanceStore, ReferenceDigests},
    object::{GroupKind, Marks, NamespacedName, ObjectId},
    source::{Artifact, Sources},
};

/// The settings that hold for every instance of a process.
pub struct Settings {
    /// One applier has at most this many requests in flight.
    pub concurrency: usize,
    /// A prune waits at most this long for its siblings to build the revision.
    pub prune_wait: Duration,
    /// An apply fails if a declared object is still being deleted after this time, or its timeout.
    pub termination_wait: Duration,
    /// An instance that names no ServiceAccount acts as the one of this name.
    pub default_account: Option<String>,
    /// Whether an instance may name a source in another namespace.
    pub allows_cross_namespace_refs: bool,
    /// These kinds get a stage of their own, before the rest.
    pub early_kinds: Vec<GroupKind>,
}

#[derive(Clone, Copy)]
pub struct ApplyEnv<'a> {
    pub settings: &'a Settings,
    pub clusters: &'a Clusters,
    pub store: &'a InstanceStore,
    pub evaluator: &'a Evaluator,
    /// A prune waits for siblings only if it has these.
    pub inputs: Option<BuildInputs<'a>>,
}

/// Tells what other instances would build from now.
#[derive(Clone, Copy)]
pub struct BuildInputs<'a> {
    pub sources: &'a Sources,
    pub references: &'a ReferenceDigests,
}

/// Whoever the objects belong to: a CueInstance, or a name given to `flux-cue apply`.
#[derive(Clone)]
pub struct Owner {
    /// The objects' owner labels hold this name.
    pub name: NamespacedName,
    pub source: Option<ObjectId>,
    /// The desired state was built from this. An owner that is being deleted has none.
    pub artifact: Option<Artifact>,
    /// At this time its spec or references last changed, or it was deleted.
    pub changed_at: Option<Timestamp>,
    /// Whether the owner has applied this very spec and revision before.
    pub has_applied_build: bool,
    /// This is the number of its current release.
    pub release: Option<u32>,
    /// An object that it creates now counts as created by this release.
    pub creating_release: Option<u32>,
    pub has_dependencies: bool,
    pub is_deleting: bool,
    /// Its inventory may take this many bytes.
    pub room: usize,
}

impl Owner {
    /// Returns an owner without a source, which therefore has no siblings.
    pub fn named(name: NamespacedName) -> Self {
        Self {
            name,
            source: None,
            artifact: None,
            changed_at: None,
            has_applied_build: false,
            release: None,
            creating_release: None,
            has_dependencies: false,
            is_deleting: false,
            room: usize::MAX,
        }
    }

    pub fn of(instance: &Instance, artifact: Option<&Artifact>) -> Self {
        let status = &instance.status;
        let revision = artifact.map(|artifact| artifact.revision.as_str());
        Self {
            name: instance.name.clone(),
            source: Some(instance.source()),
            artifact: artifact.cloned(),
            changed_at: instance.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            has_applied_build: status.observed_generation == Some(instance.generation())
                && status.last_applied_revision.as_deref() == revision,
            release: status.release,
            creating_release: None,
            has_dependencies: !instance.spec.depends_on.is_empty(),
            is_deleting: instance.is_deleting(),
            room: size::room(instance),
        }
    }
}

/// Which objects must be healthy before an apply has succeeded.
#[derive(Clone)]
pub enum HealthChecks {
    None,
    AllApplied,
    Named(Vec<CheckedObject>),
}

/// The parts of a spec that steer an applier.
#[derive(Clone)]
pub struct ApplyOptions {
    pub(super) prune: bool,
    pub(super) force: Force,
    pub(super) marks: Marks,
    pub(super) drift_policy: DriftPolicy,
    pub(super) deletion_policy: DeletionPolicy,
    pub(super) health_checks: HealthChecks,
    pub(super) health_rules: Vec<HealthRule>,
    /// The pause between corrections of one object grows up to this.
    pub(super) retry_interval: Duration,
    /// Whether the instances that it declares may come from data that no commit has shown.
    pub(super) has_lookups: bool,
}

impl ApplyOptions {
    /// `namespace` is that of the owner.
    pub fn new(spec: &Spec, namespace: &str) -> Self {
        let of_timoni = spec.timoni.as_ref().and_then(|timoni| timoni.namespace.as_ref());
        let named =
            spec.target_namespace.as_ref().or(of_timoni).or(spec.default_namespace.as_ref());
        let namespace = named.map_or(namespace, String::as_str);
        let health_checks = match &spec.health_checks[..] {
            _ if spec.wait => HealthChecks::AllApplied,
            [] => HealthChecks::None,
            checks => HealthChecks::Named(
                checks.iter().map(|check| CheckedObject::named(check, namespace)).collect(),
            ),
        };
        Self {
            prune: spec.prune,
            force: if spec.force { Force::BySpec } else { Force::Off },
            marks: spec.marks(),
            drift_policy: spec.drift_policy.unwrap_or(DriftPolicy::Correct),
            deletion_policy: spec.on_deletion(),
            health_checks,
            health_rules: spec.health_check_exprs.clone(),
            retry_interval: spec.timing().unwrap_or_default().retry_interval,
            has_lookups: !spec.lookups.is_empty(),
        }
    }
}
