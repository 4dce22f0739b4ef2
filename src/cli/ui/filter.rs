//! Chooses the instances that a view of the fleet shows.

use serde::{Deserialize, Serialize};

use super::state::{State, deployed_revision};
use crate::{instances::Instance, object::ObjectId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub state: Option<State>,
    /// Each of its words must be found.
    #[serde(rename = "q", skip_serializing_if = "String::is_empty")]
    pub search: String,
    /// It is written as `Kind/namespace/name`.
    pub source: Option<String>,
    /// The instances must violate this CuePolicy.
    pub policy: Option<String>,
    /// Pages count from 1.
    pub page: Option<usize>,
}

impl Filter {
    pub fn of_source(id: &ObjectId) -> Self {
        Self { source: Some(id.to_string()), ..Self::default() }
    }

    /// Returns the same filter for another state, at its first page.
    pub fn with_state(&self, state: Option<State>) -> Self {
        Self { state, page: None, ..self.clone() }
    }

    /// `newest` is the revision of its source, so that a commit also finds those that it has not reached.
    pub fn matches(&self, instance: &Instance, newest: Option<&str>) -> bool {
        self.matches_state(instance)
            && self.source.as_ref().is_none_or(|source| *source == instance.source().to_string())
            && self.policy.as_ref().is_none_or(|policy| instance.status.violates(policy))
            && (self.search.is_empty() || self.finds(instance, newest))
    }

    pub fn matches_state(&self, instance: &Instance) -> bool {
        self.state.is_none_or(|state| state.holds_for(instance))
    }

    fn finds(&self, instance: &Instance, newest: Option<&str>) -> bool {
        let mut parts = vec![instance.name.to_string(), instance.spec.source_ref.name.clone()];
        parts
            .extend([deployed_revision(instance), newest].into_iter().flatten().map(str::to_owned));
        parts.extend(
            State::all_of(instance).map(|it| format!("{} {}", it.name(), it.label(instance))),
        );
        let labels = instance.metadata.labels.iter().flatten();
        parts.extend(labels.map(|(key, value)| format!("{key}={value}")));
        // The message of a Ready instance has the same words for all.
        let troubles = State::all_of(instance).filter(|state| *state != State::Ready);
        let conditions = troubles.filter_map(|state| state.condition(instance));
        parts.extend(conditions.map(|it| format!("{} {}", it.reason, it.message)));
        let text = parts.join("\n").to_lowercase();
        self.search.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::ui::state::tests::instance;

    #[test]
    fn an_instance_must_match_every_part_of_the_filter() {
        let fields = json!({
            "metadata": {"labels": {"team": "shop"}},
            "status": {"lastAppliedRevision": "main@sha1:abc123", "violatedPolicies": ["limits"]},
        });
        let instance = instance("web", "Ready=False/BuildFailed", &fields);
        for (query, expected) in [
            ("", true),
            ("q=+", true),
            ("q=apps/web", true),
            ("q=WEB+team%3Dshop+abc1+buildfailed", true),
            ("q=def456+failing", true),
            ("q=web+other", false),
            ("state=failing&source=Bucket/apps/a&policy=limits", true),
            ("state=ready", false),
            ("source=Bucket/apps/ab", false),
            ("policy=limit", false),
        ] {
            let filter: Filter = serde_urlencoded::from_str(query).unwrap();
            assert_eq!(filter.matches(&instance, Some("main@sha1:def456")), expected, "{query}");
        }
    }
}
