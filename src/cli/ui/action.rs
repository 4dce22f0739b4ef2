//! What a user may confirm on the page, and whether that can be done now.

use crate::{
    api::Release,
    cli::{
        Result,
        actions::{approvable, rollback_target},
        kube::refuse_suspended,
    },
    instances::Instance,
};

/// An action that shows a diff names its digest. So neither a live update nor a page that is out of
/// date can slip in other content than the user has seen.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Reconcile {
        with_source: bool,
    },
    Suspend {
        reason: Option<String>,
    },
    Resume,
    Approve {
        digest: String,
        ignore_windows: bool,
    },
    Rollback {
        to: u32,
        digest: String,
    },
    /// The digest is that of the plan which waits behind the pin, if one does.
    Unpin {
        digest: Option<String>,
    },
}

impl Action {
    /// Returns nothing unless the instance holds a plan that can be approved.
    pub fn approve(instance: &Instance) -> Option<Self> {
        let digest = approvable(instance, None, true).ok()?.digest.clone();
        Some(Self::Approve { digest, ignore_windows: false })
    }

    pub fn rollback(release: &Release) -> Self {
        Self::Rollback { to: release.number, digest: release.digest.clone() }
    }

    /// Returns nothing unless the instance is pinned.
    pub fn unpin(instance: &Instance) -> Option<Self> {
        let digest = instance.status.plan.as_ref().map(|plan| plan.digest.clone());
        instance.pin().map(|_| Self::Unpin { digest })
    }

    /// Returns the command of `flux-cue` that does the same.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Reconcile { .. } => "reconcile",
            Self::Suspend { .. } => "suspend",
            Self::Resume => "resume",
            Self::Approve { .. } => "approve",
            Self::Rollback { .. } => "rollback",
            Self::Unpin { .. } => "unpin",
        }
    }

    /// This is asked before the button is shown, and again when it is pressed.
    pub fn check(&self, instance: &Instance) -> Result<()> {
        let refusal = match self {
            _ if instance.is_deleting() => "is being deleted".to_owned(),
            Self::Reconcile { .. } => return refuse_suspended(instance),
            Self::Approve { digest, .. } => {
                return approvable(instance, Some(digest), true).map(drop);
            }
            Self::Rollback { to, digest }
                if rollback_target(instance, Some(*to))?.digest != *digest =>
            {
                format!("has other content in release {to} now; review that")
            }
            Self::Rollback { to, .. } if instance.pinned_release() == Some(*to) => {
                format!("is pinned to release {to} already")
            }
            Self::Unpin { .. } if instance.pin().is_none() => "is not pinned".to_owned(),
            Self::Unpin { .. } if Self::unpin(instance).as_ref() != Some(self) => {
                "has another build behind its pin now; review that one".to_owned()
            }
            _ => return Ok(()),
        };
        Err(format!("CueInstance {} {refusal}", instance.name).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::PIN, cli::ui::state::tests::instance};

    #[test]
    fn an_action_holds_only_for_the_content_that_it_names() {
        let time = "2026-01-01T00:00:00Z";
        let release = |number| json!({"number": number, "revision": "", "digest": "r", "appliedAt": time, "outcome": "Healthy"});
        let status = json!({"releases": [release(2), release(1)], "plan": {"digest": "p"}});
        let held = json!({"status": status});
        let pinned = json!({"status": status, "metadata": {"annotations": {PIN: "1"}}});
        let deleted = json!({"status": status, "metadata": {"deletionTimestamp": time}});
        let rollback = |to, digest: &str| Action::Rollback { to, digest: digest.into() };
        let unpin = |digest: Option<&str>| Action::Unpin { digest: digest.map(Into::into) };
        let approve =
            |digest: &str| Action::Approve { digest: digest.into(), ignore_windows: false };
        for (fields, action, expected) in [
            (&held, approve("p"), "allowed"),
            (&held, approve("old"), "holds plan p now"),
            (&held, rollback(1, "r"), "allowed"),
            (&held, rollback(1, "old"), "other content in release 1"),
            (&held, rollback(3, "r"), "keeps no release 3"),
            (&held, unpin(Some("p")), "is not pinned"),
            (&pinned, rollback(1, "r"), "pinned to release 1 already"),
            (&pinned, unpin(Some("p")), "allowed"),
            (&pinned, unpin(Some("old")), "another build"),
            (&pinned, unpin(None), "another build"),
            (&deleted, rollback(1, "r"), "is being deleted"),
        ] {
            let result = action.check(&instance("a", "", fields));
            let answer = result.map_or_else(|error| error.0, |()| "allowed".to_owned());
            assert!(answer.contains(expected), "{action:?}: {answer}");
        }
    }
}
