//! A build as the applier takes it: normalised, labelled, in order, and small enough to keep.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Cluster, Error,
    apply::{ignore, normalize::normalize, order::Position},
};
use crate::api::{
    Control, Failure, GroupKind, Manifest, Name, OWNER_NAME, OWNER_NAMESPACE, ObjectId, Reason,
    Retry, Spec,
};

pub type Hash = [u8; 16];

pub struct Desired {
    pub id: ObjectId,
    pub version: String,
    pub wave: i32,
    pub position: Position,
    /// JSON, which takes a tenth of the memory of a parsed value.
    pub body: Box<str>,
    /// Of the content less the owner labels, so that two instances can compare theirs.
    pub hash: Hash,
    pub handling: Handling,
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

impl Desired {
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

pub struct Plan {
    /// In the order in which they are applied.
    pub(super) objects: Vec<Desired>,
    /// Of all objects, less the data of Secrets.
    pub digest: String,
}

impl Plan {
    pub fn new(
        manifests: Vec<Manifest>,
        dropped: &BTreeSet<ObjectId>,
        owner: &Name,
        spec: &Spec,
        early: &[GroupKind],
    ) -> Result<Self, Failure> {
        let rules = ignore::Rules::new(&spec.ignore)
            .map_err(|problem| Failure::new(Reason::ReconciliationFailed, Retry::Later, problem))?;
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
                () if dropped.contains(&id) => Handling::Drop,
                () if Control::Ignored.is_set_on(&value) => Handling::Skip,
                () if Control::IfNotPresent.is_set_on(&value) => Handling::IfNotPresent,
                () => Handling::Apply,
            };
            objects.push(Desired {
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
                ignored,
            });
        }
        hoist_containers(&mut objects);
        objects.sort_by(|a, b| (a.wave, a.position, &a.id).cmp(&(b.wave, b.position, &b.id)));
        Ok(Self { objects, digest: format!("sha256:{}", hex::encode(digest.finalize())) })
    }

    pub(super) fn ids(&self) -> BTreeSet<&ObjectId> {
        self.objects.iter().map(|object| &object.id).collect()
    }
}

/// A Namespace or CRD goes no later than its contents.
fn hoist_containers(objects: &mut [Desired]) {
    let (mut namespaces, mut kinds) = (HashMap::new(), HashMap::new());
    for Desired { id, wave, .. } in &*objects {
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

pub(super) fn defined_by(kind: &GroupKind, object: &Value) -> Option<GroupKind> {
    let spec = Some(&object["spec"]).filter(|_| kind.is_crd())?;
    Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
}

/// Which of a build's kinds are namespaced, as far as that can be known before it is applied.
#[derive(Default)]
pub struct Scopes {
    known: BTreeMap<GroupKind, bool>,
    /// Whether some kind is neither served nor defined by the build.
    pub has_unknown: bool,
}

impl Scopes {
    /// From the build's own CRDs alone.
    pub fn declared<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let defined = manifests.filter_map(|manifest| {
            Some((
                defined_by(&manifest.id().kind, manifest.value())?,
                manifest.value()["spec"]["scope"] != "Cluster",
            ))
        });
        Self { known: defined.collect(), has_unknown: false }
    }

    pub async fn discover(cluster: &Cluster, manifests: &[&Manifest]) -> Result<Self, Error> {
        let mut scopes = Self::declared(manifests.iter().copied());
        let mut kinds: BTreeMap<_, _> =
            manifests.iter().map(|manifest| (&manifest.id().kind, manifest.version())).collect();
        kinds.retain(|kind, _| !scopes.known.contains_key(kind));
        for (kind, version) in kinds {
            match cluster.find(kind, version).await {
                Ok(Some(resource)) => scopes.known.extend([(kind.clone(), resource.is_namespaced)]),
                // An aggregated API is down until its backend, which may be in this build, runs.
                Err(error) if error.code() != Some(503) => return Err(error),
                _ => scopes.has_unknown = true,
            }
        }
        Ok(scopes)
    }

    pub fn is_namespaced(&self, kind: &GroupKind) -> Option<bool> {
        self.known.get(kind).copied()
    }
}
