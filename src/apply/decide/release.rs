//! Which release each object is at, and what applying a stored release may touch.

use std::collections::{BTreeSet, HashMap};

use crate::{
    api::{Entry, Inventory},
    apply::desired::{DesiredObject, DesiredState, Handling},
    object::ObjectId,
};

/// Prepares the inventory for another current release. An entry without a number is at the current
/// one, so each that is not at `to` gets the number of the release that it stays at.
pub fn change_current(inventory: &mut Inventory, from: u32, to: u32, desired: &DesiredState) {
    let declared: HashMap<_, _> = desired.objects().iter().map(|it| (&it.id, it)).collect();
    for (id, entry) in &mut inventory.entries {
        let object = declared.get(id);
        let is_same = object.is_some_and(|object| entry.digest == Some(object.digest(None)));
        let is_left_behind = entry.is_written() || (entry.is_pending() && object.is_none());
        let at = entry.release.unwrap_or(from);
        entry.release = (is_left_behind && !is_same && at != to).then_some(at);
    }
}

/// Whether this is the manifest that was last written to the object. A Job of another release is
/// not held, since making it anew would run it again.
pub fn is_held_to(object: &DesiredObject, release: Option<u32>, entry: Option<&Entry>) -> bool {
    entry.is_some_and(|entry| {
        entry.is_written()
            && entry.release == release
            && object.handling != Handling::Skip
            && (release.is_none() || !object.id.kind.is_job())
            && (object.id.kind.is_secret() || entry.digest == Some(object.digest(None)))
    })
}

/// What is applied and pruned when a stored release stands in for the newest build.
pub struct Restricted {
    pub desired: DesiredState,
    pub prunable: BTreeSet<ObjectId>,
    /// These differ from the release, and stay as they are.
    pub left: BTreeSet<ObjectId>,
}

/// Goes on with the rollout of the newest release. It prunes what that release has given up, unless
/// the newest build declares it again, or is not known.
pub fn continued(
    desired: &DesiredState,
    inventory: &Inventory,
    newest: Option<&DesiredState>,
) -> Restricted {
    let newest = newest.map(DesiredState::ids);
    let given_up = inventory.entries.iter().filter(|(id, entry)| {
        (entry.is_stale() || entry.release.is_some())
            && newest.as_ref().is_some_and(|newest| !newest.contains(id))
    });
    let prunable = given_up.map(|(id, _)| id.clone()).collect();
    Restricted { desired: desired.clone(), prunable, left: BTreeSet::new() }
}

/// Returns to the release of this number, which the inventory must have as its current one.
/// `is_of_a_peer` says whether another instance has the object, or is about to.
pub fn rolled_back(
    desired: &DesiredState,
    number: u32,
    inventory: &Inventory,
    is_of_a_peer: impl Fn(&ObjectId) -> bool,
) -> Restricted {
    let mut left = BTreeSet::new();
    let mut objects = Vec::new();
    for object in desired.objects() {
        let id = &object.id;
        let entry = inventory.entries.get(id);
        let is_written = entry.is_some_and(Entry::is_written);
        let is_at_release = is_written && entry.is_some_and(|entry| entry.release.is_none());
        if is_at_release || object.handling == Handling::Skip {
            objects.push(object.clone());
        } else if id.kind.is_job() || is_of_a_peer(id) || (id.kind.holds_data() && is_written) {
            left.insert(id.clone());
        } else if id.kind.holds_data() {
            objects.push(object.only_if_missing());
        } else {
            objects.push(object.clone());
        }
    }
    let declared = desired.ids();
    let mut prunable = BTreeSet::new();
    for (id, entry) in inventory.entries.iter().filter(|(id, _)| !declared.contains(id)) {
        let may_go = !id.kind.holds_data() && !id.kind.applies_objects() && !id.kind.is_job();
        if may_go && entry.created > Some(number) {
            prunable.insert(id.clone());
        } else if entry.is_written() {
            left.insert(id.clone());
        }
    }
    Restricted { desired: desired.with_objects(objects), prunable, left }
}

/// Whether applying the current release's very content would still remove or change something that
/// no release has: what a rollback has left, or what was claimed for a plan that is gone.
pub fn has_leftovers(inventory: &Inventory, current: u32, desired: &DesiredState) -> bool {
    let declared = desired.ids();
    inventory.entries.iter().any(|(id, entry)| match entry.release {
        Some(release) => release > current,
        None => entry.is_pending() && !declared.contains(id),
    })
}

/// Returns the Secrets to which `to` gives other content than `from` has, or may have if it is lost.
pub fn changed_secrets<'a>(from: Option<&DesiredState>, to: &'a DesiredState) -> Vec<&'a ObjectId> {
    let before = from.into_iter().flat_map(DesiredState::objects);
    let before: HashMap<_, _> = before.map(|it| (&it.id, it.hash)).collect();
    let secrets = to.objects().iter().filter(|object| object.id.kind.is_secret());
    secrets.filter(|it| before.get(&it.id) != Some(&it.hash)).map(|it| &it.id).collect()
}
