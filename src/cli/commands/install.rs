//! `flux-cue install`.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    api::{KIND, POLICY_KIND},
    cli::{
        Answer, Result,
        args::{Global, Install},
        kube::{Kube, text},
        term::{self, Progress},
    },
    health::{Health, assess},
    object::{Manifest, ObjectId},
    render,
    text::Pretty,
};

pub const NAMESPACE: &str = "flux-system";
const MANIFESTS: [&str; 4] = [
    include_str!("../../../deploy/cue-controller.crds.yaml"),
    include_str!("../../../deploy/cue-controller.rbac.yaml"),
    include_str!("../../../config/flux/notification-controller.yaml"),
    include_str!("../../../deploy/cue-controller.deployment.yaml"),
];

/// Flux's CRDs that list the kinds which they accept: each with that field, and the kinds to add.
pub const ADMISSIONS: [(&str, &str, &[&str]); 2] = [
    ("alerts.notification.toolkit.fluxcd.io", "eventSources", &[KIND, POLICY_KIND]),
    ("receivers.notification.toolkit.fluxcd.io", "resources", &[KIND]),
];

pub fn deployment() -> ObjectId {
    ObjectId::new("apps", "Deployment", NAMESPACE, "cue-controller")
}

pub async fn run(global: &Global, args: &Install) -> Result {
    if global.namespace.as_ref().is_some_and(|namespace| namespace != NAMESPACE) {
        return Err(format!(
            "the controller goes into {NAMESPACE}; for another namespace, put an overlay on config/"
        )
        .into());
    }
    let mut objects =
        render::documents("the embedded manifests", MANIFESTS.join("---\n").as_bytes())?;
    let image = objects
        .last_mut()
        .and_then(|deployment| deployment.pointer_mut("/spec/template/spec/containers/0/image"))
        .ok_or("the embedded manifests have no image")?;
    match &args.image {
        Some(given) if given.is_empty() || given.contains(char::is_whitespace) => {
            return Err(format!("{given:?} is not the name of an image").into());
        }
        Some(given) => *image = given.as_str().into(),
        None => term::warn(&format!(
            "without --image, the nodes must already have {}; `make image` builds it",
            text(image)
        )),
    }
    if args.export {
        term::data(&objects.iter().map(term::yaml).collect::<Result<Vec<_>>>()?.join("---\n"))?;
        return Ok(Answer::Yes);
    }
    let kube = Kube::connect(global).await?;
    if kube.reader().look_up(&ObjectId::new("", "Namespace", "", NAMESPACE), "v1").await?.is_none()
    {
        return Err(format!("there is no namespace {NAMESPACE}; install Flux first, with `flux install` or `flux bootstrap`").into());
    }
    for object in objects {
        let manifest = Manifest::new(object).map_err(|error| error.to_string())?;
        kube.api_of(manifest.id())
            .await?
            .patch(
                &manifest.id().name,
                &PatchParams::apply("flux-cue").force(),
                &Patch::Apply(manifest.value()),
            )
            .await?;
        term::show(&format!("{} applied", manifest.id()))?;
    }
    for (name, field, kinds) in ADMISSIONS {
        admit(&kube, name, field, kinds).await?;
    }
    if args.wait { await_controller(&kube).await } else { Ok(Answer::Yes) }
}

/// The JSON patch operations that a CRD needs, in each of its versions that lists kinds.
pub fn admissions(crd: &Value, field: &str, kinds: &[&str]) -> Vec<Value> {
    let pointers = (0..crd["spec"]["versions"].as_array().map_or(0, Vec::len))
        .map(|index| format!("/spec/versions/{index}/schema/openAPIV3Schema/properties/spec/properties/{field}/items/properties/kind/enum"));
    let missing = pointers.flat_map(|pointer| {
        let listed = crd.pointer(&pointer).and_then(Value::as_array);
        let lacks = move |kind: &&&str| listed.is_some_and(|listed| !listed.contains(&json!(kind)));
        kinds
            .iter()
            .filter(lacks)
            .map(move |kind| json!({"op": "add", "path": format!("{pointer}/-"), "value": kind}))
    });
    missing.collect()
}

async fn admit(kube: &Kube, name: &str, field: &str, kinds: &[&str]) -> Result<()> {
    let api = kube.api::<CustomResourceDefinition>(None);
    let Some(crd) = api.get_opt(name).await?.map(|crd| json!(crd)) else {
        term::warn(&format!(
            "{name} is not installed; run this again once notification-controller is"
        ));
        return Ok(());
    };
    let patch = admissions(&crd, field, kinds);
    if patch.is_empty() {
        return Ok(());
    }
    let patch = serde_json::from_value(patch.into()).map_err(|error| error.to_string())?;
    api.patch(
        name,
        &PatchParams { field_manager: Some("flux-cue".into()), ..PatchParams::default() },
        &Patch::Json::<()>(patch),
    )
    .await?;
    term::show(&format!("CustomResourceDefinition/{name} admits {}", kinds.join(" and ")))?;
    let labels = &crd["metadata"]["labels"];
    if labels["kustomize.toolkit.fluxcd.io/name"].is_string()
        || labels["app.kubernetes.io/managed-by"] == "flux-operator"
    {
        term::warn(&format!(
            "Flux manages {name} and will undo that; add the component config/flux to its flux-system folder"
        ));
    }
    Ok(())
}

async fn await_controller(kube: &Kube) -> Result {
    let (id, mut progress, deadline) =
        (deployment(), Progress::default(), Instant::now() + kube.timeout);
    loop {
        let health = assess(
            &id.kind,
            &kube.reader().look_up(&id, "v1").await?.ok_or_else(|| format!("{id} was deleted"))?,
        );
        if matches!(health, Health::InProgress(_)) && Instant::now() < deadline {
            progress.set(&format!("Waiting: {id} ({health})"));
            tokio::time::sleep(Duration::from_millis(500)).await;
            continue;
        }
        progress.clear();
        if health.is_current() {
            term::done("the controller is running");
            return Ok(Answer::Yes);
        }
        term::fail(&format!(
            "{id} is not ready within {}: {health}; see `kubectl describe pods -n {NAMESPACE} -l app=cue-controller`",
            Pretty(kube.timeout)
        ));
        return Ok(Answer::No);
    }
}
