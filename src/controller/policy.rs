//! One generation of one CuePolicy: loads it whenever its source changes, and keeps its status.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use kube::{Api, api::Patch, core::ApiResource};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Context, ledger::patch_options, policies::Identity};
use crate::{
    api::{
        ConditionKind, CuePolicy, Mode, POLICY_KIND, PolicySpec, PolicyStatus, RawObject, Reason,
    },
    cluster::Error,
    failure::{Failure, Retry},
    policy::Policy,
    render::{self, References, Schema},
    report::{Conditions, Event, InvolvedObject, Severity},
    runtime::{Trigger, any_of},
    source::{Revision, SourceWatch},
    text::describe,
};

const TIMEOUT: Duration = Duration::from_mins(1);
/// Policies have no interval of their own. This one covers a watch that is broken.
const INTERVAL: Duration = Duration::from_mins(5);
/// The count of violating instances is written no more often.
const TALLY: Duration = Duration::from_secs(1);

/// One that cannot be read judges everything, and blocks.
pub fn spec(stored: &RawObject) -> PolicySpec {
    stored.spec().unwrap_or(PolicySpec { mode: Mode::Fail, ..PolicySpec::default() })
}

pub async fn serve(cx: Arc<Context>, identity: Identity, stored: RawObject) {
    let (name, spec) = (stored.name().name, spec(&stored));
    let mut written: PolicyStatus = stored.status().unwrap_or_default();
    let mut backoff = Duration::from_secs(1);
    loop {
        let (mut changes, mut wakers, mut attempt) = (None, Vec::new(), None);
        let loaded = load(&cx, &spec, &mut changes, &mut wakers, &mut attempt).await;
        let schema = loaded.clone().into();
        cx.policies.publish(&identity, Policy { name: name.clone(), spec: spec.clone(), schema });

        let mut status = PolicyStatus { observed_generation: identity.1, ..written.clone() };
        status.revision =
            attempt.as_ref().filter(|_| loaded.is_ok()).map(|attempt| attempt.revision.clone());
        let event = match &loaded {
            Ok(_) => Event::info(
                Reason::ReconciliationSucceeded,
                format!("Loaded revision: {}", status.revision.as_deref().unwrap_or_default()),
            ),
            Err(failure) => Event::error(failure.reason, failure.message.clone()),
        };
        let mut conditions =
            Conditions { list: &mut status.conditions, generation: identity.1.unwrap_or(0) };
        conditions.set(ConditionKind::Ready, Some(loaded.is_ok()), event.reason, &event.message);
        // Every commit to the source is loaded, but only a change of state is news.
        let state = |status: &PolicyStatus| {
            status.conditions.first().map(|ready| {
                (
                    ready.reason.clone(),
                    (event.severity == Severity::Error).then(|| ready.message.clone()),
                )
            })
        };
        if state(&status) != state(&written) {
            cx.recorder.send(
                &InvolvedObject {
                    kind: POLICY_KIND,
                    namespace: spec.namespace(),
                    metadata: &stored.metadata,
                    revision: attempt.as_ref(),
                },
                event,
            );
        }

        let is_passing = loaded.is_err_and(|failure| failure.retry == Retry::Backoff);
        let pause = if is_passing { backoff } else { INTERVAL };
        backoff = if is_passing { (backoff * 2).min(INTERVAL) } else { Duration::from_secs(1) };
        let (source, is_settled) = (changes.clone(), status.revision.is_some());
        let timer = async move {
            sleep(pause).await;
            while is_settled && source.as_ref().is_some_and(SourceWatch::is_current) {
                sleep(pause).await;
            }
        };
        wakers
            .extend(changes.as_ref().map(SourceWatch::changed).into_iter().chain([timer.boxed()]));
        tokio::select! { () = any_of(wakers) => {}, () = keep_status(&cx, &name, status, &mut written) => {} }
    }
}

async fn load(
    cx: &Context,
    spec: &PolicySpec,
    changes: &mut Option<SourceWatch>,
    wakers: &mut Vec<Trigger>,
    attempt: &mut Option<Revision>,
) -> Result<Arc<Schema>, Failure> {
    let source = spec.source_ref.id("");
    let read = timeout(TIMEOUT, cx.sources.read(&source, crate::source::ReadFrom::Cache))
        .await
        .map_err(|_| Error::Timeout(TIMEOUT))??;
    let artifact = changes.insert(read).artifact(&source)?;
    *attempt = Some(Revision::from(&artifact));
    let mut references = References::new();
    for (kind, name) in spec.as_instance().references() {
        let id = kind.id(spec.namespace(), name);
        let (object, probe) = cx
            .clusters
            .own(TIMEOUT)
            .with_timeout()
            .observe(&id, "v1")
            .await
            .map_err(|error| error.about(&id, "read"))?;
        wakers.extend(probe.map(|probe| probe.changed()));
        references
            .extend(object.map(|object| ((kind, name.to_owned()), render::data_of(kind, &object))));
    }
    let tree = cx.artifacts.fetch(&artifact, TIMEOUT).await?;
    // Instances wait for this, so it takes no slot that they might be holding.
    Ok(cx.renderer.load_schema(spec, tree, &artifact.digest, &references).await?)
}

/// Never ends. Every shard counts the same instances, so their writes agree.
async fn keep_status(
    cx: &Context,
    name: &str,
    mut status: PolicyStatus,
    written: &mut PolicyStatus,
) {
    let api = Api::<RawObject>::all_with(
        cx.clusters.client().clone(),
        &ApiResource::erase::<CuePolicy>(&()),
    );
    let options = patch_options();
    let mut instances = cx.directory.changes();
    loop {
        let all = cx.directory.select(|_| true);
        let violating = all.iter().filter(|instance| {
            instance.status.violated_policies.iter().flatten().any(|policy| policy == name)
        });
        status.violating_instances = violating.count().try_into().ok();
        drop(all);
        if status != *written {
            match timeout(
                TIMEOUT,
                api.patch_status(name, &options, &Patch::Merge(json!({"status": status}))),
            )
            .await
            {
                Ok(Ok(_)) => written.clone_from(&status),
                Ok(Err(error)) => {
                    tracing::error!(error = describe(&error), "cannot store the status");
                }
                Err(_) => {}
            }
        }
        sleep(TALLY).await;
        if status == *written && instances.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
