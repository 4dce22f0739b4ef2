//! Reads what an instance refers to: its source, its ConfigMaps and Secrets, and its cluster.

use futures::FutureExt;
use tokio::time::timeout;

use super::supervisor::InstanceSupervisor;
use crate::{
    api::{DataKind, Reason},
    cluster::{Cluster, Error},
    controller::Context,
    failure::{Abort, Failure, Retry},
    instances::{Instance, ReferenceDigest},
    object::NamespacedName,
    release::{Key, history},
    render::{References, data_of},
    report::now,
    source::{Artifact, ReadFrom},
};

/// Enforces `--no-cross-namespace-refs`.
pub fn check_access(cx: &Context, instance: &Instance) -> Result<(), Failure> {
    let own = &instance.name.namespace;
    let dependencies = instance.spec.depends_on.iter().map(|dependency| dependency.id(own));
    let lookups = instance.spec.lookups.iter().map(|lookup| lookup.id(own));
    match dependencies.chain(lookups).chain([instance.source()]).find(|id| id.namespace != *own) {
        Some(id) if cx.flags.no_cross_namespace_refs => {
            let message =
                format!("{id} is in another namespace, which --no-cross-namespace-refs forbids");
            Err(Failure::new(Reason::AccessDenied, Retry::Stalled, message))
        }
        _ => Ok(()),
    }
}

pub async fn artifact(
    supervisor: &mut InstanceSupervisor<'_>,
    from: ReadFrom,
) -> Result<Artifact, Failure> {
    let source = supervisor.instance.source();
    let limit = supervisor.timing.timeout;
    match timeout(limit, supervisor.resolver().artifact(&source, from)).await {
        Ok(artifact) => Ok(artifact?),
        Err(_) => Err(Failure { reason: Reason::ArtifactFailed, ..Error::Timeout(limit).into() }),
    }
}

/// Reads the source anew, and leaves no trigger on it, so that a newer revision interrupts no deletion.
pub async fn newest_revision(supervisor: &mut InstanceSupervisor<'_>) -> Option<String> {
    let watched = supervisor.triggers.inputs.clone();
    let artifact = artifact(supervisor, ReadFrom::Server).await;
    supervisor.triggers.inputs = watched;
    Some(artifact.ok()?.revision)
}

/// Returns those of the build's ConfigMaps and Secrets that exist, and their digest for the status.
pub async fn references(
    supervisor: &mut InstanceSupervisor<'_>,
) -> Result<(References, Option<String>), Failure> {
    let instance = supervisor.instance;
    let mut references = References::new();
    let mut digests = Vec::new();
    for (kind, name) in instance.spec.references() {
        let id = kind.id(&instance.name.namespace, name);
        let object = supervisor.resolver().object(&id).await?;
        let digest = ReferenceDigest::of(object.as_ref());
        supervisor.cx.references.saw(&id, digest);
        digests.push(digest);
        if let Some(object) = object {
            references.insert((kind, name.to_owned()), data_of(kind, &object));
        }
    }
    Ok((references, ReferenceDigest::combine(digests)))
}

/// Returns the cluster's version if the build needs it, which only that of a Timoni module does.
pub async fn server_version(
    supervisor: &mut InstanceSupervisor<'_>,
    cluster: &Cluster,
) -> Result<Option<String>, Abort> {
    if supervisor.instance.spec.timoni.is_none() {
        return Ok(None);
    }
    supervisor.await_cluster(cluster.with_timeout().server_version()).await.map(Some)
}

/// Returns the controller's key for releases.
pub async fn key<'a>(supervisor: &mut InstanceSupervisor<'a>) -> Result<&'a Key, Abort> {
    let key = supervisor.await_answer(supervisor.cx.key.get()).await?;
    key.map_err(|error| {
        let message = format!("cannot read the key for releases: {error}");
        Failure { message, ..error.into() }.into()
    })
}

/// Returns the ServiceAccount that the instance acts as, if any.
pub fn account(cx: &Context, instance: &Instance) -> Option<NamespacedName> {
    instance.account(cx.flags.default_service_account.as_ref())
}

/// Returns our own cluster, as the instance's account.
pub fn local_cluster(supervisor: &InstanceSupervisor<'_>) -> Result<Cluster, Failure> {
    let cx = supervisor.cx;
    let account = account(cx, supervisor.instance);
    let cluster = cx.clusters.local(account.as_ref(), supervisor.timing.timeout);
    cluster.map_err(|error| unusable(format!("spec.serviceAccountName: {error}")))
}

/// Returns the cluster to apply to, as the instance's account.
pub async fn target_cluster(supervisor: &mut InstanceSupervisor<'_>) -> Result<Cluster, Abort> {
    let cluster = target_cluster_if_any(supervisor).await?;
    let cluster =
        cluster.ok_or_else(|| unusable("the Secret of spec.kubeConfig was not found".into()))?;
    if supervisor.instance.spec.kube_config.is_some() {
        check_available(supervisor, &cluster).await?;
    }
    Ok(cluster)
}

/// Fails at once for a cluster that is down, and leaves a trigger for when that changes.
async fn check_available(
    supervisor: &mut InstanceSupervisor<'_>,
    cluster: &Cluster,
) -> Result<(), Abort> {
    let checked = supervisor.await_cluster(cluster.check_available().map(Ok)).await?;
    let Err(error) = checked else {
        supervisor.triggers.also(cluster.until_unavailable());
        return Ok(());
    };
    supervisor.triggers.also(cluster.until_available());
    // Nobody can tell how its objects fare meanwhile, so that time must not count towards a soak.
    supervisor.status.edit(|status| history::note_unhealthy(status, now()));
    Err(Failure::new(Reason::ReconciliationFailed, Retry::Backoff, error.to_string()).into())
}

/// Returns nothing if the Secret with the kubeconfig does not exist.
pub async fn target_cluster_if_any(
    supervisor: &mut InstanceSupervisor<'_>,
) -> Result<Option<Cluster>, Failure> {
    let instance = supervisor.instance;
    let Some(config) = &instance.spec.kube_config else {
        return local_cluster(supervisor).map(Some);
    };
    let reference = &config.secret_ref;
    let id = DataKind::Secret.id(&instance.name.namespace, &reference.name);
    let Some(secret) = supervisor.resolver().object(&id).await? else { return Ok(None) };
    let data = data_of(DataKind::Secret, &secret);
    let account = account(supervisor.cx, instance);
    let limit = supervisor.timing.timeout;
    let secrets = &mut supervisor.events.secrets;
    match supervisor.cx.clusters.remote(reference, &data, account.as_ref(), limit, secrets).await {
        Ok(cluster) => Ok(Some(cluster)),
        Err(error) => {
            Err(unusable(format!("the kubeconfig in Secret {} cannot be used: {error}", id.name)))
        }
    }
}

fn unusable(message: String) -> Failure {
    Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message)
}
