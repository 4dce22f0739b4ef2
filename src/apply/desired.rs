//! A build as the applier takes it: normalised, labelled, in order, and small enough to keep.

use std::collections::{BTreeSet, HashMap};

use super::ssa::{ignore, normalize::normalize, order::Position};
use crate::{
    api::{Reason, Spec},
    failure::{Failure, Retry},
    object::{
        GroupKind, Manifest, NamespacedName, OWNER_NAME, OWNER_NAMESPACE, ObjectDirective,
        ObjectId, defined_by,
    },
};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub type Hash = [u8; 16];

pub struct DesiredObject {
    pub id: ObjectId,
    pub version: String,
    pub wave: i32,
    pub position: Position,
    /// JSON, which takes a tenth of the memory of a parsed value.
    pub body: Box<str>,
    /// Of the content less the owner labels, so that two instances can compare theirs.
    pub hash: Hash,
    pub handling: Handling,
    /// What `handling` is while policy does not drop the object.
    declared: Handling,
    /// JSON pointers to the fields that are left to others.
    pub ignored: Vec<String>,
    /// A Job that Kubernetes deletes once it has run.
    pub expires: bool,
    /// For a CRD, the kind that it defines.
    pub defines: Option<Box<GroupKind>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Apply,
    IfNotPresent,
    Skip,
    /// Policy keeps it from being applied, but it is still declared.
    Drop,
}

impl DesiredObject {
    /// Whether it is neither skipped nor dropped.
    pub fn is_applied(&self) -> bool {
        matches!(self.handling, Handling::Apply | Handling::IfNotPresent)
    }

    /// The digest for the inventory. A Secret's is keyed by its UID, so that someone who can read
    /// only the status cannot test guesses against it.
    pub fn digest(&self, uid: &str) -> String {
        if self.id.kind.is_secret() {
            return hex::encode(
                &blake3::hash(&[uid.as_bytes(), &self.hash].concat()).as_bytes()[..8],
            );
        }
        hex::encode(&self.hash[..8])
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub struct DesiredState {
    /// In the order in which they are applied.
    pub(super) objects: Vec<DesiredObject>,
    /// Of all objects, less the data of Secrets.
    pub digest: String,
}

impl DesiredState {
    pub fn new(
        manifests: Vec<Manifest>,
        owner: &NamespacedName,
        spec: &Spec,
        early: &[GroupKind],
    ) -> Result<Self, Failure> {
        let rules = ignore::Rules::new(&spec.ignore).map_err(|problem| {
            Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, problem.to_string())
        })?;
        let (mut objects, mut digest) = (Vec::with_capacity(manifests.len()), Sha256::new());
        for manifest in manifests {
            let (id, version, wave, ignored) = (
                manifest.id().clone(),
                manifest.version().to_owned(),
                manifest.wave(),
                rules.paths(&manifest),
            );
            let mut value = manifest.into_value();
            normalize(&id.kind, &mut value);
            let mut hash = Hash::default();
            blake3::Hasher::new()
                .update(value.to_string().as_bytes())
                .finalize_xof()
                .fill(&mut hash);
            digest.update(if id.kind.is_secret() {
                value["metadata"].to_string().into_bytes()
            } else {
                hash.into()
            });
            value["metadata"]["labels"][OWNER_NAME] = owner.name.as_str().into();
            value["metadata"]["labels"][OWNER_NAMESPACE] = owner.namespace.as_str().into();
            let handling = match () {
                () if ObjectDirective::Ignored.is_set_on(&value) => Handling::Skip,
                () if ObjectDirective::IfNotPresent.is_set_on(&value) => Handling::IfNotPresent,
                () => Handling::Apply,
            };
            objects.push(DesiredObject {
                position: Position::of(&id.kind, early),
                body: value.to_string().into(),
                expires: id.kind.pair() == ("batch", "Job")
                    && !value["spec"]["ttlSecondsAfterFinished"].is_null(),
                defines: defined_by(&id.kind, &value).map(Box::new),
                id,
                version,
                wave,
                hash,
                handling,
                declared: handling,
                ignored,
            });
        }
        hoist_containers(&mut objects);
        objects.sort_by(|a, b| (a.wave, a.position, &a.id).cmp(&(b.wave, b.position, &b.id)));
        Ok(Self { objects, digest: format!("sha256:{}", hex::encode(digest.finalize())) })
    }

    /// Sets which objects policy keeps from being applied.
    pub fn drop_only(&mut self, dropped: &BTreeSet<&ObjectId>) {
        for object in &mut self.objects {
            object.handling =
                if dropped.contains(&object.id) { Handling::Drop } else { object.declared };
        }
    }

    /// Splits the objects into the waves that are applied, and those that a dropped object holds back.
    pub(super) fn reached(&self) -> (&[DesiredObject], &[DesiredObject]) {
        let dropped = self.objects.iter().find(|object| object.handling == Handling::Drop);
        self.objects.split_at(
            self.objects.partition_point(|object| {
                dropped.is_none_or(|dropped| object.wave <= dropped.wave)
            }),
        )
    }

    /// The objects that would be applied, stage by stage, without the owner labels.
    pub fn stages(&self) -> Vec<Vec<(&ObjectId, Value)>> {
        let unlabelled = |object: &DesiredObject| {
            let mut value = object.value();
            if let Some(labels) = value["metadata"]["labels"].as_object_mut() {
                labels.retain(|key, _| key != OWNER_NAME && key != OWNER_NAMESPACE);
            }
            if let Some(metadata) = value["metadata"].as_object_mut() {
                metadata.retain(|key, field| key != "labels" || field != &serde_json::json!({}));
            }
            value
        };
        let stages = self
            .reached()
            .0
            .chunk_by(|a, b| (a.wave, a.position.stage) == (b.wave, b.position.stage));
        let stages = stages.map(|stage| {
            stage
                .iter()
                .filter(|object| object.is_applied())
                .map(|object| (&object.id, unlabelled(object)))
                .collect::<Vec<_>>()
        });
        stages.filter(|stage| !stage.is_empty()).collect()
    }

    pub(super) fn ids(&self) -> BTreeSet<&ObjectId> {
        self.objects.iter().map(|object| &object.id).collect()
    }
}

/// A Namespace or CRD goes no later than its contents.
fn hoist_containers(objects: &mut [DesiredObject]) {
    let (mut namespaces, mut kinds) = (HashMap::new(), HashMap::new());
    for DesiredObject { id, wave, .. } in &*objects {
        namespaces
            .entry(id.namespace.clone())
            .and_modify(|first: &mut i32| *first = *wave.min(first))
            .or_insert(*wave);
        kinds
            .entry(id.kind.clone())
            .and_modify(|first: &mut i32| *first = *wave.min(first))
            .or_insert(*wave);
    }
    for object in objects {
        let first = if object.id.kind.is_namespace() {
            namespaces.get(&object.id.name)
        } else {
            object.defines.as_deref().and_then(|kind| kinds.get(kind))
        };
        object.wave = first.map_or(object.wave, |first| object.wave.min(*first));
    }
}
