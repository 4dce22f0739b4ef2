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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::instance;

    #[test]
    fn only_its_own_digest_lets_a_plan_through() {
        let always = json!({"required": "Always"});
        let on_delete = json!({"required": "OnDelete"});
        let lenient = json!({"required": "OnDelete", "maxDeletions": 2});
        let (open, closed) = (Opening::Open, Opening::Never);
        let (approval, window) = (Some(Hold::ApprovalRequired), Some(Hold::WindowClosed(closed)));
        for (required, [approve, expedite], deletions, opening, expected) in [
            (&json!(null), ["", ""], 9, open, None),
            (&json!(null), ["d", ""], 0, closed, window),
            (&json!(null), ["", "d"], 0, closed, None),
            (&always, ["", ""], 0, open, approval),
            (&always, ["other", "d"], 0, closed, approval),
            (&always, [" d\n", ""], 0, open, None),
            (&always, ["d", "other"], 0, closed, window),
            (&on_delete, ["", ""], 0, open, None),
            (&on_delete, ["", ""], 1, open, approval),
            (&lenient, ["", ""], 2, open, None),
            (&lenient, ["", ""], 3, open, approval),
        ] {
            let mut instance = instance("app", &[]);
            instance.spec.approval = serde_json::from_value(required.clone()).unwrap();
            let annotations = json!({APPROVE: approve, EXPEDITE: expedite});
            instance.metadata.annotations = serde_json::from_value(annotations.clone()).unwrap();
            assert_eq!(
                hold(&instance, "d", deletions, opening),
                expected,
                "{required} {annotations}"
            );
        }
    }
}
