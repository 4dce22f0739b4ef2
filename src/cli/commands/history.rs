//! `flux-cue history`: lists an instance's releases, or shows what one of them changed.

use crate::{
    api::{Release, ReleaseOutcome},
    cli::{
        Answer, Result,
        args::{Global, History},
        kube::Kube,
        output::{diff::show_objects, shorten_hashes, truncate},
        releases::{Objects, StoredReleases, not_kept},
        term::{self, BAD, GOOD, ODD, cell, paint},
    },
    instances::Instance,
    release::Subject,
};

pub async fn run(global: &Global, args: &History) -> Result {
    let kube = Kube::connect(global).await?;
    let instance = kube.instance(&args.name).await?;
    if let Some(number) = args.diff {
        return show_changes(&kube, &instance, number).await;
    }
    if instance.status.releases.is_empty() {
        term::warn(&format!("CueInstance {} has no release yet", instance.name));
        return Ok(Answer::Yes);
    }
    let mut rows = vec!["RELEASE\tREVISION\tAPPLIED\tOUTCOME\tCURRENT\tMESSAGE".to_owned()];
    rows.extend(instance.status.releases.iter().map(|release| row(&instance, release)));
    term::table(&rows)?;
    Ok(Answer::Yes)
}

fn row(instance: &Instance, release: &Release) -> String {
    let Release { number, revision, applied_at, outcome, message, .. } = release;
    let style = match outcome {
        ReleaseOutcome::Applied => ODD,
        ReleaseOutcome::Healthy => GOOD,
        ReleaseOutcome::Failed => BAD,
    };
    let current = match Some(*number) {
        this if this != instance.status.release => "-",
        this if this == instance.pinned_release() => "pinned",
        _ => "current",
    };
    let revision = cell(&shorten_hashes(revision));
    let outcome = paint(style, &outcome.to_string());
    let message = truncate(cell(message.as_deref().unwrap_or_default()));
    format!("{number}\t{revision}\t{}\t{outcome}\t{current}\t{message}", applied_at.0)
}

async fn show_changes(kube: &Kube, instance: &Instance, number: u32) -> Result {
    let status = &instance.status;
    let release = status.find_release(number).ok_or_else(|| not_kept(instance, number))?;
    let mut stored = StoredReleases::new(kube, instance);
    let after = stored.read(Subject::Release(number)).await?;
    let after = after.ok_or_else(|| format!("release {number} is not stored"))?;
    let before = match release.previous {
        Some(previous) if status.find_release(previous).is_some() => {
            stored.read(Subject::Release(previous)).await?
        }
        Some(_) => None,
        None => Some(Objects::new()),
    };
    match (release.previous, &before) {
        (Some(previous), None) => {
            term::warn(&format!(
                "release {previous}, which came before it, is no longer stored, so all of it is shown"
            ));
        }
        (Some(previous), _) => term::step(&format!("from release {previous} to release {number}")),
        (None, _) => {}
    }
    show_objects(before.unwrap_or_default(), after, &[], &stored.secrets)?;
    Ok(Answer::Yes)
}
