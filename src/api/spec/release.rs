//! The parts of a spec that hold a plan, or take a release back.
//!
//! The doc comments on fields become the CRD's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::GoDuration;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.required == 'OnDelete' || !has(self.maxDeletions)",
        "message": "maxDeletions needs required: OnDelete",
    },
]))]
pub struct Approval {
    /// Always holds every plan. OnDelete holds one that deletes or recreates more objects than
    /// `maxDeletions`.
    pub required: ApprovalRequired,
    /// With OnDelete, a plan may delete or recreate this many objects unapproved. Defaults to 0.
    #[schemars(with = "Option<i32>", range(min = 0, max = 1_000_000))]
    pub max_deletions: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApprovalRequired {
    Always,
    OnDelete,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.duration.matches('[1-9]')", "message": "duration must be more than zero"},
]))]
pub struct Window {
    /// Allow lets releases begin during the window, and Deny keeps them from it.
    pub kind: WindowKind,
    /// When the window begins, in cron's five fields, such as `0 9 * * MON-FRI`, or as `@daily`.
    #[schemars(length(max = 256), regex(pattern = r"^\s*(@[a-z]+|\S+(\s+\S+){4})\s*$"))]
    pub schedule: String,
    /// How long the window lasts.
    #[schemars(length(max = 32))]
    pub duration: GoDuration,
    /// The time zone of the schedule, such as `Europe/Berlin`. Defaults to UTC.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WindowKind {
    Allow,
    Deny,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollback {
    /// Returns to the last healthy release when a new one fails to apply or to become healthy.
    pub on_failure: bool,
}
