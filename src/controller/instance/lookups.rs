//! Answers an instance's lookups, as its own account, and leaves a watch on each.

use serde_json::Value;

use super::{clusters, supervisor::InstanceSupervisor};
use crate::{
    cluster::Cluster,
    failure::{Abort, Failure},
    lookup::{LookupWatch, Query},
};

/// Both lists have an item for each entry of `spec.lookups`.
#[derive(Default)]
pub struct Found {
    pub values: Vec<Option<Value>>,
    pub digests: Vec<String>,
}

/// `target` is the cluster that the instance applies to.
pub async fn read(
    supervisor: &mut InstanceSupervisor<'_>,
    target: &Cluster,
) -> Result<Found, Abort> {
    let instance = supervisor.instance;
    let mut found = Found::default();
    for query in Query::all(&instance.spec, &instance.name.namespace).map_err(Failure::from)? {
        let cluster =
            if query.is_remote { target.clone() } else { clusters::local_cluster(supervisor)? };
        // Objects that keep changing must not keep the read from ending.
        let read = supervisor.await_work(Box::pin(query.read(&cluster.with_timeout()))).await?;
        let (answer, selection) = read.map_err(Failure::from)?;
        let digest = answer.digest();
        supervisor.cx.references.saw_answer(&query, &digest);
        let value = query.value(answer, &mut supervisor.events.secrets);
        let watch = LookupWatch::new(query, cluster, digest.clone(), selection);
        supervisor.triggers.inputs.lookups.push(watch);
        found.values.push(value.map_err(Failure::from)?);
        found.digests.push(digest);
    }
    Ok(found)
}
