//! Ties a release to its instance, its number and its cluster, so that nobody who can write Secrets
//! gets an object applied by editing, copying or renumbering one.

use super::{ContentHash, Contents, Key, Stored, Subject, Unreadable};
use crate::{
    api::{Release, Target},
    object::NamespacedName,
    redact::Redactor,
};

#[derive(Clone)]
pub struct Signer {
    key: Key,
    /// This names the instance and its cluster.
    scope: String,
}

impl Signer {
    /// `remote` is the cluster, unless it is the controller's own. That one goes by no UID, so that
    /// a backup which includes the key can be restored into a new cluster.
    pub fn new(key: &Key, instance: &NamespacedName, remote: Option<&Target>) -> Self {
        let cluster = remote.map_or("", |target| target.uid.as_ref().unwrap_or(&target.server));
        Self { key: key.clone(), scope: format!("{instance} {cluster}") }
    }

    /// Returns the digest by which the status knows the content.
    pub fn digest(&self, content: ContentHash) -> String {
        content.digest(&self.salt(content))
    }

    /// The manifests must be sorted by id. This walks them all, so it belongs off the runtime.
    pub fn seal(
        &self,
        subject: Subject,
        manifests: &[&str],
        secrets: &Redactor,
        releases: Vec<Release>,
    ) -> std::io::Result<Stored> {
        let salt = self.salt(ContentHash::of(manifests.iter().copied()));
        let bytes = Contents::new(manifests, secrets, salt, releases)?.pack()?;
        let subject = subject.to_string();
        let proof = self.key.sign(&self.proved(&subject, &bytes));
        Ok(Stored { bytes, proof })
    }

    /// Nothing is unpacked before it has been verified.
    pub fn open(&self, subject: Subject, stored: &Stored) -> Result<Contents, Unreadable> {
        let subject = subject.to_string();
        if !self.key.verifies(&self.proved(&subject, &stored.bytes), &stored.proof) {
            return Err(Unreadable::Unproved);
        }
        Contents::unpack(&stored.bytes)
    }

    fn proved<'a>(&'a self, subject: &'a str, bytes: &'a [u8]) -> [&'a [u8]; 4] {
        [b"release.v1", self.scope.as_bytes(), subject.as_bytes(), bytes]
    }

    fn salt(&self, ContentHash(content): ContentHash) -> String {
        hex::encode(self.key.sign(&[b"salt", self.scope.as_bytes(), content.as_bytes()]))
    }
}
