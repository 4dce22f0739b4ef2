//! What an owner that is being deleted waits for before it goes.

use std::{sync::Arc, time::Duration};

use super::prune::{Blocker, access};
use crate::{api::DeletionPolicy, instances::Instance, object::ObjectId};

/// Instances that are deleted together get their deletion marks within this time of each other.
pub const JOINT_DELETION_WINDOW: Duration = Duration::from_secs(3);

/// Whether the owner stays until its terminating objects are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    Awaited,
    NotAwaited,
}

/// Whether a dependency may have been deleted together with us, and not have its mark yet.
/// `elapsed` counts from the first deletion of an object.
pub fn dependency_may_follow(dependencies: &[Arc<Instance>], elapsed: Duration) -> bool {
    !dependencies.is_empty() && elapsed < JOINT_DELETION_WINDOW
}

/// Unless the policy asks for it, terminating objects are awaited only if something must outlive
/// them: a lower wave, or a dependency that is going too, which may run their finalizers.
pub fn termination<'a>(
    policy: DeletionPolicy,
    mut blockers: impl Iterator<Item = &'a Blocker>,
    dependencies: &[Arc<Instance>],
    elapsed: Duration,
) -> Termination {
    if policy == DeletionPolicy::WaitForTermination
        || blockers.any(|blocker| *blocker == Blocker::Deferred)
        || dependency_may_follow(dependencies, elapsed)
        || dependencies.iter().any(|dependency| dependency.is_deleting())
    {
        Termination::Awaited
    } else {
        Termination::NotAwaited
    }
}

/// Whether another instance is being deleted too, and needs an object of the owner for that. Two
/// must never wait for each other, so a dependency does not go first, and else the names decide.
pub fn goes_first(other: &Instance, owner: &Instance, default_account: Option<&String>) -> bool {
    let needs = |user, holder: &Instance| {
        access::credentials(user, default_account).iter().any(|id| holder.entry(id).is_some())
    };
    other.is_deleting()
        && needs(other, owner)
        && !owner.dependencies().any(|selection| other.is_in(&selection))
        && (other.name < owner.name || !needs(owner, other))
}

/// A peer is waited for only if it is about to act: it is being deleted too, or it is giving up
/// this very object. One that merely has objects in our Namespace may keep them for ever.
pub fn is_worth_waiting_for(id: &ObjectId, blocker: &Blocker, termination: Termination) -> bool {
    match blocker {
        Blocker::Terminating => termination == Termination::Awaited || id.kind.applies_objects(),
        Blocker::ListedBy(listing) => listing.peer_is_deleting || listing.object == *id,
        // The first two follow from another blocker, which decides. The others need a person.
        Blocker::Contains(_)
        | Blocker::Deferred
        | Blocker::HiddenContents(_)
        | Blocker::Kustomization(_)
        | Blocker::NoRights => false,
    }
}

#[cfg(test)]
mod tests {
    use Termination::{Awaited, NotAwaited};

    use super::*;
    use crate::{
        apply::decide::prune::pending::Listing,
        fixtures::{config_map, deleting, instance, name, namespace},
    };

    #[test]
    fn terminating_objects_are_awaited_on_request_or_if_something_must_outlive_them() {
        use Blocker::{Deferred, Terminating};
        use DeletionPolicy::{Delete, WaitForTermination};
        let staying = [Arc::new(instance("operator", &[]))];
        let going = [Arc::new(deleting(instance("operator", &[])))];
        for (policy, blockers, dependencies, elapsed, expected) in [
            (Delete, &[Terminating][..], &[][..], Duration::ZERO, NotAwaited),
            (WaitForTermination, &[Terminating], &[], JOINT_DELETION_WINDOW, Awaited),
            (Delete, &[Terminating, Deferred], &[], JOINT_DELETION_WINDOW, Awaited),
            (Delete, &[Terminating], &staying, Duration::ZERO, Awaited),
            (Delete, &[Terminating], &staying, JOINT_DELETION_WINDOW, NotAwaited),
            (Delete, &[Terminating], &going, JOINT_DELETION_WINDOW, Awaited),
        ] {
            let decided = termination(policy, blockers.iter(), dependencies, elapsed);
            assert_eq!(decided, expected, "{policy:?} {blockers:?} {elapsed:?}");
        }
    }

    #[test]
    fn of_two_instances_that_need_each_other_only_one_waits() {
        let default = "deployer".to_owned();
        let account = ObjectId::service_account(&name(&default));
        let holder = |named| deleting(instance(named, &[(&account, None)]));
        let cases = vec![
            (deleting(instance("b", &[])), holder("a"), true),
            (instance("b", &[]), holder("a"), false),
            (holder("a"), deleting(instance("b", &[])), false),
            (holder("a"), holder("b"), true),
            (holder("b"), holder("a"), false),
        ];
        for (other, owner, expected) in cases {
            assert_eq!(goes_first(&other, &owner, Some(&default)), expected, "{other:?}");
        }
    }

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
