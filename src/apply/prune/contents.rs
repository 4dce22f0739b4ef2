//! Looks into a Namespace or CRD that is about to be deleted. No inventory tells what is marked on
//! a live object, or what somebody else has put there.

use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    apply::decide::prune::{Contents, keeps_its_container},
    cluster::{Error, ObjectApi, ServedKind},
    object::{ObjectId, defined_by},
    runtime::concurrently,
};

pub struct Searcher {
    concurrency: usize,
    /// These are read once for all Namespaces of a prune. The lock also makes those take turns,
    /// which keeps the requests within the concurrency.
    kinds: Mutex<Option<Vec<ServedKind>>>,
}

impl Searcher {
    pub fn new(concurrency: usize) -> Self {
        Self { concurrency, kinds: Mutex::default() }
    }

    /// Any other object than a Namespace or CRD holds nothing.
    pub async fn contents(
        &self,
        api: &ObjectApi,
        id: &ObjectId,
        live: &Value,
    ) -> Result<Contents, Error> {
        let mut searches = Vec::new();
        if id.kind.is_namespace() {
            searches = self.search_namespace(api, &id.name).await?;
        } else if let Some(defined) = defined_by(&id.kind, live)
            && let Some(kind) = api.find(&defined, "").await?
        {
            searches.push(api.search(&kind, None, keeps_its_container).await);
        }
        if let Some(found) = searches.iter().flatten().flatten().next() {
            return Ok(Contents::Protected(found.clone()));
        }
        match searches.into_iter().find_map(Result::err) {
            None => Ok(Contents::Unprotected),
            Some(error) if error.is_forbidden() => Ok(Contents::Hidden(error.to_string())),
            Some(error) => Err(error),
        }
    }

    async fn search_namespace(
        &self,
        api: &ObjectApi,
        namespace: &str,
    ) -> Result<Vec<Result<Option<ObjectId>, Error>>, Error> {
        let mut known = self.kinds.lock().await;
        let kinds = match known.take() {
            Some(kinds) => kinds,
            None => api.namespaced_kinds(self.concurrency).await?,
        };
        // Events expire by themselves, and there may be very many.
        let is_event = |kind: &ServedKind| {
            kind.resource.kind == "Event" && matches!(&*kind.resource.group, "" | "events.k8s.io")
        };
        let lasting = kinds.iter().filter(|kind| !is_event(kind));
        let searches = lasting.map(|kind| api.search(kind, Some(namespace), keeps_its_container));
        let searches = concurrently(self.concurrency, searches).await;
        // If a kind is no longer served, the next attempt asks for the kinds again.
        if !searches.iter().any(|search| search.as_ref().is_err_and(Error::is_not_found)) {
            *known = Some(kinds);
        }
        Ok(searches)
    }
}
