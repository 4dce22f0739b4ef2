//! Prints differences to the terminal, as coloured diffs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::masked::MaskedDiff;
use crate::{
    api::{PlanAction, PlannedObject},
    apply::Difference,
    cli::{
        Result,
        changes::InstanceChanges,
        releases::Objects,
        term::{self, BAD, BOLD, FAINT, GOOD, ODD, paint, plain},
    },
    object::ObjectId,
    redact::Redactor,
};

pub fn show(difference: Difference, secrets: &Redactor) -> Result<()> {
    let Difference { id, action, before, after } = difference;
    show_change(&id, &action.to_string(), [before, after], secrets)
}

pub fn show_instance(changes: &InstanceChanges) -> Result<()> {
    let remark = changes.state.remark().map(|remark| format!(": {remark}")).unwrap_or_default();
    term::show(&paint(BOLD, &format!("CueInstance {}{remark}", changes.name())))?;
    for note in &changes.notes {
        term::show(&format!("{} {}", paint(ODD, "!"), plain(note)))?;
    }
    for change in &changes.objects {
        show_diff(&format!("{} {}", change.object, change.description()), &change.diff)?;
    }
    term::show("")
}

/// Prints how two sets of manifests differ. `planned` tells what would be done with some of them.
pub fn show_objects(
    mut before: Objects,
    mut after: Objects,
    planned: &[PlannedObject],
    secrets: &Redactor,
) -> Result<()> {
    let ids: BTreeSet<_> = before.keys().chain(after.keys()).cloned().collect();
    for id in ids {
        let sides = [before.remove(&id), after.remove(&id)];
        let planned = planned.iter().find(|it| it.object == id.to_string()).map(|it| it.action);
        let action = match (&sides, planned) {
            ([before, after], _) if before == after => continue,
            (_, Some(PlanAction::Delete)) => "deleted",
            (_, Some(PlanAction::Replace)) => "recreated",
            (_, Some(PlanAction::Create)) => "created",
            ([None, _], Some(PlanAction::Change)) => {
                "configured: it exists already, and `flux-cue diff` shows what it would lose"
            }
            ([_, None], _) => "no longer declared",
            ([None, _], _) => "declared",
            _ => "configured",
        };
        show_change(&id, action, sides, secrets)?;
    }
    Ok(())
}

fn show_change(
    id: &ObjectId,
    action: &str,
    sides: [Option<Value>; 2],
    secrets: &Redactor,
) -> Result<()> {
    show_diff(&format!("{id} {action}"), &MaskedDiff::new(id, sides, secrets)?.diff)
}

fn show_diff(heading: &str, diff: &str) -> Result<()> {
    term::show(&paint(BOLD, &format!("► {heading}")))?;
    diff.lines().try_for_each(|line| {
        term::show(&match line.chars().next() {
            Some('@') => paint(FAINT, line),
            Some('-') => paint(BAD, line),
            Some('+') => paint(GOOD, line),
            _ => plain(line),
        })
    })
}
