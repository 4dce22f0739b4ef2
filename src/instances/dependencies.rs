//! `spec.dependsOn`: whether what an instance waits for is ready.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Instance, InstanceStore, graph::dependency_cycle};
use crate::{
    api::{ConditionKind, Dependency, KIND, Reason},
    cluster::{ObjectApi, next_look},
    failure::{Failure, Retry},
    health::{Evaluator, kstatus},
    object::{GROUP, HANDED_TO, NamespacedName, ObjectId, split_api_version},
    runtime::{Trigger, any_of, at},
    text::head,
};

const OUR_VERSION: &str = "v1alpha1";
const NOT_READY: &str = " is not ready: ";
/// The most characters of a dependency's message that a dependant quotes.
const LONGEST_QUOTE: usize = 600;
/// A dependency whose message keeps changing is quoted anew this often.
const REQUOTE_PAUSE: Duration = Duration::from_secs(3);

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
                Some(name) if dependency.ready_expr.is_none() => {
                    self.check_instance(&name, &id).await
                }
                _ => self.check_object(dependency, &id).await?,
            };
            if not_ready.is_some() {
                return Ok(not_ready);
            }
        }
        Ok(None)
    }

    fn check_cycle(&self) -> Option<NotReady> {
        let cycle = dependency_cycle(self.store, &self.instance.name)?;
        let edits = cycle.iter().map(|name| {
            let generation = self.store.get(name).map(|instance| instance.generation());
            self.store.until(name, move |now| now.map(Instance::generation) != generation)
        });
        let names: Vec<_> = cycle.iter().chain(cycle.first()).map(ToString::to_string).collect();
        let path = names.join(" -> ");
        let message = format!("dependency cycle: {path}; remove one of these from spec.dependsOn");
        Some(NotReady::new(message, any_of(edits)))
    }

    async fn check_instance(&self, name: &NamespacedName, id: &ObjectId) -> Option<NotReady> {
        let source = self.instance.source();
        let revision = self.revision.to_owned();
        let why = why_not_ready(self.store.get(name).as_deref(), &source, &revision)?;
        let quote = match &why.message {
            Some(message) if self.may_read(id).await => format!("{}: {message}", why.reason),
            _ => why.reason.clone(),
        };
        let why_now = move |now: Option<&Instance>| why_not_ready(now, &source, &revision);
        let changed = self.store.until(name, {
            let why_now = why_now.clone();
            move |now| why_now(now).as_ref() != Some(&why)
        });
        let requote = at(Instant::now() + REQUOTE_PAUSE).then(|()| changed).boxed();
        let ready = self.store.until(name, move |now| why_now(now).is_none());
        Some(self.not_ready(id, &quote, any_of([ready, requote])))
    }

    /// We read instances with our own rights, and a message can quote another tenant's files.
    async fn may_read(&self, id: &ObjectId) -> bool {
        id.namespace == self.instance.name.namespace
            || matches!(self.tenant.look_up(id, OUR_VERSION).await, Ok(Some(_)))
    }

    /// A new reason is worth an event. A new message under the same reason only updates the status.
    fn not_ready(&self, id: &ObjectId, why: &str, trigger: Trigger) -> NotReady {
        let lead = format!("dependency {id}{NOT_READY}");
        let status = &self.instance.status;
        let told = status
            .condition(ConditionKind::Ready)
            .filter(|_| status.last_attempted_revision.as_deref() == Some(self.revision))
            .and_then(|ready| ready.message.strip_prefix(&lead));
        let mut not_ready = NotReady::new(format!("{lead}{why}"), trigger);
        not_ready.failure.quiet =
            told.is_some_and(|told| told.split(": ").next() == why.split(": ").next());
        not_ready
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
        // Until the commit that changes `dependsOn` arrives, the instance stands in for its Kustomization.
        let is_migrated = |live: &Value| {
            live["spec"]["suspend"] == true && live["metadata"]["annotations"][HANDED_TO] == KIND
        };
        if live.as_ref().is_some_and(is_migrated) {
            let heir = ObjectId::new(GROUP, KIND, &id.namespace, &id.name);
            let name = NamespacedName::new(&id.namespace, &id.name);
            return Ok(self.check_instance(&name, &heir).await.map(|not_ready| NotReady {
                trigger: any_of([not_ready.trigger, next_look(watch.as_ref())]),
                ..not_ready
            }));
        }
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
        Ok(why.map(|why| self.not_ready(id, &why, next_look(watch.as_ref()))))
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

/// Why a CueInstance is not ready.
#[derive(PartialEq)]
struct Why {
    /// This is the reason of its Ready condition, or our own words. Any dependant may see it.
    reason: String,
    message: Option<String>,
}

/// A dependency that has the dependant's own source must also have applied the same revision.
fn why_not_ready(dependency: Option<&Instance>, source: &ObjectId, revision: &str) -> Option<Why> {
    let because = |reason: &str| Some(Why { reason: reason.into(), message: None });
    let Some(dependency) = dependency else { return because("it does not exist") };
    let status = &dependency.status;
    let generation = Some(dependency.generation());
    let ready = status.condition(ConditionKind::Ready);
    if dependency.is_deleting() {
        because("it is being deleted")
    } else if let Some(ready) = ready
        && ready.status != "True"
        && ready.observed_generation == generation
    {
        let message = Some(quote(&ready.message)).filter(|message| !message.is_empty());
        Some(Why { reason: head(&ready.reason, LONGEST_QUOTE), message })
    } else if status.observed_generation != generation || status.ready() != Some(true) {
        because(if dependency.spec.suspend { "it is suspended" } else { kstatus::UNSEEN })
    } else if let Some(pending) = status.condition(ConditionKind::Pending) {
        let message = pending.message.lines().next().map(quote);
        Some(Why { reason: head(&pending.reason, LONGEST_QUOTE), message })
    } else if dependency.source() == *source
        && status.last_applied_revision.as_deref() != Some(revision)
    {
        because("it has not applied this revision yet")
    } else {
        None
    }
}

/// Of a chain of dependencies that quote each other, only the last is kept: that is the cause.
fn quote(message: &str) -> String {
    let mut message = message;
    while let Some(quoted) = quoted_dependant(message) {
        message = quoted;
    }
    head(message, LONGEST_QUOTE)
}

/// Returns the quote in a message, if that is of a dependency which itself waits for one.
fn quoted_dependant(message: &str) -> Option<&str> {
    let message = message.strip_prefix("Waiting: ").unwrap_or(message);
    let (_id, why) = message.strip_prefix("dependency ")?.split_once(NOT_READY)?;
    let quote =
        why.strip_prefix("DependencyNotReady: ").or_else(|| why.strip_prefix("Progressing: "))?;
    quote.trim_start_matches("Waiting: ").starts_with("dependency ").then_some(quote)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_keeps_the_cause_at_the_end_of_any_chain() {
        let cause = "dependency CueInstance/a/db is not ready: BuildFailed: no";
        let link = "dependency CueInstance/a/api is not ready: DependencyNotReady: ";
        let waits = "dependency CueInstance/a/web is not ready: Progressing: ";
        let lookalike = format!("{cause}, {link}x");
        for (message, expected) in [
            (cause.to_owned(), cause.to_owned()),
            (link.repeat(50) + cause, cause.to_owned()),
            (format!("{link}{waits}Waiting: {cause}"), format!("Waiting: {cause}")),
            (format!("{waits}Waiting: Job/a/j"), format!("{waits}Waiting: Job/a/j")),
            (lookalike.clone(), lookalike),
            ("é ".repeat(5000), format!("{}...", "é ".repeat(LONGEST_QUOTE / 2).trim_end())),
        ] {
            assert_eq!(quote(&message), expected);
        }
    }
}
