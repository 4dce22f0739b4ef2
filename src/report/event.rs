//! An event as the controller decides on it, before the recorder encodes and sends it.

use crate::api::Reason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub severity: Severity,
    pub reason: Reason,
    pub message: String,
    pub kind: EventKind,
}

/// The severity of an event, spelt as notification-controller expects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Error,
}

/// Who receives an event, and whether it updates the status of a Git commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// Goes to Kubernetes and to notification-controller.
    Ordinary,
    /// Goes to both, marked as an update of the commit's status.
    CommitStatus,
    /// Updates the commit's status, and goes to notification-controller alone.
    CommitStatusOnly,
}

impl Event {
    pub fn info(reason: Reason, message: String) -> Self {
        Self { severity: Severity::Info, reason, message, kind: EventKind::Ordinary }
    }

    pub fn error(reason: Reason, message: String) -> Self {
        Self { severity: Severity::Error, reason, message, kind: EventKind::Ordinary }
    }
}
