//! The rules of kstatus, and Flux's for Jobs, with a reason for each verdict.

use std::fmt;

use serde_json::Value;

use crate::object::GroupKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Current,
    InProgress(String),
    Failed(String),
}

use Health::{Current, Failed, InProgress};

impl Health {
    pub fn is_current(&self) -> bool {
        *self == Current
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Current => f.write_str("healthy"),
            InProgress(why) | Failed(why) => f.write_str(why),
        }
    }
}

pub fn assess(kind: &GroupKind, object: &Value) -> Health {
    let rule = match kind.pair() {
        ("batch", "Job") => return job(object).unwrap_or(Current),
        ("apps", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps", "ReplicaSet") => replica_set,
        ("apps", "DaemonSet") => daemon_set,
        ("", "Pod") => pod,
        ("", "PersistentVolumeClaim") => {
            |claim: &Value| unless(claim["status"]["phase"] == "Bound", "not bound")
        }
        ("", "Service") => |service: &Value| {
            unless(
                service["spec"]["type"] != "LoadBalancer"
                    || !text(&service["spec"]["clusterIP"]).is_empty(),
                "no cluster IP",
            )
        },
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => {
            |_: &Value| None
        }
        _ if kind.is_crd() => definition,
        _ => |object: &Value| {
            condition(object, "Ready")
                .filter(|ready| ready["status"] != "True")
                .map(|ready| InProgress(explain(ready)))
        },
    };
    generic(object).or_else(|| rule(object)).unwrap_or(Current)
}

/// Stricter than kstatus, which calls an object without a status healthy.
pub fn why_not_ready(object: &Value) -> Option<String> {
    let Some(ready) = condition(object, "Ready") else {
        return Some("it has no Ready condition; for such a kind, set readyExpr".into());
    };
    let is_old = ready["observedGeneration"]
        .as_i64()
        .zip(object["metadata"]["generation"].as_i64())
        .is_some_and(|(seen, latest)| seen != latest);
    let verdict = generic(object)
        .or_else(|| unless(!is_old, UNSEEN))
        .or_else(|| unless(ready["status"] == "True", &explain(ready)));
    verdict.map(|health| health.to_string())
}

const UNSEEN: &str = "its controller has not seen the latest generation";

pub fn unseen(object: &Value) -> Option<Health> {
    let (latest, seen) = (
        object["metadata"]["generation"].as_i64()?,
        object["status"]["observedGeneration"].as_i64()?,
    );
    unless(latest == seen, UNSEEN)
}

fn generic(object: &Value) -> Option<Health> {
    unless(object["metadata"]["deletionTimestamp"].is_null(), "terminating")
        .or_else(|| unseen(object))
        .or_else(|| {
            conditions(object).filter(|condition| condition["status"] == "True").find_map(
                |condition| match text(&condition["type"]) {
                    "Reconciling" => Some(InProgress(explain(condition))),
                    "Stalled" => Some(Failed(explain(condition))),
                    _ => None,
                },
            )
        })
}

fn deployment(object: &Value) -> Option<Health> {
    let (wanted, progressing) = (replicas(object), condition(object, "Progressing"));
    if let Some(stuck) =
        progressing.filter(|condition| condition["reason"] == "ProgressDeadlineExceeded")
    {
        return Some(Failed(explain(stuck)));
    }
    let has_deadline = object["spec"]["progressDeadlineSeconds"]
        .as_i64()
        .is_some_and(|seconds| seconds != i64::from(i32::MAX));
    let is_complete = progressing.is_some_and(|condition| {
        condition["status"] == "True" && condition["reason"] == "NewReplicaSetAvailable"
    });
    short(object, wanted, &[("replicas", "created"), ("updatedReplicas", "updated")])
        .or_else(|| surplus(object, wanted))
        .or_else(|| {
            short(object, count(object, "updatedReplicas"), &[("availableReplicas", "available")])
        })
        .or_else(|| short(object, wanted, &[("readyReplicas", "ready")]))
        .or_else(|| unless(is_complete || !has_deadline, "the new ReplicaSet is not available"))
        .or_else(|| unless(is_true(object, "Available"), "not available"))
}

fn stateful_set(object: &Value) -> Option<Health> {
    let (wanted, strategy, status) =
        (replicas(object), &object["spec"]["updateStrategy"], &object["status"]);
    if strategy["type"] == "OnDelete" {
        return None;
    }
    short(object, wanted, &[("replicas", "created"), ("readyReplicas", "ready")])
        .or_else(|| surplus(object, wanted))
        .or_else(|| match strategy["rollingUpdate"]["partition"].as_i64() {
            Some(partition) => {
                short(object, wanted.saturating_sub(partition), &[("updatedReplicas", "updated")])
            }
            None => short(object, wanted, &[("currentReplicas", "current")]).or_else(|| {
                unless(
                    status["currentRevision"] == status["updateRevision"],
                    "the update has not finished",
                )
            }),
        })
}

fn replica_set(object: &Value) -> Option<Health> {
    let counters = [
        ("fullyLabeledReplicas", "labelled"),
        ("availableReplicas", "available"),
        ("readyReplicas", "ready"),
    ];
    let failure =
        condition(object, "ReplicaFailure").filter(|condition| condition["status"] == "True");
    failure
        .map(|failure| InProgress(explain(failure)))
        .or_else(|| short(object, replicas(object), &counters))
        .or_else(|| surplus(object, replicas(object)))
}

fn daemon_set(object: &Value) -> Option<Health> {
    let status = &object["status"];
    let is_seen =
        !object["metadata"]["generation"].is_null() && !status["observedGeneration"].is_null();
    let Some(wanted) = status["desiredNumberScheduled"].as_i64().filter(|_| is_seen) else {
        return unless(false, UNSEEN);
    };
    let counters = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
        ("numberReady", "ready"),
    ];
    short(object, wanted, &counters)
}

fn pod(object: &Value) -> Option<Health> {
    match text(&object["status"]["phase"]) {
        "Succeeded" | "Failed" => None,
        "Running" if is_true(object, "Ready") => None,
        "Running" => {
            crash_loop(object).map(Failed).or_else(|| unless(false, "running, but not ready"))
        }
        _ => {
            let created = text(&object["metadata"]["creationTimestamp"]).parse::<jiff::Timestamp>();
            let is_old = created
                .is_ok_and(|created| jiff::Timestamp::now().duration_since(created).as_secs() > 15);
            let refused = condition(object, "PodScheduled").filter(|condition| {
                condition["status"] == "False" && condition["reason"] == "Unschedulable"
            });
            refused
                .filter(|_| is_old)
                .map(|refused| Failed(explain(refused)))
                .or_else(|| unless(false, "pending"))
        }
    }
}

/// Why a workload's pod makes the workload fail, if it does.
pub fn crash_loop(pod: &Value) -> Option<String> {
    let is_running = pod["status"]["phase"] == "Running"
        && !is_true(pod, "Ready")
        && pod["metadata"]["deletionTimestamp"].is_null();
    let mut containers =
        pod["status"]["containerStatuses"].as_array().filter(|_| is_running)?.iter();
    let crashing = containers
        .find(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")?;
    Some(format!(
        "container {} of pod {} is in CrashLoopBackOff",
        text(&crashing["name"]),
        text(&pod["metadata"]["name"])
    ))
}

fn job(object: &Value) -> Option<Health> {
    match condition(object, "Failed").filter(|condition| condition["status"] == "True") {
        _ if object["spec"]["suspend"] == true || is_true(object, "Complete") => None,
        Some(failed) => Some(Failed(explain(failed))),
        None => unless(false, "not complete"),
    }
}

fn definition(object: &Value) -> Option<Health> {
    let refused = |name| {
        condition(object, name).filter(|condition| {
            condition["status"] == "False" && condition["reason"] != "Installing"
        })
    };
    let failure = refused("NamesAccepted").or_else(|| refused("Established"));
    failure
        .map(|failure| Failed(explain(failure)))
        .or_else(|| unless(is_true(object, "Established"), "not established"))
}

fn unless(is_fine: bool, why: &str) -> Option<Health> {
    (!is_fine).then(|| InProgress(why.to_owned()))
}

fn short(object: &Value, wanted: i64, counters: &[(&str, &str)]) -> Option<Health> {
    let (field, state) = counters.iter().find(|(field, _)| count(object, field) < wanted)?;
    Some(InProgress(format!("{} of {wanted} replicas {state}", count(object, field))))
}

fn surplus(object: &Value, wanted: i64) -> Option<Health> {
    let extra = count(object, "replicas").saturating_sub(wanted);
    unless(extra <= 0, &format!("{extra} old replicas pending termination"))
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    conditions(object).find(|condition| condition["type"] == name)
}

fn is_true(object: &Value, name: &str) -> bool {
    condition(object, name).is_some_and(|condition| condition["status"] == "True")
}

fn explain(condition: &Value) -> String {
    let parts = ["reason", "message"]
        .map(|field| text(&condition[field]))
        .into_iter()
        .filter(|part| !part.is_empty());
    let said: String = parts.collect::<Vec<_>>().join(": ").chars().take(300).collect();
    if said.is_empty() {
        format!("{} is {}", text(&condition["type"]), text(&condition["status"]))
    } else {
        said
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kind, an object, and the verdict. A failure starts with `!`.
    const CASES: &str = r"
apps/Deployment | {spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 2}} | 2 of 3 replicas available
apps/Deployment | {status: {replicas: 2, updatedReplicas: 1}} | 1 old replicas pending termination
apps/Deployment | {spec: {replicas: 0}, status: {conditions: [{type: Available, status: 'True'}]}} | healthy
apps/Deployment | {spec: {replicas: 0, progressDeadlineSeconds: 600}, status: {conditions: [{type: Available, status: 'True'}]}} | the new ReplicaSet is not available
apps/Deployment | {status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}} | !ProgressDeadlineExceeded
apps/Deployment | {metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}} | its controller has not seen the latest generation
apps/StatefulSet | {spec: {updateStrategy: {type: OnDelete}}} | healthy
apps/StatefulSet | {spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {replicas: 3, readyReplicas: 3, updatedReplicas: 1}} | 1 of 2 replicas updated
apps/StatefulSet | {status: {replicas: 1, readyReplicas: 1, currentReplicas: 1, currentRevision: a, updateRevision: b}} | the update has not finished
apps/ReplicaSet | {status: {replicas: 1, fullyLabeledReplicas: 1, availableReplicas: 1, readyReplicas: 1}} | healthy
apps/ReplicaSet | {status: {conditions: [{type: ReplicaFailure, status: 'True', message: quota}]}} | quota
apps/DaemonSet | {metadata: {generation: 1}, status: {desiredNumberScheduled: 0}} | its controller has not seen the latest generation
apps/DaemonSet | {metadata: {generation: 1}, status: {observedGeneration: 1, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1}} | 1 of 2 replicas updated
/Pod | {status: {phase: Failed}} | healthy
/Pod | {metadata: {name: p}, status: {phase: Running, containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}}]}} | !container c of pod p is in CrashLoopBackOff
/Pod | {metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}, status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}} | !Unschedulable
batch/Job | {status: {startTime: now}} | not complete
batch/Job | {spec: {suspend: true}} | healthy
batch/Job | {status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}} | !BackoffLimitExceeded
/PersistentVolumeClaim | {status: {phase: Pending}} | not bound
/Service | {spec: {type: LoadBalancer}} | no cluster IP
/ConfigMap | {metadata: {deletionTimestamp: now}} | terminating
apiextensions.k8s.io/CustomResourceDefinition | {status: {conditions: [{type: Established, status: 'False', reason: Installing}]}} | not established
apiextensions.k8s.io/CustomResourceDefinition | {status: {conditions: [{type: NamesAccepted, status: 'False', reason: Conflict}]}} | !Conflict
a.example/Widget | {} | healthy
a.example/Widget | {status: {conditions: [{type: Ready, status: Unknown}]}} | Ready is Unknown
a.example/Widget | {status: {conditions: [{type: Stalled, status: 'True', reason: Bad}, {type: Ready, status: 'True'}]}} | !Bad";

    #[test]
    fn each_kind_has_its_rule() {
        for case in CASES.trim().lines() {
            let [kind, object, expected] = case.split(" | ").collect::<Vec<_>>()[..] else {
                panic!("{case}")
            };
            let (group, kind) = kind.split_once('/').unwrap();
            let health =
                assess(&GroupKind::new(group, kind), &serde_saphyr::from_str(object).unwrap());
            assert_eq!(
                format!("{}{health}", if matches!(health, Failed(_)) { "!" } else { "" }),
                expected,
                "{case}"
            );
        }
    }
}
