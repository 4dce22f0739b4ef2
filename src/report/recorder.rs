//! Sends events to Kubernetes and to notification-controller, without ever delaying a run.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use prometheus_client::metrics::counter::Counter;
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinSet};

use super::{Event, EventKind, Revision, Severity, shorten};
use crate::{
    api::API_VERSION,
    object::{CONTROLLER, GROUP},
    text::describe,
};

const QUEUE: usize = 2048;
const ATTEMPT: Duration = Duration::from_secs(5);
/// The pause before each further attempt.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

/// The object that an event is about.
pub struct InvolvedObject<'a> {
    pub kind: &'static str,
    /// Where its events go.
    pub namespace: &'a str,
    pub metadata: &'a ObjectMeta,
    pub revision: Option<&'a Revision>,
}

pub struct Recorder {
    kubernetes: mpsc::Sender<Option<String>>,
    notifications: Option<mpsc::Sender<Option<String>>>,
    host: String,
    dropped: Counter,
    senders: tokio::sync::Mutex<JoinSet<()>>,
}

/// Why an event did not arrive, and whether another attempt may help.
type Refusal = (String, bool);

impl Recorder {
    pub fn new(
        client: kube::Client,
        http: reqwest::Client,
        address: Option<Url>,
        host: String,
        dropped: Counter,
    ) -> Self {
        let mut senders = JoinSet::new();
        let (kubernetes, queue) = mpsc::channel(QUEUE);
        senders.spawn(drain(queue, "Kubernetes", dropped.clone(), move |body| {
            create(client.clone(), body)
        }));
        let notifications = address.map(|address| {
            let (notifications, queue) = mpsc::channel(QUEUE);
            senders.spawn(drain(queue, "notification-controller", dropped.clone(), move |body| {
                post(http.post(address.clone()), body)
            }));
            notifications
        });
        Self { kubernetes, notifications, host, dropped, senders: senders.into() }
    }

    pub fn send(&self, subject: &InvolvedObject, event: Event) {
        let (now, message, reason) =
            (jiff::Timestamp::now(), shorten(event.message), event.reason.to_string());
        let revision = subject.revision.map(|attempt| &*attempt.revision);
        if event.severity == Severity::Error {
            tracing::error!(revision, error = message, "{reason}");
        } else {
            tracing::info!(reason, revision, "{message}");
        }
        let ObjectMeta { name, uid, resource_version, annotations, .. } = subject.metadata;
        let mut metadata: BTreeMap<_, _> = annotations
            .iter()
            .flatten()
            .filter(|(key, _)| key.starts_with("event.toolkit.fluxcd.io/"))
            .map(|(key, value)| (key.clone(), &**value))
            .collect();
        let origin = subject.revision.and_then(|attempt| attempt.origin_revision.as_deref());
        let own = [
            ("revision", revision),
            ("originRevision", origin),
            ("commit_status", (event.kind != EventKind::Ordinary).then_some("update")),
        ];
        metadata.extend(
            own.into_iter().filter_map(|(key, value)| Some((format!("{GROUP}/{key}"), value?))),
        );
        let (seconds, unique) =
            (now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(), format!("{:x}", now.as_nanosecond()));
        let mut object = json!({"apiVersion": API_VERSION, "kind": subject.kind, "namespace": subject.namespace, "name": name, "uid": uid, "resourceVersion": resource_version});
        if event.kind != EventKind::CommitStatusOnly {
            let name: String = name.iter().flat_map(|name| name.chars()).take(200).collect();
            let event = json!({
                "metadata": {"name": format!("{}.{unique}", name.trim_end_matches(['.', '-'])), "namespace": subject.namespace, "annotations": metadata},
                "involvedObject": object, "reason": reason, "message": message,
                "type": if event.severity == Severity::Error { "Warning" } else { "Normal" },
                "firstTimestamp": seconds, "lastTimestamp": seconds, "count": 1,
                "source": {"component": CONTROLLER}, "reportingComponent": CONTROLLER, "reportingInstance": self.host,
            });
            self.enqueue(&self.kubernetes, &event);
        }
        if let Some(queue) = &self.notifications {
            // We send nothing twice, so what looks like a repeat, such as a fault that is back, must pass.
            metadata.insert(format!("{GROUP}/token"), &unique);
            let event = json!({
                "involvedObject": object.take(), "severity": if event.severity == Severity::Error { "error" } else { "info" },
                "timestamp": seconds, "reason": reason, "message": message, "metadata": metadata,
                "reportingController": CONTROLLER, "reportingInstance": self.host,
            });
            self.enqueue(queue, &event);
        }
    }

    fn enqueue(&self, queue: &mpsc::Sender<Option<String>>, event: &Value) {
        if queue.try_send(Some(event.to_string())).is_err() {
            self.dropped.inc();
            tracing::error!("an event was dropped, because its queue is full");
        }
    }

    /// Sends what is queued, and then stops.
    pub async fn close(&self) {
        for queue in self.notifications.iter().chain([&self.kubernetes]) {
            let _ = queue.send(None).await;
        }
        while self.senders.lock().await.join_next().await.is_some() {}
    }
}

/// One at a time, so that a commit's success never overtakes its failure.
async fn drain<F>(
    mut queue: mpsc::Receiver<Option<String>>,
    receiver: &'static str,
    dropped: Counter,
    send: impl Fn(String) -> F,
) where
    F: Future<Output = Result<(), Refusal>>,
{
    while let Some(Some(body)) = queue.recv().await {
        let mut pauses = RETRIES.iter();
        while let Err((error, may_pass)) = tokio::time::timeout(ATTEMPT, send(body.clone()))
            .await
            .unwrap_or(Err(("no answer".into(), true)))
        {
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                dropped.inc();
                tracing::error!(error, "cannot send an event to {receiver}");
                break;
            };
            tokio::time::sleep(*pause).await;
        }
    }
}

async fn create(client: kube::Client, body: String) -> Result<(), Refusal> {
    let event: v1::Event =
        serde_json::from_str(&body).map_err(|error| (error.to_string(), false))?;
    let api = kube::Api::<v1::Event>::namespaced(
        client,
        event.metadata.namespace.as_deref().unwrap_or_default(),
    );
    match api.create(&kube::api::PostParams::default(), &event).await {
        // An earlier attempt arrived, or the namespace is being deleted.
        Err(kube::Error::Api(status))
            if matches!(status.code, 404 | 409) || status.message.contains("being terminated") =>
        {
            Ok(())
        }
        Err(kube::Error::Api(status)) => Err((status.message, status.code >= 429)),
        other => other.map(drop).map_err(|error| (describe(&error), true)),
    }
}

async fn post(request: reqwest::RequestBuilder, body: String) -> Result<(), Refusal> {
    let response = request.header("Content-Type", "application/json").body(body).send().await;
    match response.map_err(|error| (describe(&error.without_url()), true))?.status() {
        // It means "duplicate" here.
        status if status.is_success() || status == StatusCode::TOO_MANY_REQUESTS => Ok(()),
        status => Err((status.to_string(), status.is_server_error())),
    }
}
