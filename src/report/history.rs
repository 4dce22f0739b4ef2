//! Keeps `status.history`: the last distinct results of applying a build, newest first.

use std::time::Duration;

use super::conditions::now;
use crate::{
    api::{Reason, Snapshot, SnapshotMetadata},
    source::Revision,
    text::Pretty,
};

const KEPT: usize = 5;

/// The result of one reconcile that has reached the apply.
pub struct Reconciled<'a> {
    pub revision: &'a Revision,
    pub digest: &'a str,
    pub reason: Reason,
    pub took: Duration,
    /// Whether it changed an object, or was requested.
    pub did_something: bool,
}

/// A reconcile that only confirms the newest snapshot is left out, so that an instance at rest
/// writes no status.
pub fn record(history: &mut Vec<Snapshot>, reconciled: &Reconciled) {
    let Revision { revision, origin_revision } = reconciled.revision.clone();
    let metadata = SnapshotMetadata { revision: Some(revision), origin_revision };
    let status = reconciled.reason.to_string();
    let is_same =
        |old: &Snapshot| old.digest == reconciled.digest && old.last_reconciled_status == status;
    let same = history.iter().position(is_same);
    if same == Some(0) && history[0].metadata == metadata && !reconciled.did_something {
        return;
    }
    let old = same.map(|index| history[index].clone());
    history.retain(|snapshot| !is_same(snapshot));
    let count = old.as_ref().map_or(0, |old| old.total_reconciliations);
    let snapshot = Snapshot {
        digest: reconciled.digest.to_owned(),
        total_reconciliations: count.saturating_add(1),
        first_reconciled: old.map_or_else(now, |old| old.first_reconciled),
        last_reconciled: now(),
        last_reconciled_duration: Pretty(reconciled.took).to_string(),
        last_reconciled_status: status,
        metadata,
    };
    history.insert(0, snapshot);
    history.truncate(KEPT);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::summary::tests::revision;

    #[test]
    fn a_result_that_comes_again_moves_to_the_front_and_is_counted() {
        // A step is a digest. One in upper case did something, and one with `!` failed.
        for (steps, expected) in [
            ("a a a", "a*1"),
            ("a A", "a*2"),
            ("a b a", "a*2 b*1"),
            ("a a!", "a*1 a*1"),
            ("a b c d e f", "f*1 e*1 d*1 c*1 b*1"),
        ] {
            let mut history = Vec::new();
            for step in steps.split(' ') {
                let has_failed = step.ends_with('!');
                let reconciled = Reconciled {
                    revision: &revision("main"),
                    digest: &step[..1].to_lowercase(),
                    reason: if has_failed {
                        Reason::PruneFailed
                    } else {
                        Reason::ReconciliationSucceeded
                    },
                    took: Duration::ZERO,
                    did_something: step.starts_with(char::is_uppercase),
                };
                record(&mut history, &reconciled);
            }
            let shown =
                history.iter().map(|one| format!("{}*{}", one.digest, one.total_reconciliations));
            assert_eq!(shown.collect::<Vec<_>>().join(" "), expected, "{steps}");
        }
    }
}
