//! What is stored of a release or a plan: gzipped JSON, in version 1 of the format. Stored releases
//! and digests come from this file, so it must stay the same from release to release.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    api::{Release, Status},
    object::{InvalidManifest, Manifest, ObjectId},
    redact::Redactor,
};

/// This is twice what a build may print, and keeps a forged Secret from filling the memory.
const LARGEST: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("its Secret is gone")]
    Missing,
    #[error("it does not verify: it was edited, or made with another key or for another cluster")]
    Unproved,
    #[error("its Secret holds other content than the status describes")]
    OtherContent,
    /// The cause is left out, since it may quote the content.
    #[error("its Secret is damaged")]
    Damaged,
    #[error("it holds an invalid object: {0}")]
    Invalid(#[from] InvalidManifest),
}

/// An unkeyed hash of the objects. It must never be shown, since it would confirm a guess at them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ContentHash(pub(super) blake3::Hash);

impl ContentHash {
    /// The manifests must be sorted by id.
    pub fn of<'a>(manifests: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for manifest in manifests {
            hasher.update(manifest.as_bytes()).update(b"\n");
        }
        Self(hasher.finalize())
    }

    /// The same objects are other content if they are applied in another order.
    #[must_use]
    pub fn in_waves(self, waves: &[i32]) -> Self {
        if waves.is_empty() {
            return self;
        }
        Self::of([self.0.to_hex().as_str(), &serde_json::json!(waves).to_string()])
    }

    /// The same objects are other content if `spec.validate` drops some of them.
    #[must_use]
    pub fn dropping(self, dropped: &BTreeSet<String>) -> Self {
        dropped.iter().fold(self, |hash, id| Self::of([hash.0.to_hex().as_str(), id]))
    }

    /// Returns the digest for the status. With the salt that is stored beside the objects, a reader
    /// who lacks the key can still hold those against the status, which tenants cannot write.
    pub(super) fn digest(self, salt: &str) -> String {
        let digest = blake3::hash(&[self.0.as_bytes(), salt.as_bytes()].concat());
        hex::encode(&digest.as_bytes()[..16])
    }
}

/// Returns the digest of the plan to apply the content with this digest. The next release changes
/// it for good, even after a rollback. So does another set of deletions, which the same content
/// can have: a sibling may have withdrawn its claim, or someone a mark that protects an object.
pub fn plan_digest(content: &str, deletions: &str, status: &Status) -> String {
    let (current, newest) = (status.release.unwrap_or(0), status.newest_release());
    short_hash(&format!("{content} {deletions} {current} {newest}"))
}

pub fn deletions_digest(deletable: &BTreeSet<ObjectId>) -> String {
    let lines: Vec<_> = deletable.iter().map(|id| format!("{} {id}", id.kind.group)).collect();
    short_hash(&lines.join("\n"))
}

fn short_hash(text: &str) -> String {
    hex::encode(&blake3::hash(text.as_bytes()).as_bytes()[..8])
}

/// What the status said of releases when something was stored. A lost status is made anew from it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listed {
    pub releases: Vec<Release>,
    pub release: Option<u32>,
    pub rolled_back: Option<u32>,
}

impl Listed {
    pub fn of(status: &Status) -> Self {
        let Status { release, rolled_back, .. } = *status;
        Self { releases: status.releases.clone(), release, rolled_back }
    }
}

/// What a build has declared, as it is given to be stored.
#[derive(Default)]
pub struct Declaration<'a> {
    /// The manifests must be sorted by id.
    pub manifests: Vec<&'a str>,
    pub waves: Vec<i32>,
    pub dropped: BTreeSet<String>,
}

impl Declaration<'_> {
    pub(super) fn hash(&self) -> ContentHash {
        ContentHash::of(self.manifests.iter().copied())
            .in_waves(&self.waves)
            .dropping(&self.dropped)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub listed: Listed,
    /// The wave of each object. It is empty if their content tells all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waves: Vec<i32>,
    /// `spec.validate` has dropped these objects, so they are declared and never applied.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped: BTreeSet<String>,
    pub(super) salt: String,
    /// These parts of the objects came from secrets. The data of a Secret needs no mark.
    pub(super) masks: BTreeSet<String>,
    pub(super) objects: Vec<Box<RawValue>>,
}

impl Contents {
    /// Of all that `secrets` knows, only what the manifests hold anyway is kept. The rest may be a
    /// decryption key or a kubeconfig.
    pub(super) fn new(
        Declaration { manifests, waves, dropped }: Declaration,
        secrets: &Redactor,
        salt: String,
        listed: Listed,
    ) -> serde_json::Result<Self> {
        let mut masks = BTreeSet::new();
        for manifest in manifests.iter().filter(|_| !secrets.is_empty()) {
            let mut object: Value = serde_json::from_str(manifest)?;
            if object["apiVersion"] == "v1" && object["kind"] == "Secret" {
                object = object["metadata"].take();
            }
            find_masks(&object, secrets, &mut masks);
        }
        let objects = manifests.iter().map(|text| RawValue::from_string((*text).to_owned()));
        Ok(Self {
            listed,
            waves,
            dropped,
            salt,
            masks,
            objects: objects.collect::<Result<_, _>>()?,
        })
    }

    pub fn digest(&self) -> String {
        ContentHash::of(self.objects.iter().map(|object| object.get()))
            .in_waves(&self.waves)
            .dropping(&self.dropped)
            .digest(&self.salt)
    }

    /// Returns the objects, sorted by id, and adds their secret values to `secrets`.
    pub fn manifests(&self, secrets: &mut Redactor) -> Result<Vec<Manifest>, Unreadable> {
        for mask in &self.masks {
            secrets.add(mask.as_bytes());
        }
        let manifest = |(index, object): (usize, &RawValue)| {
            let object = serde_json::from_str(object.get()).map_err(|_| Unreadable::Damaged)?;
            let manifest = Manifest::new(object)?;
            if manifest.id().kind.is_secret() {
                secrets.add_secret(manifest.value());
            }
            Ok(manifest.in_wave(self.waves.get(index).copied().unwrap_or(0)))
        };
        self.objects.iter().map(AsRef::as_ref).enumerate().map(manifest).collect()
    }

    pub(super) fn pack(&self) -> std::io::Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
        encoder.write_all(&serde_json::to_vec(self)?)?;
        encoder.finish()
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self, Unreadable> {
        let mut text = Vec::new();
        let read = GzDecoder::new(bytes).take(LARGEST).read_to_end(&mut text);
        read.ok().and_then(|_| serde_json::from_slice(&text).ok()).ok_or(Unreadable::Damaged)
    }
}

fn find_masks(value: &Value, secrets: &Redactor, masks: &mut BTreeSet<String>) {
    let mut search = |text: &str| {
        masks.extend(secrets.find(text).into_iter().map(|span| text[span].to_owned()));
    };
    match value {
        Value::String(text) => search(text),
        Value::Number(number) => search(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| find_masks(item, secrets, masks)),
        Value::Object(fields) => {
            fields.keys().for_each(|key| search(key));
            fields.values().for_each(|field| find_masks(field, secrets, masks));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_waves_keep_their_meaning_and_their_digest() {
        let stored = r#"{"listed":{"releases":[],"release":null,"rolledBack":null},"waves":[1,0],"salt":"s","masks":[],"objects":[
            {"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}},
            {"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}]}"#;
        let contents: Contents = serde_json::from_str(stored).unwrap();
        let manifests = contents.manifests(&mut Redactor::default()).unwrap();
        assert!(manifests.iter().map(Manifest::wave).eq([1, 0]));
        assert_eq!(contents.digest(), "08b30aff6a90f1102f0123684ed5198b");
    }
}
