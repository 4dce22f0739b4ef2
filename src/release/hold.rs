//! Decides whether a plan waits for approval or for a change window.

use super::Opening;
use crate::{
    api::{APPROVE, ApprovalRequired, EXPEDITE, Reason},
    instances::Instance,
};

/// Why the newest build is not applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    ApprovalRequired,
    WindowClosed(Opening),
    /// This release is applied in its place.
    Pinned(u32),
    /// It has been this release, and has failed.
    RolledBack(u32),
}

impl Hold {
    pub fn reason(self) -> Reason {
        match self {
            Self::ApprovalRequired => Reason::ApprovalRequired,
            Self::WindowClosed(_) => Reason::WindowClosed,
            Self::Pinned(_) => Reason::Pinned,
            Self::RolledBack(_) => Reason::RolledBack,
        }
    }
}

/// Returns what holds the plan with this digest, which deletes or recreates so many objects.
/// Approval comes first, so that it can be given ahead of a window.
pub fn hold(instance: &Instance, digest: &str, deletions: usize, opening: Opening) -> Option<Hold> {
    let names_plan = |key| instance.annotation(key).map(str::trim) == Some(digest);
    let needs_approval = instance.spec.approval.as_ref().is_some_and(|approval| {
        approval.required == ApprovalRequired::Always
            || deletions > approval.max_deletions.unwrap_or(0)
    });
    if needs_approval && !names_plan(APPROVE) {
        Some(Hold::ApprovalRequired)
    } else if opening != Opening::Open && !names_plan(EXPEDITE) {
        Some(Hold::WindowClosed(opening))
    } else {
        None
    }
}
