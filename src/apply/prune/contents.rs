//! Looks into a Namespace or CRD that is about to be deleted. No inventory tells what is marked on
//! a live object, or what somebody else has put there.

use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    apply::decide::prune::{Contents, keeps_its_container},
    cluster::{Cluster, Error, ObjectApi, ServedKind},
    object::{ObjectId, defined_by},
    runtime::concurrently,
};

pub struct Searcher {
    /// This has the connection's own rights, if those are not the account's.
    unimpersonated: Option<ObjectApi>,
    concurrency: usize,
    /// These are read once for all Namespaces of a prune. The lock also makes those take turns,
    /// which keeps the requests within the concurrency.
    kinds: Mutex<Option<Vec<ServedKind>>>,
}

impl Searcher {
    pub fn new(cluster: &Cluster, concurrency: usize) -> Self {
        let own = cluster.account().map(|_| cluster.without_impersonation().with_timeout());
        Self { unimpersonated: own, concurrency, kinds: Mutex::default() }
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
            searches.push(self.search(api, &kind, None).await);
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

    /// Not even the role `admin` may list every kind, so the connection's own rights fill the gaps.
    /// They can only keep an object, and the name of what they find goes to no event or status.
    async fn search(
        &self,
        api: &ObjectApi,
        kind: &ServedKind,
        namespace: Option<&str>,
    ) -> Result<Option<ObjectId>, Error> {
        match (api.search(kind, namespace, keeps_its_container).await, &self.unimpersonated) {
            (Err(refusal), Some(own)) if refusal.is_forbidden() => {
                let found = own.search(kind, namespace, keeps_its_container).await;
                found.map_err(|error| if error.is_forbidden() { refusal } else { error })
            }
            (found, _) => found,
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
        let searches = lasting.map(|kind| self.search(api, kind, Some(namespace)));
        let searches = concurrently(self.concurrency, searches).await;
        // If a kind is no longer served, the next attempt asks for the kinds again.
        if !searches.iter().any(|search| search.as_ref().is_err_and(Error::is_not_found)) {
            *known = Some(kinds);
        }
        Ok(searches)
    }
}
