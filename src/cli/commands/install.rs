//! `flux-cue install`: applies the embedded manifests, and lets Flux's Alerts and Receivers refer to
//! our kinds. Running it again is safe.

use std::time::Duration;

use jsonptr::Pointer;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    cli::{
        Answer, Result,
        args::{Global, Install},
        installation::{DESCRIBE_PODS, NAMESPACE, NOTIFICATION_CRDS, NotificationCrd, deployment},
        kube::{Kube, text},
        patch::{self, FIELD_MANAGER},
        term::{self, Spinner},
    },
    health::{Health, assess},
    object::{Manifest, ObjectId},
    render,
    text::Pretty,
};

/// The manifests in the order in which they are applied. The Deployment must be the last object.
const MANIFESTS: [&str; 4] = [
    include_str!("../../../deploy/cue-controller.crds.yaml"),
    include_str!("../../../deploy/cue-controller.rbac.yaml"),
    include_str!("../../../config/flux/notification-controller.yaml"),
    include_str!("../../../deploy/cue-controller.deployment.yaml"),
];
const IMAGE: &Pointer = Pointer::from_static("/spec/template/spec/containers/0/image");
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn run(global: &Global, args: &Install) -> Result {
    if global.namespace.as_ref().is_some_and(|namespace| namespace != NAMESPACE) {
        return Err(format!(
            "the controller goes into {NAMESPACE}; for another namespace, put an overlay on config/"
        )
        .into());
    }
    let objects = manifests(args.image.as_deref())?;
    if args.export {
        let documents = objects.iter().map(term::yaml).collect::<Result<Vec<_>>>()?;
        term::data(&documents.join("---\n"))?;
        return Ok(Answer::Yes);
    }
    let kube = Kube::connect(global).await?;
    let namespace = ObjectId::namespace(NAMESPACE);
    if kube.reader().look_up(&namespace, "v1").await?.is_none() {
        return Err(format!(
            "there is no namespace {NAMESPACE}; \
             install Flux first, with `flux install` or `flux bootstrap`"
        )
        .into());
    }
    for object in objects {
        apply(&kube, object).await?;
    }
    for crd in &NOTIFICATION_CRDS {
        add_our_kinds(&kube, crd).await?;
    }
    if args.wait { await_controller(&kube).await } else { Ok(Answer::Yes) }
}

/// Returns the embedded objects, with `image` in the Deployment if one is given.
fn manifests(image: Option<&str>) -> Result<Vec<Value>> {
    let mut objects =
        render::documents("the embedded manifests", MANIFESTS.join("---\n").as_bytes())?;
    let field = objects
        .last_mut()
        .and_then(|deployment| IMAGE.resolve_mut(deployment).ok())
        .ok_or("the embedded manifests have no image")?;
    match image {
        Some(image) if image.is_empty() || image.contains(char::is_whitespace) => {
            return Err(format!("{image:?} is not the name of an image").into());
        }
        Some(image) => *field = image.into(),
        None => term::warn(&format!(
            "without --image, the nodes must already have {}; `make image` builds it",
            text(field)
        )),
    }
    Ok(objects)
}

async fn apply(kube: &Kube, object: Value) -> Result<()> {
    let manifest = Manifest::new(object).map_err(|error| error.to_string())?;
    let id = manifest.id();
    let params = PatchParams::apply(FIELD_MANAGER).force();
    kube.api_of(id).await?.patch(&id.name, &params, &Patch::Apply(manifest.value())).await?;
    term::show(&format!("{id} applied"))
}

async fn add_our_kinds(kube: &Kube, crd: &NotificationCrd) -> Result<()> {
    let name = crd.name;
    let api = kube.api::<CustomResourceDefinition>(None);
    let Some(live) = api.get_opt(name).await?.map(|live| json!(live)) else {
        term::warn(&format!(
            "{name} is not installed; run this again once notification-controller is"
        ));
        return Ok(());
    };
    let additions = crd.patch(&live);
    if additions.is_empty() {
        return Ok(());
    }
    api.patch(name, &patch::params(), &Patch::Json::<()>(additions)).await?;
    term::show(&format!("CustomResourceDefinition/{name} admits {}", crd.kinds.join(" and ")))?;
    if is_managed_by_flux(&live) {
        term::warn(&format!(
            "Flux manages {name} and will undo that; \
             add the component config/flux to its flux-system folder"
        ));
    }
    Ok(())
}

fn is_managed_by_flux(object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    labels["kustomize.toolkit.fluxcd.io/name"].is_string()
        || labels["app.kubernetes.io/managed-by"] == "flux-operator"
}

async fn await_controller(kube: &Kube) -> Result {
    let id = deployment();
    let deadline = Instant::now() + kube.timeout;
    let mut progress = Spinner::default();
    let health = loop {
        let live = kube.reader().look_up(&id, "v1").await?;
        let health = assess(&id.kind, &live.ok_or_else(|| format!("{id} was deleted"))?);
        if !matches!(health, Health::InProgress(_)) || Instant::now() >= deadline {
            break health;
        }
        progress.set(&format!("Waiting: {id} ({health})"));
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    progress.clear();
    if health.is_current() {
        term::done("the controller is running");
        return Ok(Answer::Yes);
    }
    let timeout = Pretty(kube.timeout);
    term::fail(&format!("{id} is not ready within {timeout}: {health}; see `{DESCRIBE_PODS}`"));
    Ok(Answer::No)
}
