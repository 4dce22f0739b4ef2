//! `spec.dependsOn`: whether what an instance waits for is ready.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use super::{Instance, InstanceStore};
use crate::{
    api::{Dependency, KIND, Reason},
    cluster::{ObjectApi, next_look},
    failure::{Failure, Retry},
    health::{Evaluator, kstatus},
    object::{GROUP, NamespacedName, ObjectId, split_api_version},
    runtime::{Trigger, any_of},
};

const OUR_VERSION: &str = "v1alpha1";

pub struct Dependencies<'a> {
    pub instance: &'a Instance,
    pub revision: &'a str,
    pub store: &'a InstanceStore,
    pub evaluator: &'a Evaluator,
    /// CueInstances are read with the controller's own rights.
    pub own: ObjectApi,
    /// All other kinds are read as the instance's account.
    pub tenant: ObjectApi,
}

/// Says which dependency is not ready, and when to look at it again.
pub struct NotReady {
    pub failure: Failure,
    pub trigger: Trigger,
}

impl NotReady {
    fn new(message: String, trigger: Trigger) -> Self {
        let failure = Failure::new(Reason::DependencyNotReady, Retry::RetryInterval, message);
        Self { failure, trigger }
    }

    fn of(id: &ObjectId, why: &str, trigger: Trigger) -> Self {
        Self::new(format!("dependency {id} is not ready: {why}"), trigger)
    }
}

impl Dependencies<'_> {
    pub async fn first_not_ready(&self) -> Result<Option<NotReady>, Failure> {
        if let Some(not_ready) = self.check_cycle() {
            return Ok(Some(not_ready));
        }
        let namespace = &self.instance.name.namespace;
        for dependency in &self.instance.spec.depends_on {
            let id = dependency.id(namespace);
            let not_ready = match dependency.instance(namespace) {
                Some(name) if dependency.ready_expr.is_none() => self.check_instance(&name, &id),
                _ => self.check_object(dependency, &id).await?,
            };
            if not_ready.is_some() {
                return Ok(not_ready);
            }
        }
        Ok(None)
    }

    fn check_cycle(&self) -> Option<NotReady> {
        let cycle = shortest_cycle(&self.instance.name, |name| {
            self.store.get(name).iter().flat_map(|instance| instance.dependencies()).collect()
        })?;
        let edits = cycle.iter().map(|name| {
            let generation = self.store.get(name).map(|instance| instance.generation());
            self.store.until(name, move |now| now.map(Instance::generation) != generation)
        });
        let names: Vec<_> = cycle.iter().chain(cycle.first()).map(ToString::to_string).collect();
        let path = names.join(" -> ");
        let message = format!("dependency cycle: {path}; remove one of these from spec.dependsOn");
        Some(NotReady::new(message, any_of(edits)))
    }

    fn check_instance(&self, name: &NamespacedName, id: &ObjectId) -> Option<NotReady> {
        let source = self.instance.source();
        let revision = self.revision.to_owned();
        let seen = self.store.get(name);
        let why = why_not_ready(seen.as_deref(), &source, &revision)?;
        let existed = seen.is_some();
        let trigger = self.store.until(name, move |now| {
            why_not_ready(now, &source, &revision).is_none() || now.is_some() != existed
        });
        Some(NotReady::of(id, why, trigger))
    }

    async fn check_object(
        &self,
        dependency: &Dependency,
        id: &ObjectId,
    ) -> Result<Option<NotReady>, Failure> {
        let api = if id.kind.pair() == (GROUP, KIND) { &self.own } else { &self.tenant };
        let api_version = dependency.api_version.as_deref();
        let version = api_version.map_or(OUR_VERSION, |text| split_api_version(text).1);
        let (live, watch) = api.observe(id, version).await.map_err(|error| Failure {
            reason: Reason::DependencyNotReady,
            ..error.about(id, "read")
        })?;
        let why = match (live, &dependency.ready_expr) {
            (None, _) if watch.is_none() => Some("the cluster does not serve its kind".to_owned()),
            (None, _) => Some("it does not exist".to_owned()),
            (Some(live), Some(expression)) => self.check_expression(expression, live).await?,
            (Some(live), None) if id.kind.is_built_in() => {
                let health = kstatus::assess(&id.kind, &live);
                (!health.is_current()).then(|| health.to_string())
            }
            (Some(live), None) => kstatus::why_not_ready(&live),
        };
        Ok(why.map(|why| NotReady::of(id, &why, next_look(watch.as_ref()))))
    }

    /// Says why `readyExpr` does not hold, unless it does.
    async fn check_expression(
        &self,
        expression: &str,
        dependency: Value,
    ) -> Result<Option<String>, Failure> {
        let NamespacedName { namespace, name } = &self.instance.name;
        let own = ObjectId::new(GROUP, KIND, namespace, name);
        let variables =
            json!({"self": self.own.look_up(&own, OUR_VERSION).await?, "dep": dependency});
        Ok(match self.evaluator.test(namespace, expression, variables).await? {
            Ok(true) => None,
            Ok(false) => Some("readyExpr is false".to_owned()),
            Err(error) => Some(format!("readyExpr failed: {error}")),
        })
    }
}

/// A dependency that has the dependant's own source must also have applied the same revision.
fn why_not_ready(
    dependency: Option<&Instance>,
    source: &ObjectId,
    revision: &str,
) -> Option<&'static str> {
    let Some(dependency) = dependency else { return Some("it does not exist") };
    let status = &dependency.status;
    if status.observed_generation != Some(dependency.generation())
        || status.ready() != Some(true)
        || dependency.is_deleting()
    {
        return Some("its own status says why");
    }
    let lags =
        dependency.source() == *source && status.last_applied_revision.as_deref() != Some(revision);
    lags.then_some("it has not applied this revision yet")
}

/// Returns the shortest chain of dependencies that leads from `start` back to it.
fn shortest_cycle(
    start: &NamespacedName,
    dependencies_of: impl Fn(&NamespacedName) -> Vec<NamespacedName>,
) -> Option<Vec<NamespacedName>> {
    let mut reached_from = HashMap::<NamespacedName, NamespacedName>::new();
    let mut queue = VecDeque::from([start.clone()]);
    while let Some(name) = queue.pop_front() {
        for next in dependencies_of(&name) {
            if next == *start {
                let back = std::iter::successors(Some(&name), |name| reached_from.get(name));
                let mut cycle: Vec<_> = back.cloned().collect();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::name;

    #[test]
    fn only_a_cycle_through_the_instance_itself_is_found_and_the_shortest_one() {
        for (edges, expected) in [
            ("a>b b>c", None),
            ("a>a", Some("a")),
            ("a>b b>c c>a", Some("a b c")),
            ("a>b b>c c>a a>d d>a", Some("a d")),
            ("a>b b>c c>b", None),
        ] {
            let dependencies_of = |of: &NamespacedName| {
                let edges = edges.split(' ').filter_map(|edge| edge.split_once('>'));
                edges.filter(|(from, _)| *from == of.name).map(|(_, to)| name(to)).collect()
            };
            let expected = expected.map(|names| names.split(' ').map(name).collect());
            assert_eq!(shortest_cycle(&name("a"), dependencies_of), expected, "{edges}");
        }
    }
}
