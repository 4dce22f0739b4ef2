//! Prints a held plan, as a diff from what was last written to each object.

use super::diff::show_objects;
use crate::{
    api::Plan,
    cli::{
        Result,
        kube::Kube,
        releases::StoredReleases,
        term::{self, BOLD, paint, plain},
    },
    instances::Instance,
    release::Subject,
};

pub async fn show(kube: &Kube, instance: &Instance, plan: &Plan) -> Result<()> {
    let mut stored = StoredReleases::new(kube, instance);
    if let Some(after) = stored.read(Subject::Plan).await? {
        let before = stored.last_written().await?;
        show_objects(before, after, &plan.objects, &stored.secrets)?;
    } else {
        term::warn("the plan is not stored, so there is no diff");
    }
    let Plan { digest, revision, summary, objects, .. } = plan;
    term::show(&paint(BOLD, &format!("Plan {digest}, of revision {revision}: {summary}")))?;
    for planned in objects {
        term::show(&plain(&format!("  {} {}", planned.action, planned.object)))?;
    }
    let all = summary.create + summary.change + summary.deletions();
    if let more @ 1.. = all.saturating_sub(objects.len()) {
        term::show(&format!("  and {more} more"))?;
    }
    if instance.spec.suspend {
        term::warn("the instance is suspended, so the plan may be out of date");
    }
    Ok(())
}
