//! Waits until objects are healthy, reading each again only when its watch has seen a change.

use super::{Rollout, Supervisor, desired::DesiredObject};
use crate::{
    api::{HealthCheck, HealthRule, KIND, Reason},
    cluster::{Error, ObjectWatch, next_look},
    failure::{Abort, Failure, Retry},
    health::{
        cel::Question,
        kstatus::{self, Health},
    },
    object::{GROUP, ObjectId, split_api_version},
    runtime::{Trigger, any_of, concurrently},
    text::{Pretty, list},
};
use std::{collections::BTreeMap, time::Duration};

use futures::FutureExt;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

/// A pod that crashes, or stays unscheduled, changes nothing in the object that we watch.
const POD_CHECK: Duration = Duration::from_secs(15);
/// How many whole objects are held at a time.
const BATCH: usize = 100;

pub struct Subject {
    id: ObjectId,
    version: String,
    expires: bool,
}

impl Subject {
    pub fn declared(object: &DesiredObject) -> Self {
        Self { id: object.id.clone(), version: object.version.clone(), expires: object.expires }
    }

    pub fn named(check: &HealthCheck, namespace: &str) -> Self {
        let version =
            split_api_version(check.api_version.as_deref().unwrap_or("apps/v1")).1.to_owned();
        Self { id: check.id(namespace), version, expires: false }
    }
}

/// The last look at an object that was not healthy.
struct Look {
    health: Health,
    probe: Option<ObjectWatch>,
    /// When to look again, even without news.
    due: Option<Instant>,
}

impl Look {
    fn stands(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.is_current() && !probe.has_changed())
            && self.due.is_none_or(|due| Instant::now() < due)
    }

    fn waker(&self) -> Trigger {
        any_of(
            [next_look(self.probe.as_ref())]
                .into_iter()
                .chain(self.due.map(|due| sleep_until(due).boxed()))
                .collect::<Vec<_>>(),
        )
        .boxed()
    }
}

impl<H: Supervisor> Rollout<'_, H> {
    /// `purpose` follows "Waiting" in messages.
    pub(super) async fn await_health(
        &mut self,
        subjects: Vec<Subject>,
        purpose: &str,
    ) -> Result<(), Abort> {
        let rules = self.instance.spec.health_check_exprs.clone();
        let result = self.await_all(subjects, &rules, purpose).await;
        self.findings.was_waiting = matches!(result, Err(Abort::Superseded));
        if matches!(&result, Err(Abort::Failed(failure)) if failure.reason == Reason::HealthCheckFailed)
        {
            self.findings.healthy = Some(false);
        }
        result
    }

    /// The objects of the next stage cannot even be dry-run before these are in place.
    pub(super) async fn await_definitions(&mut self, subjects: Vec<Subject>) -> Result<(), Abort> {
        let ids: Vec<_> = subjects
            .iter()
            .map(|subject| subject.id.clone())
            .filter(|id| !self.memory.healthy.contains_key(id))
            .collect();
        let unsure = subjects.into_iter().filter(|subject| {
            self.memory
                .known
                .get(&subject.id)
                .is_some_and(|known| !known.is_healthy && !known.uid.is_empty())
        });
        let result = self.await_all(unsure.collect(), &[], " for definitions").await;
        for id in ids {
            // This was kstatus's verdict alone, and the instance's own rules may differ.
            self.memory.healthy.remove(&id);
            if let Some(known) = self.memory.known.get_mut(&id).filter(|_| result.is_ok()) {
                known.is_healthy = true;
            }
        }
        result.map_err(|stop| match stop {
            Abort::Failed(failure) => {
                Failure { reason: Reason::ReconciliationFailed, ..failure }.into()
            }
            other => other,
        })
    }

    async fn await_all(
        &mut self,
        mut subjects: Vec<Subject>,
        rules: &[HealthRule],
        purpose: &str,
    ) -> Result<(), Abort> {
        let own =
            ObjectId::new(GROUP, KIND, &self.instance.name.namespace, &self.instance.name.name);
        subjects.retain(|subject| subject.id != own);
        let deadline = Instant::now() + self.cluster.timeout();
        let mut unhealthy = BTreeMap::<ObjectId, Look>::new();
        loop {
            let due: Vec<_> = subjects
                .iter()
                .filter(|subject| {
                    !unhealthy.get(&subject.id).is_some_and(Look::stands)
                        && !self.is_vouched_for(subject, rules)
                })
                .collect();
            for batch in due.chunks(BATCH) {
                for (subject, look) in batch.iter().zip(self.look(batch, rules).await?) {
                    unhealthy.remove(&subject.id);
                    match (look.health.is_current(), look.probe.clone()) {
                        (true, Some(probe)) => {
                            drop(self.memory.healthy.insert(subject.id.clone(), probe));
                        }
                        (true, None) => {}
                        (false, _) => {
                            self.memory.healthy.remove(&subject.id);
                            unhealthy.insert(subject.id.clone(), look);
                        }
                    }
                }
            }
            if unhealthy.is_empty() {
                return Ok(());
            }
            let describe = |only_failed: bool| {
                let shown = unhealthy
                    .iter()
                    .filter(|(_, look)| !only_failed || matches!(look.health, Health::Failed(_)));
                list(shown.map(|(id, look)| format!("{id} ({})", look.health)))
            };
            let message = match describe(true) {
                failed if !failed.is_empty() => format!("health check failed{purpose}: {failed}"),
                _ if Instant::now() >= deadline => format!(
                    "timeout of {} waiting{purpose}: {}",
                    Pretty(self.cluster.timeout()),
                    describe(false)
                ),
                _ => {
                    let mut drift = self.memory.drift(self.directory).shared();
                    let news = unhealthy
                        .values()
                        .map(Look::waker)
                        .chain([sleep_until(deadline).boxed(), drift.clone().boxed()]);
                    self.host
                        .wait(
                            self.inventory,
                            &format!("Waiting{purpose}: {}", describe(false)),
                            any_of(news.collect::<Vec<_>>()).boxed(),
                        )
                        .await?;
                    if (&mut drift).now_or_never().is_some() {
                        return Err(Abort::StaleRead);
                    }
                    continue;
                }
            };
            let is_watched = unhealthy
                .values()
                .all(|look| look.probe.as_ref().is_some_and(ObjectWatch::is_current));
            self.findings
                .wake_on(unhealthy.into_values().filter_map(|look| Some(look.probe?.changed())));
            return Err(Failure::new(
                Reason::HealthCheckFailed,
                if is_watched { Retry::RetryInterval } else { Retry::Backoff },
                message,
            )
            .into());
        }
    }

    /// Whether the object was healthy when it was last read or written, and has not changed since.
    fn is_vouched_for(&mut self, subject: &Subject, rules: &[HealthRule]) -> bool {
        let stands = |probe: &ObjectWatch| probe.is_current() && !probe.has_changed();
        if self.memory.healthy.get(&subject.id).is_some_and(stands) {
            return true;
        }
        let written = self.memory.known.get(&subject.id).filter(|known| {
            known.is_healthy && stands(&known.probe) && rule_for(&subject.id, rules).is_none()
        });
        written
            .map(|known| self.memory.healthy.insert(subject.id.clone(), known.probe.clone()))
            .is_some()
    }

    async fn look(
        &mut self,
        subjects: &[&Subject],
        rules: &[HealthRule],
    ) -> Result<Vec<Look>, Abort> {
        self.api = self.cluster.with_timeout();
        let reads: Vec<_> = subjects
            .iter()
            .map(|subject| self.read(subject, rule_for(&subject.id, rules)))
            .collect();
        let (mut looks, mut asked, mut questions) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (look, question)) in
            concurrently(self.settings.concurrency, reads).await.into_iter().enumerate()
        {
            looks.push(look);
            asked.extend(question.as_ref().map(|_| index));
            questions.extend(question);
        }
        if !questions.is_empty() {
            for (index, answer) in asked
                .into_iter()
                .zip(self.evaluator.ask(&self.instance.name.namespace, &questions).await?)
            {
                looks[index].health = match answer {
                    Ok(Some(0)) => Health::InProgress("its inProgress expression is true".into()),
                    Ok(Some(1)) => Health::Failed("its failed expression is true".into()),
                    Ok(Some(_)) => Health::Current,
                    Ok(None) => Health::InProgress("its current expression is false".into()),
                    Err(error) => Health::InProgress(error),
                };
            }
        }
        Ok(looks)
    }

    /// With a question, the look's verdict is still to come.
    async fn read(&self, subject: &Subject, rule: Option<&HealthRule>) -> (Look, Option<Question>) {
        let look = |health, probe| Look { health, probe, due: None };
        let pending = |why: &str| Health::InProgress(why.to_owned());
        let (live, probe) = match self.api.observe(&subject.id, &subject.version).await {
            Err(error) => return (look(pending(&error.to_string()), None), None),
            Ok((None, None)) => {
                return (
                    look(
                        pending(&format!(
                            "the cluster does not serve it in group {:?}; check apiVersion",
                            subject.id.kind.group
                        )),
                        None,
                    ),
                    None,
                );
            }
            Ok((None, probe)) => {
                return (
                    look(
                        if subject.expires { Health::Current } else { pending("not found") },
                        probe,
                    ),
                    None,
                );
            }
            Ok((Some(live), probe)) => (live, probe),
        };
        if let Some(rule) = rule {
            let expressions = [&rule.in_progress, &rule.failed, &Some(rule.current.clone())]
                .map(|text| text.clone().unwrap_or("false".into()));
            return match kstatus::unseen(&live) {
                Some(health) => (look(health, probe), None),
                None => (
                    look(pending("not evaluated"), probe),
                    Some(Question { expressions: expressions.into(), variables: live }),
                ),
            };
        }
        let mut look = look(kstatus::assess(&subject.id.kind, &live), probe);
        let has_pods = matches!(subject.id.kind.pair(), ("apps", "StatefulSet" | "ReplicaSet"));
        if matches!(look.health, Health::InProgress(_))
            && (has_pods || subject.id.kind.pair() == ("", "Pod"))
        {
            look.due = Some(Instant::now() + POD_CHECK);
            if has_pods
                && kstatus::unseen(&live).is_none()
                && let Ok(Some(why)) = self.crashing_pod(&subject.id, &live).await
            {
                look.health = Health::Failed(why);
            }
        }
        (look, None)
    }

    async fn crashing_pod(&self, id: &ObjectId, workload: &Value) -> Result<Option<String>, Error> {
        let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
            .collect();
        let pods = self.api.list_pods(&id.namespace, &selector.join(",")).await?;
        let is_its_own = |pod: &&Value| {
            pod["metadata"]["ownerReferences"].as_array().is_some_and(|owners| {
                owners.iter().any(|owner| owner["uid"] == workload["metadata"]["uid"])
            })
        };
        Ok(pods.iter().filter(is_its_own).find_map(kstatus::crash_loop))
    }
}

/// A rule for the exact kind wins over one for its group.
fn rule_for<'a>(id: &ObjectId, rules: &'a [HealthRule]) -> Option<&'a HealthRule> {
    let of = |kind: &str| {
        rules.iter().find(|rule| {
            split_api_version(&rule.api_version).0 == id.kind.group && rule.kind == kind
        })
    };
    of(&id.kind.kind).or_else(|| of(""))
}
