//! Looks for a repair in place of an object whose apply was refused, by dry runs alone.

use json_patch::Patch;

use super::{
    Existing, Inspector,
    ignored::{DryRun, IgnoredFields},
};
use crate::{
    apply::{
        decide::repair::{Search, Verdict},
        desired::DesiredObject,
        ssa::{
            diff, managers,
            merge::{self, Merged},
        },
    },
    cluster::Error,
    failure::Failure,
    object::FieldManagers,
    text::short_list,
};

/// A write that comes before the apply, which the server would refuse without it.
pub struct Repair {
    /// It makes every change of the manifest at once, so that a workload rolls out only once.
    pub patch: Patch,
    /// Afterwards, what the patch and these managers own is folded into our own entry.
    pub adopted: FieldManagers,
}

pub(super) enum Outcome {
    Repairable(Box<DryRun>),
    /// The server refuses a patch for the same cause.
    Refused,
    /// There is no repair, and no proof that there can be none.
    Unproved,
}

/// Fails if what is in the way belongs to someone else, or if the repair fails for another cause.
pub(super) async fn find(
    inspector: &Inspector<'_>,
    object: &DesiredObject,
    Existing { kind, live, adopted, .. }: &Existing,
    refusal: &Error,
) -> Result<Outcome, Failure> {
    if !refusal.blames_fields() {
        return Ok(Outcome::Unproved);
    }
    let declared = object.body();
    let merged = Merged::new(live, &declared, &object.ignored, adopted);
    let blames = refusal.blames();
    let mut search = Search::new(&merged, blames.clone());
    let refused = refusal.about(&object.id, "dry-run");
    let because =
        |why| Failure { message: format!("{}; {why}", refused.message), ..refused.clone() };
    let mut passed = None;
    let mut other_refusal = None;
    let verdict = loop {
        // Only the write is guarded. A status update must not fail these, which change nothing.
        let patch = merge::patch(live, &search.candidate());
        let request = kube::api::Patch::Json(patch.clone());
        let verdict = match inspector.api.dry_run_patch(kind, &object.id, &request).await {
            Ok(applied) => {
                passed = managers::guarded(live, patch.0).map(|patch| (patch, applied));
                search.passed()
            }
            Err(error) if error.is_lost_race() => return Err(error.about(&object.id, "dry-run")),
            Err(error) if error.blames_fields() => {
                let causes = error.blames();
                if causes.iter().any(|cause| !blames.iter().any(|blame| blame.is_like(cause))) {
                    other_refusal.get_or_insert(error);
                }
                search.refused(&causes)
            }
            Err(error) => return Err(because(format!("a dry run of its repair failed: {error}"))),
        };
        if let Some(verdict) = verdict {
            break verdict;
        }
    };
    match (verdict, passed) {
        // A patch that changes nothing would leave the apply refused as before.
        (Verdict::Repair, Some((patch, applied)))
            if !diff::fields(live, &applied, &object.ignored).is_empty() =>
        {
            let ignored = IgnoredFields::copied(object, &declared, live);
            let repair = Some(Repair { patch, adopted: adopted.clone() });
            Ok(Outcome::Repairable(Box::new(DryRun { applied, ignored, repair })))
        }
        (Verdict::InTheWay(parts), _) => Err(because(format!(
            "the manifest clashes with {}, which is not ours to change; \
             change it by hand, or have the manifest allow for it",
            short_list(parts)
        ))),
        (Verdict::Unproved, _) if let Some(error) = other_refusal => {
            Err(because(format!("its repair is refused for another cause: {error}")))
        }
        (Verdict::Refused, _) => Ok(Outcome::Refused),
        (Verdict::Repair | Verdict::Unproved, _) => Ok(Outcome::Unproved),
    }
}
