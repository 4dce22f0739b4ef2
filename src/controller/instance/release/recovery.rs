//! Gives an instance that has lost its status its releases and its inventory back.

use std::collections::BTreeMap;

use super::{
    Destination, ReleaseCache,
    storage::{compile, read, store},
};
use crate::{
    apply::Owner, controller::instance::supervisor::InstanceSupervisor, failure::Abort,
    release::history,
};

/// Returns the numbers of the stored releases, newest first, if the status knows of nothing at all.
/// That is so for a new instance, and for one that was restored from a backup without its status.
pub async fn unlisted(
    supervisor: &mut InstanceSupervisor<'_>,
    cache: &mut ReleaseCache,
) -> Result<Vec<u32>, Abort> {
    let status = supervisor.status.current();
    let has_inventory = status.inventory.as_ref().is_some_and(|it| !it.entries.is_empty());
    if cache.has_searched || has_inventory || !status.releases.is_empty() {
        return Ok(Vec::new());
    }
    let numbers = match supervisor.await_answer(store(supervisor).numbers()).await? {
        Err(error) if error.is_forbidden() => Vec::new(),
        numbers => numbers?,
    };
    cache.has_searched = numbers.is_empty();
    Ok(numbers)
}

/// Takes the list of releases from the newest of these that verifies, and the inventory from that
/// one or from the pinned one.
pub async fn recover(
    supervisor: &mut InstanceSupervisor<'_>,
    destination: &Destination,
    numbers: &[u32],
    cache: &mut ReleaseCache,
) -> Result<(), Abort> {
    if numbers.is_empty() {
        return Ok(());
    }
    let instance = supervisor.instance;
    let mut verified = BTreeMap::new();
    for number in numbers {
        if verified.is_empty() || instance.pinned_release() == Some(*number) {
            verified
                .extend(read(supervisor, destination, *number).await?.ok().map(|it| (*number, it)));
        }
    }
    let releases = verified.last_key_value().map(|(_, newest)| newest.releases.clone());
    if let (Some(mut releases), Some((number, contents))) = (releases, verified.pop_first())
        && let Ok(loaded) = compile(supervisor, contents).await?
    {
        supervisor.events.secrets.extend(&loaded.secrets);
        let applier = destination.applier(supervisor, Owner::of(instance, None));
        let inventory = supervisor.await_work(applier.recover(&loaded.compiled.desired)).await??;
        releases.retain(|release| numbers.contains(&release.number));
        supervisor.status.set_inventory(inventory);
        supervisor.status.edit(|status| {
            status.releases = releases;
            history::make_current(status, number);
        });
        tracing::info!(release = number, "took the inventory from a stored release");
    } else {
        cache.has_searched = true;
    }
    Ok(())
}
