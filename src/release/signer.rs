//! Ties a release to its instance, its number and its cluster, so that nobody who can write Secrets
//! gets an object applied by editing, copying or renumbering one.

use super::{ContentHash, Contents, Declaration, Key, Listed, Stored, Subject, Unreadable};
use crate::{api::Target, object::NamespacedName, redact::Redactor};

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

    /// Returns a key for other facts about this instance's objects in this cluster.
    pub fn derive_key(&self, context: &[u8]) -> [u8; 32] {
        blake3::hash(&self.key.sign(&[b"derived", self.scope.as_bytes(), context])).into()
    }

    /// This walks all manifests, so it belongs off the runtime.
    pub fn seal(
        &self,
        subject: Subject,
        declaration: Declaration,
        secrets: &Redactor,
        listed: Listed,
    ) -> std::io::Result<Stored> {
        let salt = self.salt(declaration.hash());
        let bytes = Contents::new(declaration, secrets, salt, listed)?.pack()?;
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

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::prelude::*;

    use super::*;
    use crate::{
        api::Status,
        fixtures::name,
        release::{deletions_digest, plan_digest},
    };

    const MANIFEST: &str = r#"{"apiVersion":"v1","data":{"k":"a hunter2!"},"kind":"ConfigMap","metadata":{"name":"a"}}"#;

    fn signer(key: u8, instance: &str, cluster: Option<&str>) -> Signer {
        let target = cluster.map(|uid| Target { uid: Some(uid.into()), server: String::new() });
        Signer::new(&Key::new(&[key; 32]), &name(instance), target.as_ref())
    }

    fn sealed() -> Stored {
        let mut secrets = Redactor::default();
        secrets.add(b"hunter2");
        signer(1, "app", None)
            .seal(
                Subject::Release(1),
                Declaration { manifests: vec![MANIFEST], ..Declaration::default() },
                &secrets,
                Listed::default(),
            )
            .unwrap()
    }

    #[test]
    fn a_release_of_version_1_still_opens_and_has_its_digests() {
        let bytes = "H4sIAAAAAAACAzVQMW7DMAz8SsvZBaTKjmNtaeduRYcWGSiLSlXLkmHJWQz/vVKcAFyOuOPdcQVnYy\
            INcoWZHGGkCPJnBb+MimaQvMr7q402eJAwQwXaXiimDHQGOE3Okj4VzLuWvTCe55MxeZvvTAlL6sNI\
            mXDaybCdq4fZbhCcI/2G/QDSL85tFUR05eTRdMpohbWuG8IDa2vWC8VRmNZwdVQdo07UjeLmwI1hTK\
            gGlRZoGi1MVmX7EeNQKsHv4hPNr5DNg/qjPu1FcbJfNN/7XXkpiAnLP3IawKe77BlyqsH6/Cl4D97Y\
            ywdO5TwlfAg83moibNt5+wcIwG/2WgEAAA==";
        let proof = "9fxcN+YAO/am5vr/eUAMwJugBOF+mw1fEuOk/YgbdaY=";
        let [bytes, proof] = [bytes, proof].map(|text| BASE64_STANDARD.decode(text).unwrap());
        let stored = Stored { bytes, proof };
        let signer = signer(1, "app", None);
        let contents = signer.open(Subject::Release(1), &stored).unwrap();
        let mut secrets = Redactor::default();
        assert_eq!(contents.manifests(&mut secrets).unwrap()[0].value().to_string(), MANIFEST);
        assert_eq!(secrets.redact("a hunter2!"), "a ***!");
        assert_eq!(contents.listed.releases[0].revision, "r");
        let digest = signer.digest(ContentHash::of([MANIFEST]));
        assert_eq!(contents.digest(), digest);
        let plan = plan_digest(&digest, &deletions_digest(&[].into()), &Status::default());
        assert_eq!([digest, plan], ["8bdf36629a47338bee91678311cf5d60", "87bff6dd30588211"]);
    }

    #[test]
    fn a_release_opens_only_under_its_own_key_instance_number_and_cluster() {
        let own = signer(1, "app", None);
        let content = ContentHash::of([MANIFEST]);
        for other in
            [signer(2, "app", None), signer(1, "other", None), signer(1, "app", Some("uid"))]
        {
            assert!(matches!(
                other.open(Subject::Release(1), &sealed()),
                Err(Unreadable::Unproved)
            ));
            assert_ne!(other.digest(content), own.digest(content));
        }
        for subject in [Subject::Release(2), Subject::Plan] {
            assert!(matches!(own.open(subject, &sealed()), Err(Unreadable::Unproved)));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_edit_verifies_or_makes_a_reader_panic(at in any::<prop::sample::Index>(), bits in 1..=255_u8) {
            let mut stored = sealed();
            *at.get_mut(&mut stored.bytes) ^= bits;
            let signer = signer(1, "app", None);
            prop_assert!(signer.open(Subject::Release(1), &stored).is_err());
            if let Ok(contents) = Contents::unpack(&stored.bytes) {
                prop_assert_eq!(contents.digest(), signer.digest(ContentHash::of([MANIFEST])));
            }
        }
    }
}
