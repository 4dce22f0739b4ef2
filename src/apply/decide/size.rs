//! Keeps an inventory small enough to be stored. If the status cannot be written, nothing can be
//! applied or pruned, and nothing can say so.

use std::collections::BTreeSet;

use crate::{
    api::{EntryState, Inventory, Reason},
    apply::desired::DesiredState,
    failure::{Failure, Retry},
    instances::Instance,
    object::ObjectId,
};

/// This is etcd's limit, unless it has been given another.
const LARGEST_OBJECT: usize = 1536 << 10;
/// This holds the rest of a status, with three conditions of the greatest length.
const REST_OF_STATUS: usize = 128 << 10;

/// Returns how many bytes the instance has for its inventory.
pub fn room(instance: &Instance) -> usize {
    (LARGEST_OBJECT - REST_OF_STATUS).saturating_sub(instance.size_without_status)
}

/// Refuses a build whose objects cannot all be listed beside those that it prunes afterwards. One
/// that adds no object always passes, so that an inventory which is too large can shrink.
pub fn check_fits(
    desired: &DesiredState,
    inventory: &Inventory,
    room: usize,
) -> Result<(), Failure> {
    let objects = desired.objects();
    if objects.iter().all(|object| inventory.entries.contains_key(&object.id)) {
        return Ok(());
    }
    let mut listed = Inventory::default();
    let entries = objects.iter().map(|it| (it.id.clone(), it.entry(None, Some(it.digest(None)))));
    listed.entries.extend(entries);
    let mut size = listed.size();
    let mut cure = "split it into several instances";
    if size <= room {
        for (id, entry) in &inventory.entries {
            listed.entries.entry(id.clone()).or_insert_with(|| entry.clone());
        }
        size = listed.size();
        cure = "they include those that this build would prune, so remove those in a revision of \
                their own, and add the new ones in the next";
    }
    if size <= room {
        return Ok(());
    }
    let message = format!(
        "the status cannot list {} objects: they take {} KiB, and etcd's limit of 1.5 MiB for the \
         CueInstance leaves {} KiB; {cure}",
        listed.entries.len(),
        size.div_ceil(1024),
        room / 1024,
    );
    Err(Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message))
}

/// Whether so many more bytes can be stored beside the inventory. A few always can.
pub fn fits_beside(inventory: &Inventory, bytes: usize, room: usize) -> bool {
    bytes <= REST_OF_STATUS / 16 || inventory.size() + bytes <= room
}

/// The mark takes the place of the digest, which is longer. Where there is neither a digest nor
/// room, an entry gets the mark only if `is_of_interest` to another instance.
pub fn mark_stale(
    inventory: &mut Inventory,
    stale: &BTreeSet<ObjectId>,
    room: usize,
    is_of_interest: impl Fn(&ObjectId) -> bool,
) {
    let mut grown = Vec::new();
    for (id, entry) in inventory.entries.iter_mut().filter(|(id, _)| stale.contains(id)) {
        entry.release = None;
        let had_state = entry.state.replace(EntryState::Stale).is_some();
        if entry.digest.take().is_none() && !had_state {
            grown.push(id.clone());
        }
    }
    if !grown.is_empty() && inventory.size() > room {
        for id in grown.into_iter().filter(|id| !is_of_interest(id)) {
            inventory.entries.entry(id).and_modify(|entry| entry.state = None);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        apply::desired::tests::desired,
        fixtures::{config_map, entry, inventory},
    };

    #[test]
    fn a_build_must_fit_beside_what_it_prunes_unless_it_adds_nothing() {
        let [old, new] = ["old", "new"].map(|name| config_map("apps", name));
        let listed = inventory(&[(&old, None)]);
        for (declared, room, cure) in [
            (&new, 200, None),
            (&new, 90, Some("a revision of their own")),
            (&new, 10, Some("several instances")),
            (&old, 10, None),
        ] {
            let refusal = check_fits(&desired(&[(declared, json!({}))]), &listed, room).err();
            assert_eq!(refusal.is_some(), cure.is_some(), "{declared} {room}");
            assert!(refusal.zip(cure).is_none_or(|(refusal, cure)| refusal.message.contains(cure)));
        }
    }

    #[test]
    fn marking_an_entry_as_stale_never_grows_a_full_inventory() {
        use EntryState::{Completed, Pending, Skipped};
        let id = config_map("apps", "a");
        for state in [None, Some(Pending), Some(Skipped), Some(Completed)] {
            for digest in [None, Some("0123456789abcdef")] {
                let mut full = Inventory::default();
                full.entries.insert(id.clone(), entry(state, digest));
                let (room, mut roomy) = (full.size(), full.clone());
                mark_stale(&mut full, &[id.clone()].into(), room, |_| false);
                assert!(full.size() <= room, "{state:?} {digest:?}");
                mark_stale(&mut roomy, &[id.clone()].into(), usize::MAX, |_| false);
                assert!(roomy.entries[&id].is_stale(), "{state:?} {digest:?}");
            }
        }
    }
}
