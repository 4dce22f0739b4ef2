//! `flux-cue check`.

use super::install::{ADMISSIONS, admissions, deployment};
use crate::{
    api::{KIND, POLICY_KIND},
    cli::{Answer, Error, Result, args::Global, kube::Kube, term},
    health::assess,
    object::{GROUP, GroupKind, ObjectId},
    sandbox,
};

pub async fn run(global: &Global) -> Result {
    let mut answer = Answer::Yes;
    let mut check = |is_fine: bool, fine: &str, cure: &str| {
        if is_fine {
            term::done(fine);
        } else {
            term::fail(cure);
            answer = Answer::No;
        }
    };
    check(
        sandbox::find("cue").is_some(),
        "cue is on the PATH",
        "cue is not on the PATH; install it from cuelang.org",
    );
    if sandbox::find("sops").is_none() {
        term::warn(
            "sops is not on the PATH, so encrypted files cannot be built here; install it from getsops.io",
        );
    }
    let cluster = match Kube::connect(global).await {
        Ok(kube) => kube.reader(),
        Err(Error(problem)) => {
            check(false, "", &problem);
            return Ok(Answer::No);
        }
    };
    check(true, &format!("the cluster at {} answers", cluster.target().await?.server), "");
    for (group, kind, cure) in [
        ("source.toolkit.fluxcd.io", "GitRepository", "flux install"),
        (GROUP, KIND, "flux-cue install"),
        (GROUP, POLICY_KIND, "flux-cue install"),
    ] {
        let is_served = cluster.find(&GroupKind::new(group, kind), "").await?.is_some();
        check(
            is_served,
            &format!("it serves {kind}"),
            &format!("it does not serve {kind}; run `{cure}`"),
        );
    }
    let id = deployment();
    match cluster.look_up(&id, "v1").await.map(|live| live.map(|live| assess(&id.kind, &live))) {
        Ok(Some(health)) => check(
            health.is_current(),
            "the controller is running",
            &format!(
                "{id}: {health}; see `kubectl describe pods -n {} -l app=cue-controller`",
                id.namespace
            ),
        ),
        Ok(None) => check(false, "", &format!("{id} not found; run `flux-cue install`")),
        Err(error) => check(false, "", &format!("cannot check the controller: {error}")),
    }
    for (name, field, kinds) in ADMISSIONS {
        match cluster
            .look_up(
                &ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", "", name),
                "v1",
            )
            .await
        {
            Ok(Some(crd)) => {
                let cure = format!(
                    "{name} does not admit our kinds; run `flux-cue install`, or with a bootstrapped Flux add the component config/flux"
                );
                check(
                    admissions(&crd, field, kinds).is_empty(),
                    &format!("{name} admits our kinds"),
                    &cure,
                );
            }
            Ok(None) => term::warn(&format!(
                "{name} is not installed; it comes with notification-controller"
            )),
            Err(error) => check(false, "", &format!("cannot check {name}: {error}")),
        }
    }
    Ok(answer)
}
