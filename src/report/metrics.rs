//! Prometheus metrics. Their names are API.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets_range},
    },
    registry::Registry,
};

use crate::{
    api::{Instance, KIND},
    object::NamespacedName,
};

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Queue,
    Fetch,
    Build,
    Policy,
    #[strum(serialize = "rollout")]
    Apply,
}

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Cache {
    Artifact,
    Build,
}

pub struct Metrics {
    lasting: Registry,
    durations: Histograms<3>,
    stages: Histograms<1>,
    caches: Family<Labels<2>, Counter>,
    corrections: Family<Labels<3>, Counter>,
    drifted: Family<Labels<3>, Gauge>,
    violations: Family<Labels<3>, Gauge>,
    pub dropped_events: Counter,
}

fn about(name: &NamespacedName) -> Labels<3> {
    [("kind", KIND.to_owned()), ("name", name.name.clone()), ("namespace", name.namespace.clone())]
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram = || Histogram::new(exponential_buckets_range(0.01, 1800.0, 10));
        let mut metrics = Self {
            lasting: Registry::default(),
            durations: Family::new_with_constructor(histogram),
            stages: Family::new_with_constructor(histogram),
            caches: Family::default(),
            corrections: Family::default(),
            drifted: Family::default(),
            violations: Family::default(),
            dropped_events: Counter::default(),
        };
        metrics.lasting.register(
            "gotk_reconcile_duration_seconds",
            "The time that runs took",
            metrics.durations.clone(),
        );
        let own = metrics.lasting.sub_registry_with_prefix("cue_controller");
        own.register(
            "stage_duration_seconds",
            "The time that each stage of a run took",
            metrics.stages.clone(),
        );
        own.register("cache_requests", "Uses of the caches, by result", metrics.caches.clone());
        own.register(
            "drift_corrections",
            "Objects whose drift was undone",
            metrics.corrections.clone(),
        );
        own.register(
            "drifted_objects",
            "Objects that have drifted and are left so",
            metrics.drifted.clone(),
        );
        own.register(
            "policy_violations",
            "Violations in the current build, in any mode",
            metrics.violations.clone(),
        );
        own.register(
            "events_dropped",
            "Events and notifications that could not be delivered",
            metrics.dropped_events.clone(),
        );
        metrics
    }
}

impl Metrics {
    pub fn reconciled(&self, name: &NamespacedName, took: Duration) {
        self.durations.get_or_create(&about(name)).observe(took.as_secs_f64());
    }

    pub fn stage(&self, stage: Stage, took: Duration) {
        self.stages.get_or_create(&[("stage", stage.to_string())]).observe(took.as_secs_f64());
    }

    pub fn cache(&self, cache: Cache, is_hit: bool) {
        self.caches
            .get_or_create(&[
                ("cache", cache.to_string()),
                ("result", if is_hit { "hit" } else { "miss" }.to_owned()),
            ])
            .inc();
    }

    pub fn corrected(&self, name: &NamespacedName) {
        self.corrections.get_or_create(&about(name)).inc();
    }

    pub fn drifted(&self, name: &NamespacedName, count: usize) {
        set(&self.drifted, name, count);
    }

    pub fn violations(&self, name: &NamespacedName, count: usize) {
        set(&self.violations, name, count);
    }

    pub fn forget(&self, name: &NamespacedName) {
        self.durations.remove(&about(name));
        self.corrections.remove(&about(name));
        self.drifted(name, 0);
        self.violations(name, 0);
    }

    /// What the instances' own status says is read at each scrape, and so cannot outlive them.
    pub fn encode<'a>(
        &self,
        instances: impl Iterator<Item = &'a Instance>,
    ) -> Result<String, std::fmt::Error> {
        let (conditions, suspended) =
            (Family::<Labels<5>, Gauge>::default(), Family::<Labels<3>, Gauge>::default());
        for instance in instances {
            let current = match instance.status.ready() {
                _ if instance.is_deleting() => "Deleted",
                Some(true) => "True",
                Some(false) => "False",
                None => "Unknown",
            };
            for status in ["True", "False", "Unknown", "Deleted"] {
                let [kind, name, namespace] = about(&instance.name);
                conditions
                    .get_or_create(&[
                        kind,
                        name,
                        namespace,
                        ("type", "Ready".into()),
                        ("status", status.into()),
                    ])
                    .set((status == current).into());
            }
            suspended.get_or_create(&about(&instance.name)).set(instance.spec.suspend.into());
        }
        let (mut current, mut text) = (Registry::default(), String::new());
        current.register(
            "gotk_reconcile_condition",
            "Whether the Ready condition has this status",
            conditions,
        );
        current.register("gotk_suspend_status", "Whether the instance is suspended", suspended);
        prometheus_client::encoding::text::encode_registry(&mut text, &current)?;
        encode(&mut text, &self.lasting).map(|()| text)
    }
}

/// A series exists only while it is above zero, which keeps a healthy fleet small.
fn set(family: &Family<Labels<3>, Gauge>, name: &NamespacedName, count: usize) {
    match i64::try_from(count) {
        Ok(count @ 1..) => drop(family.get_or_create(&about(name)).set(count)),
        _ => drop(family.remove(&about(name))),
    }
}
