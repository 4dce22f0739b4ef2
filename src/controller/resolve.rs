//! Reads the source, ConfigMaps and Secrets that a CueInstance or CuePolicy refers to. Whatever is
//! read is also watched, even if it is missing.

use std::time::Duration;

use serde_json::Value;

use super::Context;
use crate::{
    cluster::ObjectWatch,
    failure::Failure,
    lookup::LookupWatch,
    object::{ObjectId, is_release},
    runtime::{Trigger, any_of},
    source::{self, Artifact, ReadFrom, SourceWatch},
};

/// The watches of everything that one reconcile has read.
#[derive(Clone, Default)]
pub struct InputWatches {
    source: Option<SourceWatch>,
    references: Vec<ObjectWatch>,
    pub lookups: Vec<LookupWatch>,
}

impl InputWatches {
    /// Ends when one of the inputs differs from what was read.
    pub fn changed(&self) -> Trigger {
        any_of(self.objects_changed().chain(self.source_changed()))
    }

    /// Returns a trigger for each input but the source.
    pub fn objects_changed(&self) -> impl Iterator<Item = Trigger> {
        let references = self.references.iter().map(ObjectWatch::changed);
        references.chain(self.lookups.iter().map(LookupWatch::changed))
    }

    pub fn source(&self) -> Option<&SourceWatch> {
        self.source.as_ref()
    }

    pub fn source_changed(&self) -> Option<Trigger> {
        self.source.as_ref().map(SourceWatch::changed)
    }

    /// If the source has changed, takes it as read, and returns its artifact.
    pub fn skip_to_latest_artifact(&mut self) -> Option<Artifact> {
        self.source.as_mut()?.skip_to_latest()
    }

    /// Whether a change to any input would be noticed.
    pub fn are_working(&self) -> bool {
        self.source_is_watched()
            && self.references.iter().all(ObjectWatch::is_working)
            && self.lookups.iter().all(LookupWatch::is_working)
    }

    pub fn source_is_watched(&self) -> bool {
        self.source.as_ref().is_some_and(SourceWatch::is_working)
    }

    pub fn source_has_changed(&self) -> bool {
        self.source.as_ref().is_some_and(SourceWatch::has_changed)
    }
}

/// Reads with the controller's own rights.
pub struct Resolver<'a> {
    pub cx: &'a Context,
    pub timeout: Duration,
    pub watches: &'a mut InputWatches,
}

impl Resolver<'_> {
    pub async fn artifact(
        &mut self,
        id: &ObjectId,
        from: ReadFrom,
    ) -> Result<Artifact, source::Error> {
        let source = self.cx.sources.read(id, from).await?;
        self.watches.source.insert(source).artifact(id)
    }

    /// Reads a ConfigMap, Secret or ServiceAccount, if it exists.
    pub async fn object(&mut self, id: &ObjectId) -> Result<Option<Value>, Failure> {
        let api = self.cx.clusters.own(self.timeout).with_timeout();
        let (object, watch) =
            api.observe(id, "v1").await.map_err(|error| error.about(id, "read"))?;
        self.watches.references.extend(watch);
        Ok(object.filter(|object| !is_release(object)))
    }
}
