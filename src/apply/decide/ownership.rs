//! Who gets an object that two instances declare. Only a new declaration takes an object over, so
//! two instances never take it from each other in turns.

use crate::{
    api::Entry,
    instances::Instance,
    object::{NamespacedName, ObjectId},
};

/// The instance that an object's labels name, with its claim as that stood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherOwner {
    pub name: NamespacedName,
    digest: Option<String>,
}

impl OtherOwner {
    pub fn of(instance: &Instance, id: &ObjectId) -> Self {
        let digest = instance.claim(id).and_then(|claim| claim.digest.clone());
        Self { name: instance.name.clone(), digest }
    }

    /// If it has applied the same manifest as ours, the object is shared whatever a dry run shows.
    pub fn declares(&self, digest: &str) -> bool {
        self.digest.as_deref() == Some(digest)
    }

    /// Whether the instance, as it is now, claims the object with the same content as before.
    pub fn still_claims(&self, instance: Option<&Instance>, id: &ObjectId) -> bool {
        let claim = instance.and_then(|instance| instance.claim(id));
        claim.is_some_and(|claim| claim.digest == self.digest)
    }
}

/// What a dry run of our manifest did to the other owner's object.
#[derive(Clone, Copy, Debug)]
pub enum DryRunEffect {
    ChangesNothing,
    Changes,
    /// The server blamed fields, so our content does differ.
    Invalid,
    /// It failed for another reason, which says nothing about the content.
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Both declare the same content, and the other instance goes on writing it.
    Shared,
    TakeOver,
    /// The other instance keeps it, and we report the conflict.
    Lost,
    /// The dry run's own error is reported.
    Fail,
}

/// `claim` is our own entry, and `digest` is that of the manifest which we declare now.
pub fn ownership(claim: Option<&Entry>, digest: &str, effect: DryRunEffect) -> Ownership {
    match (effect, is_new_declaration(claim, digest)) {
        (DryRunEffect::ChangesNothing, _) => Ownership::Shared,
        (DryRunEffect::Changes, true) => Ownership::TakeOver,
        (DryRunEffect::Invalid, true) | (DryRunEffect::Unknown, _) => Ownership::Fail,
        (DryRunEffect::Changes | DryRunEffect::Invalid, false) => Ownership::Lost,
    }
}

/// An instance that loses an object erases its digest, and so stays the loser whatever it declares.
fn is_new_declaration(claim: Option<&Entry>, digest: &str) -> bool {
    match claim {
        None => true,
        Some(claim) if claim.is_pending() => true,
        Some(Entry { digest: Some(applied), .. }) => applied != digest,
        Some(Entry { digest: None, .. }) => false,
    }
}

#[cfg(test)]
mod tests {
    use DryRunEffect::{Changes, ChangesNothing, Invalid, Unknown};
    use Ownership::{Fail, Lost, Shared, TakeOver};

    use super::*;
    use crate::{
        api::EntryState,
        fixtures::{config_map, entry, instance},
    };

    #[test]
    fn only_a_new_declaration_takes_an_object_over() {
        let new = [Shared, TakeOver, Fail, Fail];
        let old = [Shared, Lost, Lost, Fail];
        for (row, claim, expected) in [
            ("never listed", None, &new),
            ("just claimed", Some(entry(Some(EntryState::Pending), None)), &new),
            ("manifest changed", Some(entry(None, Some("older"))), &new),
            ("manifest unchanged", Some(entry(None, Some("ours"))), &old),
            ("lost before", Some(entry(None, None)), &old),
        ] {
            let effects = [ChangesNothing, Changes, Invalid, Unknown];
            let decided = effects.map(|effect| ownership(claim.as_ref(), "ours", effect));
            assert_eq!(&decided, expected, "{row}");
        }
    }

    #[test]
    fn a_claim_ends_when_its_instance_goes_gives_up_or_declares_other_content() {
        let id = config_map("apps", "a");
        let other = OtherOwner::of(&instance("other", &[(&id, None)]), &id);
        let with = |entry| {
            let mut instance = instance("other", &[]);
            instance.status.inventory.as_mut().unwrap().entries.insert(id.clone(), entry);
            Some(instance)
        };
        for (now, expected) in [
            (with(entry(None, None)), true),
            (with(entry(None, Some("newer"))), false),
            (with(entry(Some(EntryState::Stale), None)), false),
            (Some(instance("other", &[])), false),
            (None, false),
        ] {
            assert_eq!(other.still_claims(now.as_ref(), &id), expected, "{now:?}");
        }
    }
}
