//! `spec.dependsOn`: whether what an instance waits for is ready.

use std::collections::{HashMap, VecDeque};

use futures::FutureExt;
use serde_json::{Value, json};

use super::InstanceStore;
use crate::{
    api::{Dependency, Instance, KIND, Reason},
    cluster::{ObjectApi, next_look},
    failure::{Failure, Retry},
    health::{Evaluator, cel::Question, kstatus},
    object::{GROUP, NamespacedName, ObjectId, split_api_version},
    runtime::{Trigger, any_of},
};

pub struct Dependencies<'a> {
    pub instance: &'a Instance,
    pub revision: &'a str,
    pub directory: &'a InstanceStore,
    pub evaluator: &'a Evaluator,
    /// Reads CueInstances.
    pub own: ObjectApi,
    /// Reads all other kinds.
    pub tenant: ObjectApi,
}

/// The first dependency that is not ready, and when to look at it again.
pub type Obstacle = (Failure, Trigger);

impl Dependencies<'_> {
    pub async fn obstacle(&self) -> Result<Option<Obstacle>, Failure> {
        if let Some(cycle) = self.cycle() {
            let names: Vec<_> =
                cycle.iter().chain(cycle.first()).map(ToString::to_string).collect();
            let edits = cycle.iter().map(|name| {
                let generation = self.directory.get(name).map(|instance| instance.generation());
                self.directory
                    .until(name, move |instance| instance.map(Instance::generation) != generation)
            });
            let message = format!(
                "dependency cycle: {}; remove one of these from spec.dependsOn",
                names.join(" -> ")
            );
            return Ok(Some((waiting(message), any_of(edits.collect::<Vec<_>>()).boxed())));
        }
        for dependency in &self.instance.spec.depends_on {
            let id = dependency.id(&self.instance.name.namespace);
            let found = match dependency.instance(&self.instance.name.namespace) {
                Some(name) if dependency.ready_expr.is_none() => self.check_instance(&name),
                _ => self.check_object(dependency, &id).await?,
            };
            if let Some((why, waker)) = found {
                return Ok(Some((waiting(format!("dependency {id} is not ready: {why}")), waker)));
            }
        }
        Ok(None)
    }

    fn check_instance(&self, name: &NamespacedName) -> Option<(String, Trigger)> {
        let (source, revision) = (self.instance.source(), self.revision.to_owned());
        let why_not = move |other: Option<&Instance>| {
            let Some(other) = other else { return Some("it does not exist") };
            if other.status.observed_generation != Some(other.generation())
                || other.status.ready() != Some(true)
                || other.is_deleting()
            {
                return Some("its own status says why");
            }
            (other.source() == source
                && other.status.last_applied_revision.as_ref() != Some(&revision))
            .then_some("it has not applied this revision yet")
        };
        let seen = self.directory.get(name);
        let (why, existed) = (why_not(seen.as_deref())?, seen.is_some());
        Some((
            why.to_owned(),
            self.directory
                .until(name, move |other| why_not(other).is_none() || other.is_some() != existed),
        ))
    }

    async fn check_object(
        &self,
        dependency: &Dependency,
        id: &ObjectId,
    ) -> Result<Option<(String, Trigger)>, Failure> {
        let cluster = if id.kind.pair() == (GROUP, KIND) { &self.own } else { &self.tenant };
        let version =
            dependency.api_version.as_deref().map_or("v1alpha1", |text| split_api_version(text).1);
        let (live, probe) = cluster.observe(id, version).await.map_err(|error| Failure {
            reason: Reason::DependencyNotReady,
            ..error.about(id, "read")
        })?;
        let why = match (live, &dependency.ready_expr) {
            (None, _) if probe.is_none() => Some("the cluster does not serve its kind".to_owned()),
            (None, _) => Some("it does not exist".to_owned()),
            (Some(live), Some(expression)) => self.ask(expression, live).await?,
            (Some(live), None) if id.kind.is_built_in() => Some(kstatus::assess(&id.kind, &live))
                .filter(|health| !health.is_current())
                .map(|health| health.to_string()),
            (Some(live), None) => kstatus::why_not_ready(&live),
        };
        Ok(why.map(|why| (why, next_look(probe.as_ref()))))
    }

    async fn ask(&self, expression: &str, dependency: Value) -> Result<Option<String>, Failure> {
        let NamespacedName { namespace, name } = &self.instance.name;
        let own =
            self.own.look_up(&ObjectId::new(GROUP, KIND, namespace, name), "v1alpha1").await?;
        let question = Question {
            expressions: vec![expression.to_owned()],
            variables: json!({"self": own, "dep": dependency}),
        };
        Ok(match self.evaluator.ask(namespace, &[question]).await?.pop() {
            Some(Ok(Some(_))) => None,
            Some(Err(error)) => Some(format!("readyExpr failed: {error}")),
            _ => Some("readyExpr is false".to_owned()),
        })
    }

    /// The shortest chain of dependencies that leads back to this instance.
    fn cycle(&self) -> Option<Vec<NamespacedName>> {
        let start = &self.instance.name;
        let (mut reached_from, mut queue) =
            (HashMap::<NamespacedName, NamespacedName>::new(), VecDeque::from([start.clone()]));
        while let Some(name) = queue.pop_front() {
            for next in
                self.directory.get(&name).iter().flat_map(|instance| instance.dependencies())
            {
                if next == *start {
                    let mut cycle: Vec<_> =
                        std::iter::successors(Some(&name), |name| reached_from.get(name))
                            .cloned()
                            .collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                if !reached_from.contains_key(&next) {
                    reached_from.insert(next.clone(), name.clone());
                    queue.push_back(next);
                }
            }
        }
        None
    }
}

fn waiting(message: String) -> Failure {
    Failure::new(Reason::DependencyNotReady, Retry::RetryInterval, message)
}
