//! Reads what an instance refers to: its source, its ConfigMaps and Secrets, and its cluster.

use super::session::Session;
use crate::{
    api::{DataKind, Reason},
    cluster::{Cluster, Error},
    failure::{Abort, Failure, Retry},
    object::NamespacedName,
    render::{Data, References},
    source::Artifact,
};

impl Session<'_> {
    /// With `is_fresh` the server is asked even if the watch seems current.
    pub async fn artifact(&mut self, is_fresh: bool) -> Result<Artifact, Failure> {
        let (id, timeout) = (self.instance.source(), self.timing.timeout);
        let read = tokio::time::timeout(
            timeout,
            self.cx.sources.read(
                &id,
                if is_fresh {
                    crate::source::ReadFrom::Server
                } else {
                    crate::source::ReadFrom::Cache
                },
            ),
        )
        .await;
        let source = read.map_err(|_| Failure {
            reason: Reason::ArtifactFailed,
            ..Error::Timeout(timeout).into()
        })??;
        Ok(self.triggers.source.insert(source).artifact(&id)?)
    }

    pub fn check_access(&self) -> Result<(), Failure> {
        let (instance, own) = (&self.instance, &self.instance.name.namespace);
        let mut ids = instance
            .spec
            .depends_on
            .iter()
            .map(|dependency| dependency.id(own))
            .chain([instance.source()]);
        match ids.find(|id| self.cx.flags.no_cross_namespace_refs && id.namespace != *own) {
            Some(id) => Err(Failure::new(
                Reason::AccessDenied,
                Retry::Stalled,
                format!("{id} is in another namespace, which --no-cross-namespace-refs forbids"),
            )),
            None => Ok(()),
        }
    }

    /// Those that do not exist are left out.
    pub async fn references(&mut self) -> Result<References, Failure> {
        let (instance, mut found) = (self.instance.clone(), References::new());
        for (kind, name) in instance.spec.references() {
            found.extend(self.data(kind, name).await?.map(|data| ((kind, name.to_owned()), data)));
        }
        Ok(found)
    }

    async fn data(&mut self, kind: DataKind, name: &str) -> Result<Option<Data>, Failure> {
        let id = kind.id(&self.instance.name.namespace, name);
        let (object, probe) = self
            .cx
            .clusters
            .own(self.timing.timeout)
            .with_timeout()
            .observe(&id, "v1")
            .await
            .map_err(|error| error.about(&id, "read"))?;
        self.triggers.references.extend(probe);
        Ok(object.as_ref().map(|object| crate::render::data_of(kind, object)))
    }

    pub fn account(&self) -> Option<NamespacedName> {
        let names =
            [&self.instance.spec.service_account_name, &self.cx.flags.default_service_account];
        names
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty())
            .map(|name| NamespacedName::new(&self.instance.name.namespace, name))
    }

    /// Our own cluster, as the tenant.
    pub fn local(&self) -> Result<Cluster, Failure> {
        self.cx
            .clusters
            .local(self.account().as_ref(), self.timing.timeout)
            .map_err(|problem| refused(format!("spec.serviceAccountName: {problem}")))
    }

    /// The cluster to apply to, as the tenant. `None` if its kubeconfig Secret does not exist.
    pub async fn cluster(&mut self) -> Result<Option<Cluster>, Abort> {
        let Some(reference) =
            self.instance.spec.kube_config.clone().map(|config| config.secret_ref)
        else {
            return Ok(Some(self.local()?));
        };
        let Some(data) = self.data(DataKind::Secret, &reference.name).await? else {
            return Ok(None);
        };
        let about = |problem: &str| {
            refused(format!(
                "the kubeconfig in Secret {} cannot be used: {problem}",
                reference.name
            ))
        };
        let account = self.account();
        let cluster = self
            .cx
            .clusters
            .remote(&reference, &data, account.as_ref(), self.timing.timeout, &mut self.secrets)
            .await;
        Ok(Some(cluster.map_err(|problem| about(&problem.to_string()))?))
    }
}

pub fn refused(message: String) -> Failure {
    Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message)
}
