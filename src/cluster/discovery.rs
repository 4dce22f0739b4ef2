//! Finds how a kind is served. Only the groups in use are asked, so that one broken API stops
//! nobody else, and a miss is never cached.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use super::{
    Cluster, Error,
    client::{escape, group_root},
};
use crate::{object::GroupKind, runtime::lock, text::list};

#[derive(Debug)]
pub struct Resource {
    pub api: ApiResource,
    pub is_namespaced: bool,
}

/// The resources of each group and version that has been read.
#[derive(Default)]
pub struct Discovery(Mutex<HashMap<GroupVersion, Vec<Arc<Resource>>>>);

type GroupVersion = (String, String);

impl Discovery {
    pub fn forget(&self, group: &str) {
        lock(&self.0).retain(|(known, _), _| known != group);
    }

    fn get(&self, kind: &GroupKind, version: &str) -> Option<Arc<Resource>> {
        let known = lock(&self.0);
        known
            .get(&(kind.group.clone(), version.to_owned()))?
            .iter()
            .find(|resource| resource.api.kind == kind.kind)
            .cloned()
    }
}

impl Cluster {
    /// The kind at exactly this version. The error lists the versions that are served instead.
    pub async fn resolve(&self, kind: &GroupKind, version: &str) -> Result<Arc<Resource>, Error> {
        if let Some(resource) = self.served(kind, version).await? {
            return Ok(resource);
        }
        let mut others = Vec::new();
        for other in self.versions(&kind.group).await? {
            others.extend(
                self.served(kind, &other).await?.map(|resource| resource.api.api_version.clone()),
            );
        }
        let wanted = GroupVersionKind::gvk(&kind.group, version, &kind.kind).api_version();
        let cure = match (&others[..], kind.is_built_in()) {
            ([], true) => "check the spelling of apiVersion and kind".to_owned(),
            ([], false) => {
                "check the spelling, or install its CustomResourceDefinition first".to_owned()
            }
            _ => format!("it serves that kind as {}", list(others)),
        };
        Err(Error::NotServed(format!(
            "the cluster does not serve {} as {wanted}; {cure}",
            kind.kind
        )))
    }

    /// The kind at this version, or else at the best one. `None` if it is not served at all.
    pub async fn find(
        &self,
        kind: &GroupKind,
        version: &str,
    ) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(resource) = self.served(kind, version).await? {
            return Ok(Some(resource));
        }
        for other in self.versions(&kind.group).await? {
            if let Some(resource) = self.served(kind, &other).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    async fn served(
        &self,
        kind: &GroupKind,
        version: &str,
    ) -> Result<Option<Arc<Resource>>, Error> {
        let discovery = &self.connection.discovery;
        if let Some(resource) = discovery.get(kind, version) {
            return Ok(Some(resource));
        }
        if version.is_empty() {
            return Ok(None);
        }
        let root = group_root(&kind.group);
        let listed = self.discover(&format!("{root}/{}", escape(version)), "resources").await?;
        let resources = listed.iter().filter_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
            let gvk = GroupVersionKind::gvk(&kind.group, version, resource["kind"].as_str()?);
            Some(Arc::new(Resource {
                api: ApiResource::from_gvk_with_plural(&gvk, plural),
                is_namespaced: resource["namespaced"] == true,
            }))
        });
        if !listed.is_empty() {
            lock(&discovery.0)
                .insert((kind.group.clone(), version.to_owned()), resources.collect());
        }
        Ok(discovery.get(kind, version))
    }

    /// Best first.
    async fn versions(&self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec!["v1".to_owned()]);
        }
        let listed = self.discover(&group_root(group), "versions").await?;
        Ok(listed
            .iter()
            .filter_map(|version| version["version"].as_str())
            .map(str::to_owned)
            .collect())
    }

    /// Only a 404 means that there is nothing. Any other failure leaves the question open.
    async fn discover(&self, url: &str, field: &str) -> Result<Vec<Value>, Error> {
        match self.without_impersonation().read(url).await {
            Ok(mut answer) => Ok(serde_json::from_value(answer[field].take()).unwrap_or_default()),
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}
