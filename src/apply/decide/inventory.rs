//! What the inventory says of a declared object.

use super::drift::SyncStatus;
use crate::{
    api::{Entry, EntryState, Inventory},
    apply::desired::{DesiredObject, Handling},
};

/// Whether an object must be claimed ahead of its apply, because someone may be about to prune it:
/// a peer that lists it, or we ourselves, having given it up before.
pub fn needs_claim(
    handling: Handling,
    ours: Option<&Entry>,
    peers_list_it: impl FnOnce() -> bool,
) -> bool {
    match ours {
        _ if handling == Handling::Skip => false,
        Some(entry) if entry.is_claim() => false,
        Some(entry) if entry.is_stale() => true,
        // A claim would make an object ours that we only found in place, and never write.
        Some(_) if handling == Handling::IfNotPresent => false,
        // A skipped entry protects the object no more than a missing one does.
        Some(_) | None => peers_list_it(),
    }
}

/// Sets the object's entry to what its status calls for. `uid` is that of the live object.
pub fn set_entry(
    inventory: &mut Inventory,
    object: &DesiredObject,
    status: &SyncStatus,
    uid: Option<&str>,
) {
    let digest = Some(object.digest(uid));
    // What we once created stays ours to prune, though it is never written again.
    let was_created_by_us =
        object.handling == Handling::IfNotPresent && inventory.claims(&object.id);
    let entry = match status {
        SyncStatus::Synced | SyncStatus::Shared(_) | SyncStatus::SharedAndDrifted(..) => {
            object.entry(None, digest)
        }
        SyncStatus::Skipped if was_created_by_us => object.entry(None, digest),
        SyncStatus::Skipped => object.entry(Some(EntryState::Skipped), None),
        SyncStatus::Completed => object.entry(Some(EntryState::Completed), digest),
        // The digest is left out. That marks the object as lost, so that we do not take it back
        // when our manifest changes.
        SyncStatus::Lost(_) => object.entry(None, None),
        SyncStatus::Drifted(_) => return,
    };
    inventory.entries.insert(object.id.clone(), entry);
}

#[cfg(test)]
mod tests {
    use EntryState::{Completed, Pending, Skipped, Stale};
    use serde_json::json;

    use super::*;
    use crate::{
        apply::{changeset::DriftKind, decide::ownership::OtherOwner, desired::tests::desired},
        fixtures::{config_map, entry, instance, inventory},
    };

    #[test]
    fn an_object_is_claimed_early_only_if_someone_might_prune_it() {
        for (handling, ours, peers_list_it, expected) in [
            (Handling::Apply, None, true, true),
            (Handling::IfNotPresent, None, true, true),
            (Handling::Apply, None, false, false),
            (Handling::Apply, Some(entry(Some(Stale), None)), false, true),
            (Handling::Apply, Some(entry(None, None)), true, false),
            (Handling::Apply, Some(entry(Some(Skipped), None)), true, true),
            (Handling::IfNotPresent, Some(entry(Some(Skipped), None)), true, false),
            (Handling::Apply, Some(entry(Some(Skipped), None)), false, false),
            (Handling::Skip, None, true, false),
        ] {
            let needs = needs_claim(handling, ours.as_ref(), || peers_list_it);
            assert_eq!(needs, expected, "{handling:?} {ours:?} {peers_list_it}");
        }
    }

    #[test]
    fn each_status_has_its_entry() {
        let id = config_map("apps", "a");
        let plain = desired(&[(&id, json!({}))]);
        let labels = json!({"cue.contrib.flux.io/ssa": "IfNotPresent"});
        let once = desired(&[(&id, json!({"metadata": {"labels": labels}}))]);
        let other = || Box::new(OtherOwner::of(&instance("other", &[]), &id));
        // The last two columns are the entry's state, and whether it has the digest.
        for (state, before, status, after, has_digest) in [
            (&plain, Pending, SyncStatus::Synced, None, true),
            (&plain, Pending, SyncStatus::Shared(other()), None, true),
            (&plain, Pending, SyncStatus::Lost(other()), None, false),
            (&plain, Pending, SyncStatus::Completed, Some(Completed), true),
            (&plain, Pending, SyncStatus::Skipped, Some(Skipped), false),
            (&plain, Pending, SyncStatus::Drifted(DriftKind::Deleted), Some(Pending), false),
            (&once, Pending, SyncStatus::Skipped, None, true),
            (&once, Skipped, SyncStatus::Skipped, Some(Skipped), false),
        ] {
            let object = &state.objects()[0];
            let mut inventory = inventory(&[(&id, Some(before))]);
            set_entry(&mut inventory, object, &status, Some("uid"));
            let digest = has_digest.then(|| object.digest(None));
            assert_eq!(inventory.entries[&id], entry(after, digest.as_deref()), "{status:?}");
        }
    }
}
