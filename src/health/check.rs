//! Reads objects and assesses each: by the instance's own rule for its kind, or else by kstatus.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{Evaluator, Health, kstatus};
use crate::{
    api::{HealthCheck, HealthRule},
    cluster::{Error, ObjectApi, ObjectWatch, next_look},
    failure::Failure,
    object::{GroupKind, ObjectId, split_api_version},
    runtime::{Trigger, any_of, at, concurrently},
};

/// Pods are looked at this often, since one that crashes or stays unscheduled changes nothing in
/// the object that we watch.
const POD_CHECK: Duration = Duration::from_secs(15);

/// An object whose health counts.
#[derive(Clone)]
pub struct CheckedObject {
    pub id: ObjectId,
    pub version: String,
    /// A Job that Kubernetes deletes once it has run counts as healthy when it is gone.
    pub expires: bool,
}

impl CheckedObject {
    pub fn named(check: &HealthCheck, default_namespace: &str) -> Self {
        let (_, version) = split_api_version(check.api_version.as_deref().unwrap_or("apps/v1"));
        Self { id: check.id(default_namespace), version: version.to_owned(), expires: false }
    }
}

/// An object's health at the last look.
pub struct Assessment {
    pub health: Health,
    /// There is no watch if the object could not be read, or its kind is not served.
    pub watch: Option<ObjectWatch>,
    /// After this time it must be read again, even if it has not changed.
    valid_until: Option<Instant>,
}

impl Assessment {
    fn new(health: Health, watch: Option<ObjectWatch>) -> Self {
        Self { health, watch, valid_until: None }
    }

    pub fn still_holds(&self) -> bool {
        self.watch.as_ref().is_some_and(ObjectWatch::is_unchanged)
            && self.valid_until.is_none_or(|end| Instant::now() < end)
    }

    /// Ends when the assessment may no longer hold.
    pub fn outdated(&self) -> Trigger {
        any_of(self.valid_until.map(at).into_iter().chain([next_look(self.watch.as_ref())]))
    }
}

pub struct HealthChecker<'a> {
    pub api: ObjectApi,
    pub evaluator: &'a Evaluator,
    pub rules: &'a [HealthRule],
    /// The namespace of the instance that asks.
    pub tenant: &'a str,
    pub concurrency: usize,
}

/// CEL needs a child process, so those objects are first collected and then assessed together.
enum Read<'a> {
    Assessed(Assessment),
    NeedsRule { rule: &'a HealthRule, live: Value, watch: Option<ObjectWatch> },
}

impl<'a> HealthChecker<'a> {
    pub async fn assess<'o>(
        &self,
        objects: &[&'o CheckedObject],
    ) -> Result<Vec<(&'o ObjectId, Assessment)>, Failure> {
        let reads = concurrently(self.concurrency, objects.iter().map(|object| self.read(object)));
        let mut assessments = Vec::new();
        let mut for_cel = Vec::new();
        let mut waiting = Vec::new();
        for (object, read) in objects.iter().zip(reads.await) {
            match read {
                Read::Assessed(assessment) => assessments.push((&object.id, assessment)),
                Read::NeedsRule { rule, live, watch } => {
                    for_cel.push((rule, live));
                    waiting.push((&object.id, watch));
                }
            }
        }
        if !for_cel.is_empty() {
            let mut healths = self.evaluator.assess(self.tenant, for_cel).await?.into_iter();
            for (id, watch) in waiting {
                let health = healths.next().unwrap_or(Health::InProgress("not evaluated".into()));
                assessments.push((id, Assessment::new(health, watch)));
            }
        }
        Ok(assessments)
    }

    async fn read(&self, object: &CheckedObject) -> Read<'a> {
        let id = &object.id;
        let assessed = |health, watch| Read::Assessed(Assessment::new(health, watch));
        let (live, watch) = match self.api.observe(id, &object.version).await {
            Ok((Some(live), watch)) => (live, watch),
            Ok((None, None)) => {
                let group = &id.kind.group;
                let why =
                    format!("the cluster does not serve it in group {group:?}; check apiVersion");
                return assessed(Health::InProgress(why), None);
            }
            Ok((None, watch)) if object.expires => return assessed(Health::Current, watch),
            Ok((None, watch)) => return assessed(Health::InProgress("not found".into()), watch),
            Err(error) => return assessed(Health::InProgress(error.to_string()), None),
        };
        match rule_for(&id.kind, self.rules) {
            Some(rule) => match kstatus::unseen(&live) {
                Some(health) => assessed(health, watch),
                None => Read::NeedsRule { rule, live, watch },
            },
            None => Read::Assessed(self.by_kstatus(id, &live, watch).await),
        }
    }

    async fn by_kstatus(
        &self,
        id: &ObjectId,
        live: &Value,
        watch: Option<ObjectWatch>,
    ) -> Assessment {
        let mut assessment = Assessment::new(kstatus::assess(&id.kind, live), watch);
        let has_pods = matches!(id.kind.pair(), ("apps", "StatefulSet" | "ReplicaSet"));
        let is_pod = id.kind.pair() == ("", "Pod");
        if matches!(assessment.health, Health::InProgress(_)) && (has_pods || is_pod) {
            assessment.valid_until = Some(Instant::now() + POD_CHECK);
            // An account that may not list pods just goes without this early failure.
            if has_pods
                && kstatus::unseen(live).is_none()
                && let Ok(Some(why)) = self.crashing_pod(id, live).await
            {
                assessment.health = Health::Failed(why);
            }
        }
        assessment
    }

    async fn crashing_pod(&self, id: &ObjectId, workload: &Value) -> Result<Option<String>, Error> {
        let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
            .collect();
        let pods = self.api.list_pods(&id.namespace, &selector.join(",")).await?;
        let is_its_own = |pod: &&Value| {
            let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["uid"] == workload["metadata"]["uid"])
        };
        Ok(pods.iter().filter(is_its_own).find_map(kstatus::crash_loop))
    }
}

/// A rule for the exact kind wins over one for its whole group.
pub fn rule_for<'a>(kind: &GroupKind, rules: &'a [HealthRule]) -> Option<&'a HealthRule> {
    let named = |name: &str| {
        let mut rules = rules.iter();
        rules.find(|rule| split_api_version(&rule.api_version).0 == kind.group && rule.kind == name)
    };
    named(&kind.kind).or_else(|| named(""))
}
