//! Applies a release, notes how that went, and rolls back one that has failed.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Destination, Newest,
    drift::{self, HeldReleases},
    storage,
};
use crate::{
    api::Reason,
    apply::{
        Owner, Validated,
        decide::release::{Restricted, change_current, changed_secrets, continued},
    },
    controller::instance::{
        conclude::Progress, state::InstanceState, supervisor::InstanceSupervisor,
    },
    failure::{Abort, Failure, Retry},
    pipeline::Compiled,
    policy::ValidationResult,
    release::history,
    report::{Applied, Event, Reached, Stage, now, rollback_message},
    source::Revision,
};

/// A release that can be applied: it verifies, and policy lets it pass.
struct Applicable {
    compiled: Arc<Compiled>,
    validation: Arc<ValidationResult>,
}

/// Makes the build the current release. That is stored before the first write to its objects.
pub async fn begin(
    supervisor: &mut InstanceSupervisor<'_>,
    newest: &Newest,
    state: &mut InstanceState,
) -> Result<(), Abort> {
    let status = &mut supervisor.status;
    let digest = newest.digest();
    // An instance from before releases were kept may have applied this very build.
    let from = status.current().release.or((!newest.owner.has_applied_build).then_some(0));
    let was_held = status.stored().status.pending_reason().is_some();
    let number = status.edit(|status| history::add(status, &newest.revision, digest, now()));
    change_release(supervisor, from.unwrap_or(number), number, &newest.compiled, state);
    supervisor.status.edit(|status| (status.rolled_back, status.held_inputs) = (None, None));
    // A build that differs at every interval must not make Ready flap.
    if from.is_some() && (newest.inputs.is_none() || was_held) {
        supervisor.status.progressing(&format!("Applying release {number}"));
    }
    storage::trim(supervisor, &mut state.releases).await?;
    storage::save_release(supervisor, newest, number, &mut state.releases).await
}

fn change_release(
    supervisor: &mut InstanceSupervisor<'_>,
    from: u32,
    to: u32,
    compiled: &Compiled,
    state: &mut InstanceState,
) {
    supervisor.status.edit(|status| {
        history::make_current(status, to);
        if let Some(inventory) = &mut status.inventory {
            change_current(inventory, from, to, &compiled.desired);
        }
    });
    supervisor.status.forget_health();
    state.live.restart_wait();
    state.failures = 0;
}

/// Applies the newest build, which is the current release.
pub async fn newest(
    supervisor: &mut InstanceSupervisor<'_>,
    newest: &Newest,
    state: &mut InstanceState,
    progress: &mut Progress,
) -> Result<(), Abort> {
    let status = supervisor.status.current();
    let rollout = Rollout {
        destination: &newest.destination,
        newest: Some(newest),
        validated: newest.compiled.pass(&newest.validation)?,
        revision: newest.revision.clone(),
        validation: Arc::clone(&newest.validation),
        creating_release: creating_release(status.release, status.newest_release()),
    };
    rollout.run(supervisor, state, progress).await?;
    storage::restore_current(supervisor, newest, &mut state.releases).await
}

/// What is created while an older release is the current one comes after every release so far.
fn creating_release(current: Option<u32>, newest: u32) -> Option<u32> {
    let creating = if current == Some(newest) { newest } else { newest.saturating_add(1) };
    // No release comes before the first, so its objects need no mark.
    (creating > 1).then_some(creating)
}

/// Applies the current release in place of the newest build. If that release is lost, it holds what
/// it still can, and returns false.
pub async fn current(
    supervisor: &mut InstanceSupervisor<'_>,
    destination: &Destination,
    newest: Option<&Newest>,
    state: &mut InstanceState,
    progress: &mut Progress,
) -> Result<bool, Abort> {
    let Some(release) = supervisor.status.current().current_release().cloned() else {
        return Ok(false);
    };
    let number = release.number;
    let Applicable { compiled, validation } =
        match applicable(supervisor, destination, newest, number, state).await? {
            Ok(applicable) => applicable,
            Err(failure) => {
                let held = drift::hold(supervisor, destination, newest, state, progress).await;
                let is_lost = failure.reason == Reason::ReleaseNotStored;
                return if is_lost {
                    held.map(|()| false)
                } else {
                    with_held(Err(failure.into()), held)
                };
            }
        };
    let status = supervisor.status.current();
    let inventory = supervisor.status.inventory();
    let Restricted { desired, prunable, .. } =
        if number == status.newest_release() && supervisor.instance.pin().is_none() {
            continued(&compiled.desired, &inventory, newest.map(|it| &it.compiled.desired))
        } else {
            let owner = Owner::of(supervisor.instance, None);
            destination.applier(supervisor, owner).rollback(&compiled.desired, &inventory)
        };
    let rollout = Rollout {
        destination,
        newest,
        validated: Validated {
            prunable: Some(&prunable),
            ..Validated::new(&desired, validation.dropped())
        },
        revision: history::revision_of(&release),
        validation: Arc::clone(newest.map_or(&validation, |newest| &newest.validation)),
        creating_release: creating_release(status.release, status.newest_release()),
    };
    rollout.run(supervisor, state, progress).await.map(|()| true)
}

async fn applicable(
    supervisor: &mut InstanceSupervisor<'_>,
    destination: &Destination,
    newest: Option<&Newest>,
    number: u32,
    state: &mut InstanceState,
) -> Result<Result<Applicable, Failure>, Abort> {
    let (compiled, validation) = match newest {
        Some(newest) if newest.is_release(supervisor, Some(number)) => {
            (Arc::clone(&newest.compiled), Arc::clone(&newest.validation))
        }
        _ => match storage::load(supervisor, destination, number, &mut state.releases).await? {
            Ok(loaded) => (Arc::clone(&loaded.compiled), loaded.validate(supervisor).await?),
            Err(why) => {
                let message = format!("release {number} is lost, because {why}");
                return Ok(Err(Failure::new(
                    Reason::ReleaseNotStored,
                    Retry::RetryInterval,
                    message,
                )));
            }
        },
    };
    if validation.blocks() {
        let message = format!("release {number}: {}", validation.message().unwrap_or_default());
        return Ok(Err(Failure::new(Reason::ValidationFailed, Retry::RetryInterval, message)));
    }
    Ok(Ok(Applicable { compiled, validation }))
}

/// Makes a stored release the current one, and says what that leaves as it is. The inner error says
/// why it cannot be applied, and nothing has changed then.
pub async fn return_to(
    supervisor: &mut InstanceSupervisor<'_>,
    destination: &Destination,
    newest: Option<&Newest>,
    (number, reason): (u32, Reason),
    state: &mut InstanceState,
) -> Result<Result<(), Failure>, Abort> {
    let Applicable { compiled, .. } =
        match applicable(supervisor, destination, newest, number, state).await? {
            Ok(applicable) => applicable,
            Err(failure) => return Ok(Err(failure)),
        };
    let from = supervisor.status.current().release.unwrap_or(0);
    let before = HeldReleases::load(supervisor, destination, newest, [None], state).await?;
    let before = before.borrow();
    if from != number {
        change_release(supervisor, from, number, &compiled, state);
        supervisor.status.progressing(&format!("Returning to release {number}"));
        supervisor.cx.metrics.rolled_back(&supervisor.instance.name, reason);
    }
    let applier = destination.applier(supervisor, Owner::of(supervisor.instance, None));
    let Restricted { desired, left, .. } =
        applier.rollback(&compiled.desired, &supervisor.status.inventory());
    let secrets = changed_secrets(before.get(&None).map(|it| it.desired), &desired);
    let message = rollback_message(reason, supervisor.status.current(), &left, &secrets);
    supervisor.events.defer(Event::info(reason, message));
    Ok(Ok(()))
}

/// Adds what holding the other objects has met to the result of a rollout.
pub fn with_held<T>(result: Result<T, Abort>, held: Result<(), Abort>) -> Result<T, Abort> {
    match (result, held) {
        (Err(Abort::Failed(failure)), Err(Abort::Failed(other))) => {
            // An object that the server refuses often fails both. Its id starts the message.
            let id = other.message.split(' ').next().unwrap_or_default();
            let is_news = !failure.message.split_whitespace().any(|word| word == id);
            Err(if is_news { failure.and(other) } else { failure }.into())
        }
        (result, held) => held.and(result),
    }
}

/// One apply of the current release.
struct Rollout<'a> {
    destination: &'a Destination,
    newest: Option<&'a Newest>,
    validated: Validated<'a>,
    revision: Revision,
    /// The status shows this result of policy.
    validation: Arc<ValidationResult>,
    creating_release: Option<u32>,
}

impl Rollout<'_> {
    async fn run(
        self,
        supervisor: &mut InstanceSupervisor<'_>,
        state: &mut InstanceState,
        progress: &mut Progress,
    ) -> Result<(), Abort> {
        let result = self.apply(supervisor, state, progress).await;
        let summary = progress.reached.applied().map(|applied| &applied.summary);
        let is_whole = summary.is_some_and(|it| it.has_applied_waves && it.held_wave.is_none());
        let result = match result {
            Ok(()) if is_whole => {
                supervisor.status.edit(|it| history::note_healthy(it, &self.revision, now()));
                Ok(())
            }
            Ok(()) => Ok(()),
            Err(Abort::Failed(failure)) => {
                Err(self.failed(supervisor, failure, state).await?.into())
            }
            Err(abort) => return Err(abort),
        };
        let has_others = !drift::other_releases(supervisor).is_empty();
        let held = if is_whole && !has_others && self.validated.dropped.is_empty() {
            let is_stored = self.validated.prunable.is_some();
            let current = supervisor.status.current().release;
            state.releases.loaded.retain(|number, _| is_stored && Some(*number) == current);
            Ok(())
        } else {
            drift::hold(supervisor, self.destination, self.newest, state, progress).await
        };
        storage::trim(supervisor, &mut state.releases).await?;
        with_held(result, held)
    }

    async fn apply(
        &self,
        supervisor: &mut InstanceSupervisor<'_>,
        state: &mut InstanceState,
        progress: &mut Progress,
    ) -> Result<(), Abort> {
        // Earlier releases are read only if a wait could come before some object has left them.
        let is_direct = self.validated.prunable.is_none() && self.validated.is_one_step();
        let others = if is_direct { Vec::new() } else { drift::other_releases(supervisor) };
        let others =
            HeldReleases::load(supervisor, self.destination, self.newest, others, state).await?;
        let mut held = others.borrow();
        held.insert(None, self.validated);

        let without_build = || Owner::of(supervisor.instance, None);
        let owner = self.newest.map_or_else(without_build, |newest| newest.owner.clone());
        let owner =
            Owner { has_applied_build: true, creating_release: self.creating_release, ..owner };
        let applier = self.destination.applier(supervisor, owner).holding(held);
        let start = Instant::now();
        let inventory = supervisor.status.inventory();
        let report = applier.apply(self.validated, inventory, &mut state.live, supervisor).await;
        supervisor.cx.metrics.stage(Stage::Apply, start.elapsed());
        supervisor.status.set_inventory(report.inventory);
        let digest = self.validated.desired.digest().into();
        let applied = Applied { digest, summary: report.summary };
        progress.reached =
            Reached::Applied(self.revision.clone(), Arc::clone(&self.validation), applied);
        progress.triggers.extend(report.triggers);
        report.result
    }

    /// Returns the failure to report. If it calls for a rollback, the reconcile starts again.
    async fn failed(
        &self,
        supervisor: &mut InstanceSupervisor<'_>,
        failure: Failure,
        state: &mut InstanceState,
    ) -> Result<Failure, Abort> {
        if storage::make_room(supervisor, self.destination, &failure.over_quota).await? {
            return Ok(Failure { quiet: true, ..failure });
        }
        if !history::is_fault_of_release(&failure) {
            return Ok(failure);
        }
        let message = supervisor.events.secrets.redact(&failure.message);
        supervisor.status.edit(|status| history::note_failed(status, &message));
        let Some((failed, healthy)) = rollback_for(supervisor, &failure, state.failures) else {
            return Ok(failure);
        };
        let to = (healthy, Reason::RolledBack);
        if let Err(why) = return_to(supervisor, self.destination, self.newest, to, state).await? {
            let message = format!("{}\nIt is not rolled back: {}", failure.message, why.message);
            return Ok(Failure { message, ..failure });
        }
        let inputs = self.newest.and_then(|newest| newest.inputs.clone());
        supervisor
            .status
            .edit(|status| (status.rolled_back, status.held_inputs) = (Some(failed), inputs));
        // A request that has led to this failure must not count as one to try again.
        supervisor.status.serve_request(supervisor.instance);
        supervisor.send(Event::error(failure.reason, failure.message));
        Err(Abort::OutdatedRead)
    }
}

/// Returns the number of the release to give up, and that of the one to return to.
fn rollback_for(
    supervisor: &InstanceSupervisor<'_>,
    failure: &Failure,
    retries: usize,
) -> Option<(u32, u32)> {
    let instance = supervisor.instance;
    let status = supervisor.status.current();
    let failed = status.current_release()?;
    let age = Timestamp::now().duration_since(failed.applied_at.0);
    let age = Duration::try_from(age).unwrap_or_default();
    let is_due = instance.spec.rolls_back()
        && instance.pin().is_none()
        && history::is_unproven(status)
        && history::gives_up(failure, retries, age, supervisor.timing.timeout);
    let healthy = history::last_healthy(status, failed.number).filter(|_| is_due)?;
    Some((failed.number, healthy.number))
}
