//! What an owner that is being deleted waits for before it goes.

use super::prune::Blocker;
use crate::object::ObjectId;

/// Whether the owner stays until its terminating objects are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    Awaited,
    NotAwaited,
}

/// A peer is waited for only if it is about to act: it is being deleted too, or it is giving up
/// this very object. One that merely has objects in our Namespace may keep them for ever.
pub fn is_worth_waiting_for(id: &ObjectId, blocker: &Blocker, termination: Termination) -> bool {
    match blocker {
        Blocker::Terminating => termination == Termination::Awaited,
        Blocker::ListedBy(listing) => listing.peer_is_deleting || listing.object == *id,
        // These follow from another blocker, which decides.
        Blocker::Contains(_) | Blocker::Deferred => false,
    }
}

#[cfg(test)]
mod tests {
    use Termination::{Awaited, NotAwaited};

    use super::*;
    use crate::{
        apply::decide::prune::pending::Listing,
        fixtures::{config_map, name, namespace},
    };

    #[test]
    fn a_deleted_owner_waits_only_for_what_will_end_by_itself() {
        let id = namespace("apps");
        let inside = config_map("apps", "a");
        let listed = |object: &ObjectId, peer_is_deleting| {
            let object = object.clone();
            Blocker::ListedBy(Listing {
                peer: name("other"),
                peer_is_deleting,
                object,
                state: None,
            })
        };
        for (blocker, termination, expected) in [
            (Blocker::Terminating, Awaited, true),
            (Blocker::Terminating, NotAwaited, false),
            (listed(&id, false), NotAwaited, true),
            (listed(&inside, true), NotAwaited, true),
            (listed(&inside, false), Awaited, false),
            (Blocker::Contains(inside.clone()), Awaited, false),
            (Blocker::Deferred, Awaited, false),
        ] {
            assert_eq!(is_worth_waiting_for(&id, &blocker, termination), expected, "{blocker:?}");
        }
    }
}
