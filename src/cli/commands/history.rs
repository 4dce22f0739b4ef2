//! `flux-cue history`: lists an instance's releases, or shows what one of them changed.

use crate::{
    api::{Release, ReleaseOutcome},
    cli::{
        Answer, Result,
        args::{Global, History},
        kube::Kube,
        output::{diff::show_objects, shorten_hashes, truncate},
        release_diff,
        releases::not_kept,
        term::{self, BAD, GOOD, ODD, cell, paint},
    },
    instances::Instance,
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
    let diff = release_diff::between(kube, instance, release.previous, number).await?;
    match release.previous {
        Some(previous) if diff.lacks_start => term::warn(&format!(
            "release {previous}, which came before it, is no longer stored, so all of it is shown"
        )),
        Some(previous) => term::step(&format!("from release {previous} to release {number}")),
        None => {}
    }
    show_objects(&diff.objects)?;
    Ok(Answer::Yes)
}
