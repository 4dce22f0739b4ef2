//! How a reconcile ended. Text that may hold a secret value is only handed out redacted.

use std::{collections::BTreeSet, fmt::Display, sync::Arc, time::Duration};

use crate::{
    apply::{ApplySummary, Drift},
    failure::Failure,
    policy::ValidationResult,
    redact::Redactor,
    source::Revision,
};

/// How far a reconcile got, with what it had learnt by then.
pub enum Reached {
    Nothing,
    /// It has read the source's artifact.
    Source(Revision),
    /// It has a build, and policy has been checked.
    Validated(Revision, Arc<ValidationResult>),
    /// It has begun to apply the build, with or without success.
    Applied(Revision, Arc<ValidationResult>, Applied),
}

pub struct Applied {
    /// This is the digest of the desired state.
    pub digest: String,
    pub summary: ApplySummary,
}

impl Reached {
    pub fn revision(&self) -> Option<&Revision> {
        match self {
            Self::Nothing => None,
            Self::Source(revision) | Self::Validated(revision, _) | Self::Applied(revision, ..) => {
                Some(revision)
            }
        }
    }

    pub fn validation(&self) -> Option<&ValidationResult> {
        match self {
            Self::Nothing | Self::Source(_) => None,
            Self::Validated(_, validation) | Self::Applied(_, validation, _) => Some(validation),
        }
    }

    pub fn applied(&self) -> Option<&Applied> {
        if let Self::Applied(.., applied) = self { Some(applied) } else { None }
    }
}

pub struct Outcome<'a> {
    pub reached: &'a Reached,
    pub failure: Option<&'a Failure>,
    /// These objects are held to a release and have drifted, if that has been looked at.
    pub held_drift: Option<&'a [Drift]>,
    pub generation: i64,
    /// The reconcile has served this value of the `requestedAt` annotation.
    pub requested_at: Option<&'a String>,
    /// Whether it has sent a warning along the way, which turns the commit's status red.
    pub has_warned: bool,
    pub took: Duration,
    pub interval: Duration,
    /// These are all the secret values that the reconcile has met.
    pub secrets: &'a Redactor,
}

impl Outcome<'_> {
    /// Returns the drift that is left in place, if the reconcile has looked for any.
    pub fn drifted(&self) -> Option<Vec<&Drift>> {
        let applied = self.reached.applied().map(|applied| &applied.summary.drifted[..]);
        applied.or(self.held_drift)?;
        let mut ids = BTreeSet::new();
        let all = applied.into_iter().chain(self.held_drift).flatten();
        Some(all.filter(|drift| ids.insert(&drift.id)).collect())
    }

    pub(super) fn failure_message(&self) -> String {
        self.failure.map(|failure| self.secrets.redact(&failure.message)).unwrap_or_default()
    }

    pub(super) fn violations_message(&self) -> Option<String> {
        Some(self.secrets.redact(&self.reached.validation()?.message()?))
    }

    pub(super) fn lines(&self, items: &[impl Display]) -> Vec<String> {
        items.iter().map(|item| self.secrets.redact(&item.to_string())).collect()
    }
}
