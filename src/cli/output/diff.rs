//! Prints differences to the terminal, as coloured diffs.

use super::masked::MaskedDiff;
use crate::{
    apply::Difference,
    cli::{
        Result,
        changes::InstanceChanges,
        release_diff::ObjectDiff,
        term::{self, BAD, BOLD, FAINT, GOOD, ODD, paint, plain},
    },
    redact::Redactor,
};

pub fn show(difference: Difference, secrets: &Redactor) -> Result<()> {
    let Difference { id, action, before, after } = difference;
    show_diff(&format!("{id} {action}"), &MaskedDiff::new(&id, [before, after], secrets)?.diff)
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

pub fn show_objects(objects: &[ObjectDiff]) -> Result<()> {
    objects.iter().try_for_each(|it| show_diff(&format!("{} {}", it.id, it.action), &it.diff))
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
