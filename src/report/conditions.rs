//! Edits a list of conditions as Flux does.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::shorten;
use crate::api::{ConditionKind, Reason};

pub struct Conditions<'a> {
    pub list: &'a mut Vec<Condition>,
    pub generation: i64,
}

impl Conditions<'_> {
    /// A status of `None` is Unknown.
    pub fn set(
        &mut self,
        kind: ConditionKind,
        status: Option<bool>,
        reason: Reason,
        message: &str,
    ) {
        let status = status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let (reason, message) = (reason.to_string(), shorten(message.to_owned()));
        let same = self
            .remove(kind)
            .filter(|old| (&*old.status, &old.reason, &old.message) == (status, &reason, &message));
        let last_transition_time = same.map_or_else(now, |old| old.last_transition_time);
        let observed_generation = Some(self.generation);
        self.list.push(Condition {
            type_: kind.to_string(),
            status: status.into(),
            reason,
            message,
            last_transition_time,
            observed_generation,
        });
        let first = ["Stalled", "Reconciling", "Ready"];
        self.list.sort_by_key(|condition| {
            (
                first.iter().position(|name| *name == condition.type_).unwrap_or(first.len()),
                condition.type_.clone(),
            )
        });
    }

    pub fn remove(&mut self, kind: ConditionKind) -> Option<Condition> {
        let name = kind.to_string();
        self.list
            .iter()
            .position(|condition| condition.type_ == name)
            .map(|index| self.list.remove(index))
    }

    /// For the conditions that exist only while there is something to say.
    pub fn flag(&mut self, kind: ConditionKind, reason: Reason, lines: &[String]) {
        if lines.is_empty() {
            self.remove(kind);
        } else {
            self.set(kind, Some(true), reason, &lines.join("\n"));
        }
    }

    pub fn progressing(&mut self, message: &str) {
        self.remove(ConditionKind::Stalled);
        self.set(ConditionKind::Reconciling, Some(true), Reason::Progressing, message);
        self.set(ConditionKind::Ready, None, Reason::Progressing, message);
    }

    /// Shows what a run waits for. A run that only repeats an earlier one leaves Ready alone.
    pub fn waiting(&mut self, message: &str, checks_health: bool) {
        if self
            .list
            .iter()
            .any(|condition| condition.type_ == "Ready" && condition.status == "Unknown")
        {
            self.progressing(message);
            if checks_health {
                self.set(ConditionKind::Healthy, None, Reason::Progressing, message);
            }
        }
    }
}

/// In whole seconds, as the server stores it.
pub fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}
