//! What an applier tells of its work while it goes on.

use std::fmt;

use crate::{
    api::{Editor, Reason},
    object::{NamespacedName, ObjectId},
    text::short_list,
};

pub enum ApplyEvent {
    Changed(Change),
    DriftCorrected(Drift),
    Warning(Reason, String),
}

pub struct Change {
    pub id: ObjectId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Created,
    Configured,
    Deleted,
    /// The object left the inventory, and stays in the cluster.
    Skipped,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.action)?;
        if self.action == Action::Skipped {
            f.write_str(
                ", as it or an object in it opts out of pruning, or a Kustomization applies it",
            )?;
        }
        Ok(())
    }
}

/// An object that differs from the manifest that was last applied to it.
pub struct Drift {
    pub id: ObjectId,
    pub kind: DriftKind,
    /// A deletion, a removed field and a new order leave no trace of who made them.
    pub editors: Vec<Editor>,
}

impl Drift {
    /// Says who has made the change and when, if that is known.
    pub fn blame(&self) -> Option<String> {
        let editors = self.editors.iter().map(|Editor { manager, time }| match time {
            Some(time) => format!("{manager} at {time}"),
            None => manager.clone(),
        });
        (!self.editors.is_empty())
            .then(|| format!("{} was changed by {}", self.id, short_list(editors)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DriftKind {
    Deleted,
    /// These fields differ. Their values are never kept.
    Fields(Vec<String>),
    /// The server refuses to change it back, so it is not known what else differs.
    ImmutableFields,
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.kind)
    }
}

impl fmt::Display for DriftKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("deleted"),
            Self::Fields(fields) => f.write_str(&short_list(fields)),
            Self::ImmutableFields => f.write_str("immutable fields"),
        }
    }
}

/// An object that we declare, and that another instance has taken over.
#[derive(Debug, thiserror::Error)]
#[error("{id} was taken over by CueInstance {owner}, which declares other content")]
pub struct OwnershipConflict {
    pub id: ObjectId,
    pub owner: NamespacedName,
}
