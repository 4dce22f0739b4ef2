//! The objects that an instance answers for, stored in Flux's format. No entry is ever lost by
//! reading and writing it, even one that cannot be understood.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::object::{GroupKind, ObjectId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryState {
    /// The object is listed ahead of its first write, which may or may not have happened.
    Pending,
    /// The object is a Job that ran and was cleaned up by its TTL.
    Completed,
    /// The object is declared, but not ours to write.
    Skipped,
    /// The object is no longer declared, and not yet known to be gone.
    Stale,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entry {
    pub version: String,
    /// The digest of the manifest as it was last applied. An applied entry has none if its instance
    /// has lost the object to another, or if the original controller wrote it. A skipped entry has
    /// one only if it [may inherit](Self::may_inherit) the object, and a stale one needs none.
    pub digest: Option<String>,
    /// `None` is the ordinary state: applied.
    pub state: Option<EntryState>,
    pub wave: i32,
    /// The object is still at this release, and not at the current one.
    pub release: Option<u32>,
    /// This release of ours has created the object, so a rollback to an earlier one may delete it.
    pub created: Option<u32>,
    /// Whether the release that gave the object up had no approval to delete it.
    pub is_kept: bool,
}

impl Entry {
    /// Whether a manifest of ours is known to have been written to the object.
    pub fn is_written(&self) -> bool {
        self.is_claim() && !self.is_pending() && self.digest.is_some()
    }

    /// Whether the entry keeps other instances from deleting the object.
    pub fn is_claim(&self) -> bool {
        !matches!(self.state, Some(EntryState::Stale | EntryState::Skipped))
    }

    /// Whether the instance declares the object without writing it, and has shown its right to write
    /// it. An owner that gives the object up hands it to that one.
    pub fn may_inherit(&self) -> bool {
        self.state == Some(EntryState::Skipped) && self.digest.is_some()
    }

    pub fn is_pending(&self) -> bool {
        self.state == Some(EntryState::Pending)
    }

    pub fn is_stale(&self) -> bool {
        self.state == Some(EntryState::Stale)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub entries: BTreeMap<ObjectId, Entry>,
    /// These entries name no object. They are kept as they are, for a person to look at.
    unreadable: Vec<StoredEntry>,
}

impl Inventory {
    /// Returns the entry that keeps other instances from deleting the object.
    pub fn claim(&self, id: &ObjectId) -> Option<&Entry> {
        self.entries.get(id).filter(|entry| entry.is_claim())
    }

    /// Sets the object's entry, and keeps what an earlier one knew of its creation and deletion.
    pub fn set(&mut self, id: &ObjectId, entry: Entry) {
        let earlier = self.entries.get(id);
        let created = earlier.and_then(|earlier| earlier.created);
        let is_kept = entry.release.is_some() && earlier.is_some_and(|earlier| earlier.is_kept);
        self.entries.insert(id.clone(), Entry { created, is_kept, ..entry });
    }

    /// Returns the releases, other than the current one, that some object is held to.
    pub fn other_releases(&self) -> BTreeSet<u32> {
        let written = self.entries.values().filter(|entry| entry.is_written());
        written.filter_map(|entry| entry.release).collect()
    }

    /// Returns how many bytes it takes as it is stored.
    pub fn size(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |stored| stored.len())
    }

    pub fn claims(&self, id: &ObjectId) -> bool {
        self.claim(id).is_some()
    }

    /// Returns the id as it is read from a Kustomization's inventory, which takes any `__` for a colon.
    pub fn id_in_flux(id: &ObjectId) -> ObjectId {
        decode(&encode(id)).unwrap_or_else(|| id.clone())
    }

    /// Whether this inventory of a Kustomization lists the object.
    pub fn lists_in_flux(&self, id: &ObjectId) -> bool {
        self.entries.contains_key(&Self::id_in_flux(id))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct StoredInventory {
    /// One entry for each object.
    #[serde(default)]
    entries: Vec<StoredEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct StoredEntry {
    /// The object's identity, as `<namespace>_<name>_<group>_<kind>`.
    id: String,
    /// The API version at which it was applied.
    v: String,
    /// The object's name, when its underscores make the id ambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<String>,
    /// A digest of the manifest as it was last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    d: Option<String>,
    /// The state, unless applied: pending, completed, skipped or stale.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    s: Option<serde_json::Value>,
    /// The wave, unless 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    w: Option<i32>,
    /// The release that it is still at, unless that is the current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    r: Option<u32>,
    /// The release that created it, while an earlier one is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    c: Option<u32>,
    /// Whether it is kept, since no approved plan has shown its deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    k: bool,
}

/// Writes an id as Flux does, where a colon in the name of an RBAC object becomes two underscores.
fn encode(id: &ObjectId) -> String {
    let GroupKind { group, kind } = &id.kind;
    let is_rbac = group == "rbac.authorization.k8s.io";
    let name = if is_rbac { id.name.replace(':', "__") } else { id.name.clone() };
    format!("{}_{name}_{group}_{kind}", id.namespace)
}

fn decode(id: &str) -> Option<ObjectId> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    let whole = !name.is_empty() && !kind.is_empty();
    whole.then(|| ObjectId::new(group, kind, namespace, &name.replace("__", ":")))
}

impl Serialize for Inventory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = self.entries.iter().map(|(id, entry)| {
            let encoded = encode(id);
            StoredEntry {
                n: (decode(&encoded).as_ref() != Some(id)).then(|| id.name.clone()),
                id: encoded,
                v: entry.version.clone(),
                d: entry.digest.clone(),
                s: entry.state.map(|state| serde_json::json!(state)),
                w: (entry.wave != 0).then_some(entry.wave),
                r: entry.release,
                c: entry.created,
                k: entry.is_kept,
            }
        });
        let entries = stored.chain(self.unreadable.iter().cloned()).collect();
        StoredInventory { entries }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Inventory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut inventory = Self::default();
        for stored in StoredInventory::deserialize(deserializer)?.entries {
            let Some(mut id) = decode(&stored.id) else {
                inventory.unreadable.push(stored);
                continue;
            };
            id.name = stored.n.unwrap_or(id.name);
            let entry = Entry {
                version: stored.v,
                digest: stored.d,
                // A state from a later release reads as a plain claim, which is the safe side.
                state: stored.s.and_then(|state| serde_json::from_value(state).ok()),
                wave: stored.w.unwrap_or(0),
                release: stored.r,
                created: stored.c,
                is_kept: stored.k,
            };
            inventory.entries.insert(id, entry);
        }
        Ok(inventory)
    }
}

impl JsonSchema for Inventory {
    fn schema_name() -> Cow<'static, str> {
        "Inventory".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        StoredInventory::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_format_of_flux_and_the_original_reads_and_writes_unchanged() {
        let stored = json!({"entries": [
            {"id": "_apps__Namespace", "v": "v1"},
            {"id": "apps_web__Service", "v": "v1"},
            {"id": "_system__view_rbac.authorization.k8s.io_ClusterRole", "v": "v1"},
            {"id": "nonsense", "v": "v1"},
        ]});
        let inventory: Inventory = serde_json::from_value(stored.clone()).unwrap();
        let ids: Vec<_> = inventory.entries.keys().map(ToString::to_string).collect();
        assert_eq!(ids, ["Namespace/apps", "Service/apps/web", "ClusterRole/system:view"]);
        assert_eq!(json!(inventory), stored);
    }

    #[test]
    fn the_optional_fields_keep_their_stored_names() {
        let stored = json!({"entries": [
            {"id": "a_b__c_rbac.authorization.k8s.io_Role", "v": "v1", "n": "b__c", "d": "00ff", "s": "stale", "w": -2, "r": 3, "c": 2, "k": true},
        ]});
        let inventory: Inventory = serde_json::from_value(stored.clone()).unwrap();
        let entry =
            &inventory.entries[&ObjectId::new("rbac.authorization.k8s.io", "Role", "a", "b__c")];
        assert_eq!((entry.is_stale(), entry.wave), (true, -2));
        assert_eq!(json!(inventory), stored);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_name_survives_storage(
            group in "|apps|rbac\\.authorization\\.k8s\\.io",
            namespace in "[a-z]{0,3}",
            name in "[a_:.é]{1,8}",
        ) {
            let mut inventory = Inventory::default();
            inventory.entries.insert(ObjectId::new(&group, "Role", &namespace, &name), Entry::default());
            prop_assert_eq!(serde_json::from_value::<Inventory>(json!(inventory)).unwrap(), inventory);
        }
    }
}
