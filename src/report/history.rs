//! `status.history`: the last distinct results of applying a build.

use std::{collections::BTreeMap, time::Duration};

use super::conditions::now;
use crate::{
    api::{Reason, Snapshot},
    source::Revision,
    text::Pretty,
};

const KEPT: usize = 5;

/// A run that only confirms the newest entry is counted if `did_something`, so that rest is silent.
pub fn record(
    history: &mut Vec<Snapshot>,
    attempt: &Revision,
    digest: &str,
    reason: Reason,
    took: Duration,
    did_something: bool,
) {
    let revisions = [
        ("revision", Some(&attempt.revision)),
        ("originRevision", attempt.origin_revision.as_ref()),
    ];
    let metadata: BTreeMap<_, _> = revisions
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.clone())))
        .collect();
    let status = reason.to_string();
    let same =
        history.iter().position(|old| old.digest == digest && old.last_reconciled_status == status);
    if same == Some(0) && history[0].metadata == metadata && !did_something {
        return;
    }
    let old = same.map(|index| history.remove(index));
    let snapshot = Snapshot {
        digest: digest.to_owned(),
        total_reconciliations: old
            .as_ref()
            .map_or(0, |old| old.total_reconciliations)
            .saturating_add(1),
        first_reconciled: old.map_or_else(now, |old| old.first_reconciled),
        last_reconciled: now(),
        last_reconciled_duration: Pretty(took).to_string(),
        last_reconciled_status: status,
        metadata,
    };
    history.insert(0, snapshot);
    history.truncate(KEPT);
}
