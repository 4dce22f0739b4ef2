//! What a diff has found, whether against a cluster or against a Git ref. It holds no secret value.

use serde::Serialize;
use serde_json::Value;
use strum::IntoEnumIterator;

use super::{Result, output::masked::MaskedDiff};
use crate::{
    object::ObjectId,
    redact::Redactor,
    text::{counted, short_list},
};

#[derive(Serialize)]
pub struct Changes {
    /// These say why the diff as a whole may mislead.
    pub notes: Vec<String>,
    pub instances: Vec<InstanceChanges>,
}

#[derive(Serialize)]
pub struct InstanceChanges {
    pub instance: String,
    /// It is empty unless the repository tells clusters apart.
    pub cluster: String,
    pub state: State,
    /// These say what holds the changes back, or why there is no comparison.
    pub notes: Vec<String>,
    pub objects: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Added,
    Changed,
    Removed,
    /// It cannot be built from the tree as it is.
    Failed,
    NotCompared,
}

#[derive(Serialize)]
pub struct Change {
    pub object: String,
    pub action: Action,
    /// This says why, or from where.
    pub detail: Option<String>,
    /// The keys of a Secret that are added, changed or removed.
    pub keys: Vec<String>,
    /// A unified diff of YAML.
    pub diff: String,
}

/// What a reviewer must not miss comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Pruned,
    Recreated,
    /// An immutable field changes, and the object may not be recreated.
    Refused,
    /// It is no longer declared, and stays in the cluster.
    Orphaned,
    Moved,
    Changed,
    Created,
}

impl Change {
    pub fn new(
        id: &ObjectId,
        action: Action,
        detail: Option<String>,
        sides: [Option<Value>; 2],
        secrets: &Redactor,
    ) -> Result<Self> {
        let MaskedDiff { keys, diff } = MaskedDiff::new(id, sides, secrets)?;
        Ok(Self { object: id.to_string(), action, detail, keys, diff })
    }

    /// Says what happens to the object, with any detail and keys.
    pub fn description(&self) -> String {
        let detail = self.detail.as_ref().map(|detail| format!(" {detail}"));
        let keys = (!self.keys.is_empty()).then(|| format!("; keys: {}", short_list(&self.keys)));
        format!("{}{}{}", self.action, detail.unwrap_or_default(), keys.unwrap_or_default())
    }
}

impl InstanceChanges {
    pub fn name(&self) -> String {
        match self.cluster.as_str() {
            "" => self.instance.clone(),
            cluster => format!("{} ({cluster})", self.instance),
        }
    }

    pub fn count(&self, action: Action) -> usize {
        self.objects.iter().filter(|change| change.action == action).count()
    }
}

impl Changes {
    pub fn count(&self, state: State) -> usize {
        self.instances.iter().filter(|instance| instance.state == state).count()
    }

    /// Returns the totals, and how many instances are missing from them.
    pub fn summary(&self) -> String {
        let gaps = [(State::Failed, "cannot be built"), (State::NotCompared, "not compared")];
        let gaps = gaps.into_iter().filter(|(state, _)| self.count(*state) > 0);
        let gaps = gaps
            .map(|(state, words)| format!("{} {words}", counted(self.count(state), "instance")));
        [totals(&self.instances)].into_iter().chain(gaps).collect::<Vec<_>>().join("; ")
    }
}

impl State {
    /// Returns what follows the instance's name, unless it has only changed.
    pub fn remark(self) -> Option<&'static str> {
        match self {
            Self::Added => Some("new"),
            Self::Changed => None,
            Self::Removed => Some("removed"),
            Self::Failed => Some("fails to build"),
            Self::NotCompared => Some("not compared"),
        }
    }
}

/// Counts the changes by action, as in `2 pruned, 1 changed`.
pub fn totals(instances: &[InstanceChanges]) -> String {
    let counts = Action::iter().filter_map(|action| {
        let count: usize = instances.iter().map(|instance| instance.count(action)).sum();
        (count > 0).then(|| format!("{count} {action}"))
    });
    let totals = counts.collect::<Vec<_>>().join(", ");
    if totals.is_empty() { "no changes".to_owned() } else { totals }
}
