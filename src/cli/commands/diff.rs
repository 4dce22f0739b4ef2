//! `flux-cue diff`.

use std::sync::Arc;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::{
    api::{Instance, Inventory},
    apply::{Difference, Findings, LiveCache, Rollout},
    cli::{
        Answer, Result,
        args::{Diff, Global},
        input::{BuildRequest, policies::Policies},
        inventory::{ConfigMapInventory, settings},
        kube::{Kube, text},
        pipeline::Pipeline,
        term::{self, BAD, BOLD, FAINT, GOOD, paint, plain},
    },
    health::Evaluator,
    redact::Redactor,
    runtime::Scratch,
};

pub async fn run(global: &Global, args: &Diff, scratch: &Scratch) -> Result {
    let kube = Kube::connect(global).await?;
    let live = kube.instance(&args.name).await?;
    let mut request = BuildRequest::new(
        global,
        &args.build_args,
        Some(&args.name),
        &kube.namespace,
        Some(&live),
    )?;
    let mut pipeline = Pipeline::new(global, &args.build_args, Some(&kube), scratch)?;
    let instance =
        Arc::new(Instance::new(live.metadata.clone(), request.spec.clone(), live.status.clone()));
    let cluster = kube.cluster_of(&instance, &mut pipeline.secrets).await?;
    pipeline.cluster = Some(cluster.clone());
    // A user who may not read the source gets Flux's default rules.
    let source =
        kube.reader().look_up(&instance.source(), "v1").await.ok().flatten().unwrap_or_default();
    text(&source["spec"]["ignore"]).clone_into(&mut pipeline.ignore);
    match &args.policies {
        Some(folder) => {
            pipeline.policies = Policies::from_folder(folder, &pipeline.renderer).await?;
        }
        None if args.no_cluster_policies => {}
        None => {
            pipeline.policies = Policies::from_cluster(&kube, &pipeline.renderer, scratch).await?;
        }
    }
    let outcome = pipeline.run(&mut request, &args.directory, &live.name).await?;
    if !pipeline.passes(&outcome) {
        return Err("the instance would stop there, and change nothing".into());
    }
    kube.store.replace(kube.all_instances().await?);
    let target = cluster.with_timeout().target().await?;
    let mut inventory = live
        .status
        .inventory
        .clone()
        .filter(|_| live.may_target(&target))
        .unwrap_or_else(Inventory::default);
    let mut rollout = Rollout {
        api: cluster.with_timeout(),
        revision: Some(&request.revision),
        settings: &settings(),
        directory: &kube.store,
        evaluator: &Evaluator::new(1),
        memory: &mut LiveCache::default(),
        inventory: &mut inventory,
        findings: &mut Findings::default(),
        host: &mut ConfigMapInventory::unstored(&kube, &args.name),
        cluster,
        target,
        instance,
    };
    let differences =
        rollout.preview(&outcome.plan).await.map_err(|stop| pipeline.redact(stop.into()))?;
    let answer = if differences.is_empty() { Answer::Yes } else { Answer::No };
    differences.into_iter().try_for_each(|difference| show(difference, &pipeline.secrets))?;
    if answer == Answer::Yes {
        term::done("no changes");
    }
    Ok(answer)
}

fn show(
    Difference { id, action, mut before, mut after }: Difference,
    secrets: &Redactor,
) -> Result<()> {
    let (old, new) = (before.clone().unwrap_or_default(), after.clone().unwrap_or_default());
    for (object, other, side) in [(&mut before, &new, "before"), (&mut after, &old, "after")] {
        let Some(object) = object else { continue };
        tidy(object);
        let data =
            object.get_mut("data").filter(|_| id.kind.is_secret()).and_then(Value::as_object_mut);
        for (key, value) in data.into_iter().flatten() {
            *value = if other["data"].get(key).is_none_or(|same| same == value) {
                "***".into()
            } else {
                format!("*** ({side})").into()
            };
        }
    }
    if let Some(after) = &mut after {
        mask(before.as_mut(), after, secrets);
    }
    let [before, after] =
        [before, after].map(|object| object.as_ref().map_or(Ok(String::new()), term::yaml));
    let (before, after) = (secrets.redact(&before?), after?);
    term::show(&paint(BOLD, &format!("► {id} {action}")))?;
    for hunk in TextDiff::from_lines(&before, &after).unified_diff().iter_hunks() {
        term::show(&paint(FAINT, &hunk.header().to_string()))?;
        for change in hunk.iter_changes() {
            let line = format!("{}{}", change.tag(), change.value().trim_end_matches('\n'));
            term::show(&match change.tag() {
                ChangeTag::Delete => paint(BAD, &line),
                ChangeTag::Insert => paint(GOOD, &line),
                ChangeTag::Equal => plain(&line),
            })?;
        }
    }
    Ok(())
}

/// Leaves out what the server keeps for itself, and kubectl's copy, which holds a Secret's data.
fn tidy(object: &mut Value) {
    let server = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];
    for (pointer, fields) in [
        ("", &["status"][..]),
        ("/metadata", &server),
        ("/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]),
    ] {
        if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|field, _| !fields.contains(&field.as_str()));
        }
    }
}

/// Where a secret goes, whatever was there before is most likely its previous value.
fn mask(mut before: Option<&mut Value>, after: &mut Value, secrets: &Redactor) {
    match after {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
            mask(before.as_mut().and_then(|old| old.get_mut(key)), field, secrets);
        }),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| {
            mask(before.as_mut().and_then(|old| old.get_mut(index)), item, secrets);
        }),
        scalar => {
            let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
            if secrets.redact(&text) != text {
                let is_changed = before.as_deref().is_some_and(|old| old != scalar);
                *scalar =
                    if is_changed { "*** (after)".into() } else { secrets.redact(&text).into() };
                if let Some(old) = before {
                    *old = if is_changed { "*** (before)".into() } else { scalar.clone() };
                }
            }
        }
    }
}
