//! Reads an instance's stored releases and plan, with the user's own right to its Secrets.
//!
//! The user lacks the controller's key. So what is read is held against the digests in the status,
//! and an edited Secret cannot show another plan than the one that would be approved.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Result, kube::Kube};
use crate::{
    apply::normalize,
    instances::Instance,
    object::{Manifest, ObjectId},
    redact::Redactor,
    release::{Contents, ReleaseStore, Subject, Unreadable, plan_digest},
};

pub type Objects = BTreeMap<ObjectId, Value>;

pub struct StoredReleases<'a> {
    instance: &'a Instance,
    store: ReleaseStore,
    /// These are the secret values of all that has been read.
    pub secrets: Redactor,
}

impl<'a> StoredReleases<'a> {
    pub fn new(kube: &Kube, instance: &'a Instance) -> Self {
        let store = ReleaseStore::new(kube.clusters.client(), &instance.name, kube.timeout);
        Self { instance, store, secrets: Redactor::default() }
    }

    /// Returns nothing if it is not stored.
    pub async fn read(&mut self, subject: Subject) -> Result<Option<Objects>> {
        let normalized = |manifest: Manifest| {
            let id = manifest.id().clone();
            let mut object = manifest.into_value();
            normalize(&id.kind, &mut object);
            (id, object)
        };
        Ok(self.manifests(subject).await?.map(|all| all.into_iter().map(normalized).collect()))
    }

    /// Returns the objects as they were built, which is how policy sees them.
    pub async fn manifests(&mut self, subject: Subject) -> Result<Option<Vec<Manifest>>> {
        let what = match subject {
            Subject::Release(number) => format!("release {number}"),
            other => format!("the {other}"),
        };
        let stored = match self.store.read(subject).await {
            Err(error) if error.is_forbidden() => {
                return Err(format!("showing {what} needs `get` on Secrets: {error}").into());
            }
            stored => stored?,
        };
        let Some(stored) = stored else { return Ok(None) };
        let manifests = Contents::unpack(&stored.bytes).and_then(|contents| {
            self.check(subject, &contents.digest())?;
            contents.manifests(&mut self.secrets)
        });
        let manifests = manifests.map_err(|why| {
            format!(
                "{what} cannot be shown, because {why}. If it has just changed, try again; \
                 `flux-cue reconcile` stores the current release or the plan anew"
            )
        })?;
        Ok(Some(manifests))
    }

    /// Returns the manifest that was last written to each object, as far as its release is stored.
    pub async fn last_written(&mut self) -> Result<Objects> {
        let status = &self.instance.status;
        let inventory = status.inventory.clone().unwrap_or_default();
        let mut written = Objects::new();
        for key in inventory.other_releases().into_iter().map(Some).chain([None]) {
            let listed = key.or(status.release).filter(|it| status.find_release(*it).is_some());
            let Some(number) = listed else { continue };
            let mut objects = self.read(Subject::Release(number)).await?.unwrap_or_default();
            objects.retain(|id, _| {
                inventory.entries.get(id).is_some_and(|it| !it.is_pending() && it.release == key)
            });
            written.extend(objects);
        }
        Ok(written)
    }

    fn check(&self, subject: Subject, content: &str) -> std::result::Result<(), Unreadable> {
        let status = &self.instance.status;
        let matches = match subject {
            Subject::Release(number) => {
                status.find_release(number).is_some_and(|release| release.digest == content)
            }
            Subject::Plan => status.plan.as_ref().is_some_and(|plan| {
                plan.digest == plan_digest(content, &plan.deletions_digest, status)
            }),
            Subject::Rollback => false,
        };
        if matches { Ok(()) } else { Err(Unreadable::OtherContent) }
    }
}

/// Returns the error for a release that the status does not list.
pub fn not_kept(instance: &Instance, number: u32) -> super::Error {
    let name = &instance.name;
    let history = format!("flux-cue history {} -n {}", name.name, name.namespace);
    format!("CueInstance {name} keeps no release {number}; `{history}` lists them").into()
}
