//! Edits a list of conditions as Flux does. A condition keeps its transition time unless it changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::shorten;
use crate::api::{ConditionKind, Reason};

/// These come first, in this order, and the others follow by name.
const FIRST: [ConditionKind; 3] =
    [ConditionKind::Stalled, ConditionKind::Reconciling, ConditionKind::Ready];

pub struct Conditions<'a> {
    list: &'a mut Vec<Condition>,
    generation: i64,
}

impl<'a> Conditions<'a> {
    pub fn new(list: &'a mut Vec<Condition>, generation: i64) -> Self {
        Self { list, generation }
    }

    pub fn mark_true(&mut self, kind: ConditionKind, reason: Reason, message: &str) {
        self.set(kind, "True", reason, message);
    }

    pub fn mark_false(&mut self, kind: ConditionKind, reason: Reason, message: &str) {
        self.set(kind, "False", reason, message);
    }

    pub fn mark_unknown(&mut self, kind: ConditionKind, reason: Reason, message: &str) {
        self.set(kind, "Unknown", reason, message);
    }

    pub fn is_unknown(&self, kind: ConditionKind) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == "Unknown")
    }

    pub fn remove(&mut self, kind: ConditionKind) {
        self.list.retain(|condition| condition.type_ != kind.as_ref());
    }

    /// Sets a condition that exists only while there is something to say.
    pub fn flag(&mut self, kind: ConditionKind, reason: Reason, lines: &[String]) {
        if lines.is_empty() {
            self.remove(kind);
        } else {
            self.mark_true(kind, reason, &lines.join("\n"));
        }
    }

    fn get(&self, kind: ConditionKind) -> Option<&Condition> {
        self.list.iter().find(|condition| condition.type_ == kind.as_ref())
    }

    fn set(&mut self, kind: ConditionKind, status: &str, reason: Reason, message: &str) {
        let reason = reason.to_string();
        let message = shorten(message.to_owned());
        let unchanged = self
            .get(kind)
            .filter(|old| old.status == status && old.reason == reason && old.message == message);
        let last_transition_time =
            unchanged.map_or_else(now, |old| old.last_transition_time.clone());
        self.remove(kind);
        self.list.push(Condition {
            type_: kind.to_string(),
            status: status.into(),
            reason,
            message,
            last_transition_time,
            observed_generation: Some(self.generation),
        });
        self.list.sort_by_key(|condition| {
            let rank = FIRST.iter().position(|kind| kind.as_ref() == condition.type_);
            (rank.unwrap_or(FIRST.len()), condition.type_.clone())
        });
    }
}

/// Returns the time in whole seconds, as the server stores it.
pub fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}
