//! `flux-cue diff --all --base`: builds every instance at a Git ref and as it is, and compares them.

use std::path::Path;

use crate::{
    cli::{
        Answer, Result,
        args::{Diff, Global},
        builder::Builder,
        changes::{State, totals},
        kube::Kube,
        output::counted,
        preview,
        review::{Layout, Repository, base::Base, compare},
        term,
    },
    render::TimeAndChance,
    runtime::Scratch,
};

pub async fn run(
    global: &Global,
    args: &Diff,
    directory: &Path,
    reference: &str,
    scratch: &Scratch,
) -> Result {
    let layout = Layout::new(directory, &args.repository, &args.build_args)?;
    let kube = if args.build_args.from_cluster { Some(Kube::connect(global).await?) } else { None };
    let mut builder = Builder::new(global, &args.build_args, kube.as_ref(), scratch)?;
    builder.time_and_chance =
        Some(TimeAndChance { now: jiff::Timestamp::now().to_string(), rand: fastrand::u128(..) });
    let checkout = Base::check_out(directory, reference, scratch.path()).await?;
    let (base_layout, base_args) = checkout.map(&layout, &args.build_args)?;

    let progress = term::progress("building");
    let head = Repository::build(&builder, layout, &progress).await?;
    let base =
        Repository::build(&Builder { args: &base_args, ..builder.clone() }, base_layout, &progress)
            .await;
    let base = base.map_err(|error| format!("at {reference}: {}", error.0))?;
    drop(progress);
    let mistake = compare::mistake_in_files(&head);
    if head.instances.is_empty() && base.instances.is_empty() && mistake.is_none() {
        return Err(head.layout.holds_no_instance());
    }
    let changes = compare::all(&base, &head)?;
    preview::print(&changes, args.output)?;

    let count = |state| changes.iter().filter(|instance| instance.state == state).count();
    let mut summary = totals(&changes);
    if let skipped @ 1.. = count(State::NotCompared) {
        summary = format!("{summary}; {} not compared", counted(skipped, "instance"));
    }
    match (mistake, count(State::Failed)) {
        (Some(mistake), _) => Err(mistake.into()),
        (None, failed @ 1..) => Err(format!(
            "{} cannot be built; `flux-cue vet --all` says where",
            counted(failed, "instance")
        )
        .into()),
        _ if changes.iter().all(|instance| instance.objects.is_empty()) => {
            term::done(&summary);
            Ok(Answer::Yes)
        }
        _ => {
            term::step(&summary);
            Ok(Answer::No)
        }
    }
}
