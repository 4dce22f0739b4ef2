//! Prints a held plan, as a diff from what was last written to each object.

use super::diff::show_objects;
use crate::{
    api::Plan,
    cli::{
        Result,
        kube::Kube,
        release_diff,
        term::{self, BOLD, paint, plain},
    },
    instances::Instance,
};

pub async fn show(kube: &Kube, instance: &Instance, plan: &Plan) -> Result<()> {
    match release_diff::of_plan(kube, instance, plan).await? {
        Some(diff) => {
            if diff.lacks_start {
                term::warn("a release to compare with is not stored, so its objects show as new");
            }
            show_objects(&diff.objects)?;
        }
        None => term::warn("the plan is not stored, so there is no diff"),
    }
    let Plan { digest, revision, summary, objects, .. } = plan;
    term::show(&paint(BOLD, &format!("Plan {digest}, of revision {revision}: {summary}")))?;
    for planned in objects {
        term::show(&plain(&format!("  {} {}", planned.action, planned.object)))?;
    }
    if let more @ 1.. = plan.unlisted() {
        term::show(&format!("  and {more} more"))?;
    }
    if instance.spec.suspend {
        term::warn("the instance is suspended, so the plan may be out of date");
    }
    Ok(())
}
