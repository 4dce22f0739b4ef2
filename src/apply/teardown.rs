//! Deletes the objects of an instance that is being deleted, in the reverse of their order.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::{
    News, Rollout, Supervisor,
    prune::{Fate, Fates},
};
use crate::{
    api::{DeletionPolicy, Instance, Reason},
    failure::{Abort, Failure},
    runtime::{Trigger, any_of},
    text::{Pretty, list},
};

/// Instances that are deleted together are marked one after the other, within this time.
const TOGETHER: Duration = Duration::from_secs(3);
/// How long a sibling gets to claim objects that the same commit moves to it.
const HANDOVER: Duration = Duration::from_secs(30);

impl<H: Supervisor> Rollout<'_, H> {
    /// When it returns without an error, the instance may go.
    pub async fn tear_down(&mut self) -> Result<(), Abort> {
        let (start, timeout) = (Instant::now(), self.cluster.timeout());
        self.memory.doubt();
        self.await_dependants(start + timeout).await?;
        self.await_siblings(Instant::now() + HANDOVER.min(timeout).min(self.settings.prune_wait))
            .await?;
        let (together, deadline) = (Instant::now() + TOGETHER, Instant::now() + timeout);
        loop {
            self.host.work().await?;
            let (stale, is_late) =
                (self.inventory.entries.keys().cloned().collect(), Instant::now() >= deadline);
            let neighbours = self.give_up(&stale).await?;
            let fates = self.sweep(stale, &neighbours, !is_late).await;
            let failures = fates.values().filter_map(|fate| {
                if let Fate::Failed(failure) = fate { Some(failure.clone()) } else { None }
            });
            if let Some(failure) = Failure::all(failures.collect()) {
                return Err(failure.into());
            }
            let mut wakers = self.reasons_to_stay(&fates, together);
            if wakers.is_empty() || is_late {
                self.report_remains(&fates, is_late && !wakers.is_empty());
                return Ok(());
            }
            wakers.push(crate::runtime::at(deadline));
            self.host
                .wait(
                    self.inventory,
                    &format!("Deleting {}", remains(fates.iter())),
                    any_of(wakers).boxed(),
                )
                .await?;
        }
    }

    /// An operator must outlive the custom resources of the instances that depend on it.
    async fn await_dependants(&mut self, deadline: Instant) -> Result<(), Abort> {
        let mut dependants = self.directory.all();
        dependants.retain(|other| {
            other.name != self.instance.name
                && other.dependencies().any(|name| name == self.instance.name)
        });
        let together = deadline.min(Instant::now() + TOGETHER);
        for other in dependants {
            let message = format!("Waiting for its dependant {} to be deleted first", other.name);
            let marked =
                self.directory.until(&other.name, |other| other.is_none_or(Instance::is_deleting));
            self.host
                .wait(
                    self.inventory,
                    &message,
                    any_of([marked, sleep_until(together).boxed()]).boxed(),
                )
                .await?;
            let gone = self.directory.until(&other.name, |other| {
                other.is_none_or(|other| !other.is_deleting() || !other.has_finalizer())
            });
            self.host
                .wait(
                    self.inventory,
                    &message,
                    any_of([gone, crate::runtime::at(deadline)]).boxed(),
                )
                .await?;
        }
        Ok(())
    }

    async fn await_siblings(&mut self, deadline: Instant) -> Result<(), Abort> {
        let revision = self.revision.unwrap_or_default().to_owned();
        for other in
            self.neighbours().iter().filter(|other| self.is_behind(other)).collect::<Vec<_>>()
        {
            let revision = Some(revision.clone());
            let is_done = move |other: &Instance| {
                let has_failed = other.status.ready() == Some(false);
                other.status.last_built_revision == revision || has_failed || other.is_deleting()
            };
            let until = any_of([
                self.directory.until(&other.name, move |other| other.is_none_or(&is_done)),
                crate::runtime::at(deadline),
            ]);
            self.host
                .wait(
                    self.inventory,
                    &format!("Waiting for {} to build this revision", other.name),
                    until.boxed(),
                )
                .await?;
        }
        Ok(())
    }

    fn reasons_to_stay(&self, fates: &Fates, together: Instant) -> Vec<Trigger> {
        let dependencies: Vec<Arc<Instance>> =
            self.instance.dependencies().filter_map(|name| self.directory.get(&name)).collect();
        let may_follow = !dependencies.is_empty() && Instant::now() < together;
        let outlasts = self.instance.spec.on_deletion() == DeletionPolicy::WaitForTermination
            || dependencies.iter().any(|dependency| dependency.is_deleting())
            || fates.values().any(|fate| matches!(fate, Fate::Deferred));
        let holds = |(id, fate): &(_, &Fate)| match fate {
            Fate::Terminating { .. } => outlasts || may_follow,
            Fate::Awaiting { other, listed } => other.is_deleting() || listed == *id,
            _ => false,
        };
        let mut wakers: Vec<_> =
            fates.iter().filter(holds).filter_map(|(_, fate)| self.waker(fate)).collect();
        if !wakers.is_empty() && may_follow {
            wakers.push(sleep_until(together).boxed());
        }
        wakers
    }

    fn report_remains(&mut self, fates: &Fates, timed_out: bool) {
        let left: Vec<_> = fates
            .iter()
            .filter(|(_, fate)| timed_out || !matches!(fate, Fate::Terminating { .. }))
            .collect();
        if !left.is_empty() {
            let when = if timed_out {
                format!(" after the timeout of {}", Pretty(self.cluster.timeout()))
            } else {
                String::new()
            };
            self.host.tell(News::Warning(
                Reason::PruneFailed,
                format!("Left behind{when}: {}", remains(left.into_iter())),
            ));
        }
    }
}

fn remains<'a>(fates: impl Iterator<Item = (&'a crate::object::ObjectId, &'a Fate)>) -> String {
    list(fates.map(|(id, fate)| format!("{id} ({})", fate.obstacle().unwrap_or_default())))
}
