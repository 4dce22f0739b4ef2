//! `flux-cue reconcile`, `suspend` and `resume`.

use std::time::Duration;

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::inspect::ready;
use crate::{
    api::Reason,
    cli::{
        Answer, Result,
        args::Global,
        kube::{Kube, text},
        term::{self, Progress},
    },
    object::REQUESTED_AT,
    text::Pretty,
};

pub async fn reconcile(global: &Global, name: &str, with_source: bool) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    if instance.spec.suspend {
        return Err(
            format!("CueInstance {} is suspended; use `flux-cue resume`", instance.name).into()
        );
    }
    let id = instance.source();
    if with_source && id.kind.kind == "ExternalArtifact" {
        term::warn("an ExternalArtifact is refreshed only by whatever produces it");
    } else if with_source {
        let source = kube
            .reader()
            .look_up(&id, "v1")
            .await?
            .ok_or_else(|| format!("source {id} not found"))?;
        if source["spec"]["suspend"] == true {
            return Err(format!("source {id} is suspended").into());
        }
        term::step(&format!("asking for a fetch of {id}"));
        let source = request(&kube, &kube.api_of(&id).await?, &id.name, json!({})).await?;
        if ready(&source)["status"] != "True" {
            return Ok(conclude(&source));
        }
        term::done(&format!(
            "fetched revision {}",
            text(&source["status"]["artifact"]["revision"])
        ));
    }
    term::step(&format!("asking for a run of CueInstance {}", instance.name));
    Ok(conclude(&request(&kube, &kube.instances(), name, json!({})).await?))
}

pub async fn suspend(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(name).await?;
    patch(&kube.instances(), name, json!({"spec": {"suspend": true}})).await?;
    term::done(&format!("CueInstance {} is suspended", instance.name));
    Ok(Answer::Yes)
}

pub async fn resume(global: &Global, name: &str) -> Result {
    let kube = Kube::connect(global).await?;
    term::step(&format!("resuming CueInstance {}", kube.instance(name).await?.name));
    Ok(conclude(
        &request(&kube, &kube.instances(), name, json!({"spec": {"suspend": null}})).await?,
    ))
}

async fn patch(api: &Api<DynamicObject>, name: &str, patch: Value) -> Result<DynamicObject> {
    Ok(api
        .patch(
            name,
            &PatchParams { field_manager: Some("flux-cue".into()), ..PatchParams::default() },
            &Patch::Merge(patch),
        )
        .await?)
}

/// Makes a change together with a request, and returns the object once that has been served.
async fn request(
    kube: &Kube,
    api: &Api<DynamicObject>,
    name: &str,
    mut change: Value,
) -> Result<Value> {
    let token = jiff::Timestamp::now().to_string();
    change["metadata"] = json!({"annotations": {REQUESTED_AT: token}});
    patch(api, name, change).await?;
    let (mut progress, deadline) = (Progress::default(), Instant::now() + kube.timeout);
    loop {
        let object = json!(api.get(name).await?);
        let (ready, latest) = (ready(&object), &object["metadata"]["annotations"][REQUESTED_AT]);
        // A later request, by someone else, serves ours too.
        let is_served =
            [&token, text(latest)].contains(&text(&object["status"]["lastHandledReconcileAt"]));
        let is_running = ready["status"] == "Unknown"
            || ready["reason"] == Reason::HealthCheckCanceled.to_string();
        if is_served && !is_running {
            return Ok(object);
        }
        let doing = if is_running {
            text(&ready["message"])
        } else {
            &format!("Waiting for the controller of {} {name}", text(&object["kind"]))
        };
        if Instant::now() >= deadline {
            return Err(format!(
                "no result after {}; the last news was: {doing}",
                Pretty(kube.timeout)
            )
            .into());
        }
        progress.set(doing);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn conclude(object: &Value) -> Answer {
    let ready = ready(object);
    if ready["status"] == "True" {
        term::done(text(&ready["message"]));
        return Answer::Yes;
    }
    term::fail(&format!("{}: {}", text(&ready["reason"]), text(&ready["message"])));
    Answer::No
}
