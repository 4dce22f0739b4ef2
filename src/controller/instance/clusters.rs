//! Connects to the clusters of an instance: our own, and the one that it applies to.

use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;

use super::supervisor::InstanceSupervisor;
use crate::{
    api::{DataKind, Reason},
    cluster::{Cluster, TokenRules, TokenSettings},
    controller::Context,
    failure::{Abort, Failure, Retry},
    instances::Instance,
    object::{NamespacedName, ObjectId},
    render::data_of,
};

/// A connection is shared, so its tokens do not go by the timeout of any one instance.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

/// An object that `spec.kubeConfig` needs does not exist.
#[derive(Debug, thiserror::Error)]
#[error("the {} of spec.kubeConfig", .0.kind.kind)]
pub struct Missing(ObjectId);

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
    let cluster = cluster.map_err(|it| unusable(format!("{it} was not found: {}", it.0)))?;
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
        supervisor.triggers.cancel_on(cluster.until_unavailable());
        return Ok(());
    };
    supervisor.triggers.also(cluster.until_available());
    Err(Failure::new(Reason::ReconciliationFailed, Retry::Backoff, error.to_string()).into())
}

pub async fn target_cluster_if_any(
    supervisor: &mut InstanceSupervisor<'_>,
) -> Result<Result<Cluster, Missing>, Failure> {
    let InstanceSupervisor { cx, instance, .. } = *supervisor;
    let Some(config) = &instance.spec.kube_config else {
        return local_cluster(supervisor).map(Ok);
    };
    let id = config.id(&instance.name.namespace);
    let Some(object) = supervisor.resolver().object(&id).await? else {
        return Ok(Err(Missing(id)));
    };
    let Some(reference) = &config.secret_ref else {
        return Box::pin(with_token(supervisor, &id, &object)).await;
    };
    let data = data_of(DataKind::Secret, &object);
    let (account, limit) = (account(cx, instance), supervisor.timing.timeout);
    let secrets = &mut supervisor.events.secrets;
    let cluster = cx.clusters.remote(reference, &data, account.as_ref(), limit, secrets).await;
    cluster.map(Ok).map_err(|error| {
        unusable(format!("the kubeconfig in Secret {} cannot be used: {error}", id.name))
    })
}

async fn with_token(
    supervisor: &mut InstanceSupervisor<'_>,
    id: &ObjectId,
    config_map: &Value,
) -> Result<Result<Cluster, Missing>, Failure> {
    let InstanceSupervisor { cx, instance, .. } = *supervisor;
    let message =
        |error| format!("ConfigMap {} of spec.kubeConfig cannot be used: {error}", id.name);
    let rules = TokenRules {
        default_account: cx.flags.default_service_account.as_ref(),
        audiences: &cx.flags.kubeconfig_audience,
    };
    let settings =
        TokenSettings::read(&data_of(DataKind::ConfigMap, config_map), &id.namespace, rules);
    let settings = settings.map_err(|error| unusable(message(error.to_string())))?;
    let holder = ObjectId::service_account(&settings.account);
    let Some(live) = supervisor.resolver().object(&holder).await? else {
        return Ok(Err(Missing(holder)));
    };
    let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
    let (account, limit) = (account(cx, instance), supervisor.timing.timeout);
    let home = cx.clusters.own(TOKEN_TIMEOUT);
    let cluster = cx.clusters.remote_with_token(home, settings, uid, account.as_ref(), limit).await;
    let failure = |message| Failure { retry: Retry::Backoff, ..unusable(message) };
    cluster.map(Ok).map_err(|error| failure(message(error.to_string())))
}

fn unusable(message: String) -> Failure {
    Failure::new(Reason::ReconciliationFailed, Retry::RetryInterval, message)
}
