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

/// Marks what a new release gives up, and must not delete because its plan has not shown that. The
/// plan has left such an object to a sibling or a mark, which may be gone by the time of the prune.
pub fn limit_deletions(
    inventory: &mut Inventory,
    desired: &DesiredState,
    deletable: Option<&BTreeSet<ObjectId>>,
) {
    let declared = desired.ids();
    for (id, entry) in inventory.entries.iter_mut().filter(|(_, entry)| !entry.is_stale()) {
        entry.is_kept = !declared.contains(id) && deletable.is_some_and(|it| !it.contains(id));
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
        if is_at_release && id.kind.is_job() {
            objects.push(object.only_once());
        } else if is_at_release || object.handling == Handling::Skip {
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

/// Whether applying the current release's very content would still do what no release has: touch
/// what a rollback has left, or prune what was claimed for a plan that is gone.
pub fn has_leftovers(inventory: &Inventory, is_rolled_back: bool, desired: &DesiredState) -> bool {
    let declared = desired.ids();
    let is_left = |(id, entry): (&ObjectId, &Entry)| match entry.release {
        Some(_) => is_rolled_back,
        None => entry.is_pending() && !declared.contains(id),
    };
    let is_left_out = |object: &DesiredObject| {
        object.handling == Handling::Apply
            && !inventory.entries.get(&object.id).is_some_and(Entry::is_written)
    };
    inventory.entries.iter().any(is_left)
        || (is_rolled_back && desired.objects().iter().any(is_left_out))
}

/// Returns the Secrets to which `to` gives other content than `from` has, or may have if it is lost.
pub fn changed_secrets<'a>(from: Option<&DesiredState>, to: &'a DesiredState) -> Vec<&'a ObjectId> {
    let before = from.into_iter().flat_map(DesiredState::objects);
    let before: HashMap<_, _> = before.map(|it| (&it.id, it.hash)).collect();
    let secrets = to.objects().iter().filter(|object| object.id.kind.is_secret());
    secrets.filter(|it| before.get(&it.id) != Some(&it.hash)).map(|it| &it.id).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::EntryState,
        fixtures::{config_map, manifest, name, namespace},
    };

    fn desired(ids: &[&ObjectId], value: &str) -> DesiredState {
        let manifests = ids.iter().map(|id| manifest(id, &json!({"data": {"k": value}})));
        DesiredState::new(
            manifests.collect(),
            &name("app"),
            &[],
            crate::object::Marks::default(),
            &[],
        )
        .unwrap()
    }

    /// Lists the objects as applied, and as created by this release.
    fn applied(desired: &DesiredState, created: Option<u32>) -> Inventory {
        let mut inventory = Inventory::default();
        for object in desired.objects() {
            let entry = object.entry(None, Some(object.digest(None)));
            inventory.entries.insert(object.id.clone(), Entry { created, ..entry });
        }
        inventory
    }

    #[test]
    fn an_entry_names_its_release_only_while_its_manifest_differs() {
        let [a, b] = ["a", "b"].map(|name| config_map("apps", name));
        let first = desired(&[&a, &b], "1");
        let mut inventory = applied(&first, None);
        let releases = |inventory: &Inventory| [&a, &b].map(|id| inventory.entries[id].release);
        change_current(&mut inventory, 1, 2, &desired(&[&a], "1"));
        assert_eq!(releases(&inventory), [None, Some(1)]);
        change_current(&mut inventory, 2, 3, &desired(&[&a, &b], "3"));
        assert_eq!(releases(&inventory), [Some(2), Some(1)]);
        let held = |release| is_held_to(&first.objects()[1], release, inventory.entries.get(&b));
        assert_eq!([None, Some(1), Some(2)].map(held), [false, true, false]);
        change_current(&mut inventory, 3, 1, &first);
        assert_eq!(releases(&inventory), [None, None]);
    }

    #[test]
    fn a_rollback_deletes_only_what_was_created_since_and_holds_no_data() {
        let of_kind = |group, kind| ObjectId::new(group, kind, "apps", "x");
        for (id, created, is_pruned) in [
            (config_map("apps", "x"), Some(3), true),
            (config_map("apps", "x"), Some(2), false),
            (config_map("apps", "x"), None, false),
            (namespace("x"), Some(3), false),
            (of_kind("", "PersistentVolumeClaim"), Some(3), false),
            (of_kind("apiextensions.k8s.io", "CustomResourceDefinition"), Some(3), false),
            (of_kind("batch", "Job"), Some(3), false),
            (of_kind("cue.contrib.flux.io", "CueInstance"), Some(3), false),
            (of_kind("kustomize.toolkit.fluxcd.io", "Kustomization"), Some(3), false),
            (of_kind("helm.toolkit.fluxcd.io", "HelmRelease"), Some(3), false),
        ] {
            let inventory = applied(&desired(&[&id], "3"), created);
            let restricted = rolled_back(&desired(&[], ""), 2, &inventory, |_| false);
            assert_eq!(restricted.prunable.contains(&id), is_pruned, "{id} {created:?}");
            assert_eq!(restricted.left.contains(&id), !is_pruned, "{id} {created:?}");
        }
    }

    #[test]
    fn a_rollback_changes_neither_data_nor_jobs_nor_what_a_peer_has() {
        let (map, job) = (config_map("apps", "x"), ObjectId::new("batch", "Job", "apps", "x"));
        let (apply, if_missing) = (Some(Handling::Apply), Some(Handling::IfNotPresent));
        for (id, live, is_of_a_peer, expected) in [
            (&map, Some("2"), false, apply),
            (&map, None, false, apply),
            (&map, None, true, None),
            (&map, Some("1"), true, apply),
            (&namespace("x"), Some("2"), false, None),
            (&namespace("x"), Some("1"), false, apply),
            (&namespace("x"), None, false, if_missing),
            (&job, None, false, None),
            (&job, Some("2"), false, None),
        ] {
            let first = desired(&[id], "1");
            let mut inventory =
                live.map(|it| applied(&desired(&[id], it), None)).unwrap_or_default();
            change_current(&mut inventory, 2, 1, &first);
            let restricted = rolled_back(&first, 1, &inventory, |_| is_of_a_peer);
            let handling = restricted.desired.objects().first().map(|object| object.handling);
            assert_eq!(handling, expected, "{id} {live:?} {is_of_a_peer}");
        }
    }

    #[test]
    fn a_held_instance_prunes_only_what_its_release_has_given_up() {
        let [gone, back, claimed] =
            ["gone", "back", "claimed"].map(|name| config_map("apps", name));
        let current = desired(&[], "");
        let mut inventory = applied(&desired(&[&gone, &back], "1"), None);
        change_current(&mut inventory, 1, 2, &current);
        assert!(!has_leftovers(&inventory, false, &current));
        inventory.set(&claimed, Entry { state: Some(EntryState::Pending), ..Entry::default() });
        assert!(has_leftovers(&inventory, false, &current));
        assert_eq!(
            continued(&current, &inventory, Some(&desired(&[&back], "3"))).prunable,
            [gone].into()
        );
        assert!(continued(&current, &inventory, None).prunable.is_empty());
    }
}
