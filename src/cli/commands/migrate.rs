//! `flux-cue migrate`: prints the CueInstance for a Kustomization, or moves its objects.

use serde_json::Value;

use crate::cli::{
    Answer, Result,
    args::{Global, Migrate},
    input::documents,
    kube::{Kube, check_name},
    migration::{
        Pair,
        convert::{Converted, is_kustomization, to_instance},
        dependants::{self, may_be},
        hand_over, revert,
    },
    term,
};

pub async fn run(global: &Global, args: &Migrate) -> Result {
    let Some(name) = args.name.as_ref().filter(|_| args.file.is_empty()) else {
        return from_files(args);
    };
    check_name(name)?;
    let kube = Kube::connect(global).await?;
    let pair = Pair::new(&kube, name).await?;
    if args.apply {
        return hand_over::run(&pair).await;
    }
    if args.revert {
        return revert::run(&pair).await;
    }
    let kustomization = pair.kustomization().await?;
    let answer = print(&[pair.convert(&kustomization).await?])?;
    pair.warn_of_secret_values(&kustomization).await;
    warn_of_dependants(&kustomization, &pair.all_kustomizations().await?);
    Ok(answer)
}

fn from_files(args: &Migrate) -> Result {
    let mut all = Vec::new();
    for file in &args.file {
        all.extend(documents(file)?.into_iter().filter(is_kustomization));
    }
    let is_named =
        |it: &Value| args.name.as_ref().is_none_or(|name| it["metadata"]["name"] == *name);
    let (moving, staying): (Vec<_>, Vec<_>) = all.into_iter().partition(is_named);
    if moving.is_empty() {
        let named = args.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        return Err(format!("the files hold no Flux Kustomization{named}").into());
    }
    let convert = |kustomization| {
        to_instance(kustomization, |dependency| {
            moving.iter().any(|other| may_be(dependency, kustomization, other))
        })
    };
    let answer = print(&moving.iter().map(convert).collect::<Vec<_>>())?;
    for kustomization in &moving {
        warn_of_dependants(kustomization, &staying);
    }
    Ok(answer)
}

/// Answers whether every field was carried over.
fn print(all: &[Converted]) -> Result {
    let documents = all.iter().map(|converted| term::yaml(&converted.object));
    term::data(&documents.collect::<Result<Vec<_>>>()?.join("---\n"))?;
    let losses: Vec<_> = all.iter().flat_map(Converted::losses).collect();
    for loss in &losses {
        term::fail(loss);
    }
    Ok(if losses.is_empty() { Answer::Yes } else { Answer::No })
}

fn warn_of_dependants(kustomization: &Value, others: &[Value]) {
    if let Some(warning) = dependants::stranded(kustomization, others) {
        term::warn(&warning);
    }
}
