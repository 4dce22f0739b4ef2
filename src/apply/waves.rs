//! Applies the waves in order, and within each wave its stages.

use super::{
    Applier, LiveCache, Supervisor, Validated, decide,
    desired::DesiredObject,
    report::Stopped,
    stage::{self, Checked},
    supervisor::Tracker,
    terminating, wait,
};
use crate::{
    api::Reason,
    cluster::ObjectApi,
    failure::{Abort, Failure, Retry},
};

/// Refuses a kind that is not served before anything is applied, unless the build may bring it.
pub(super) async fn check_kinds(api: &ObjectApi, validated: Validated<'_>) -> Result<(), Failure> {
    let objects = validated.desired.objects();
    let mut failures = Vec::new();
    for same in objects.chunk_by(DesiredObject::has_type_of) {
        let Some(object) = same.iter().find(|object| validated.applies(object)) else { continue };
        if decide::waves::may_be_defined_later(object, objects) {
            continue;
        }
        if let Err(error) = api.resolve(&object.id.kind, &object.version).await {
            let is_misspelt = object.id.kind.is_built_in() && error.is_not_served();
            let retry = if is_misspelt { Retry::RetryInterval } else { Retry::Backoff };
            let message = format!("{}: {error}", object.id);
            failures.push(Failure::new(Reason::ReconciliationFailed, retry, message));
        }
    }
    Failure::if_any(failures)
}

/// Drift that cannot be undone holds up no other object, and so is reported only at the end.
pub(super) async fn apply(
    applier: &Applier<'_>,
    validated: Validated<'_>,
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Stopped> {
    let mut uncorrected = Vec::new();
    let result: Result<(), Stopped> = async {
        let mut done = 0;
        for wave in validated.reached().chunk_by(|a, b| a.wave == b.wave) {
            let lower = &validated.reached()[..done];
            let was_applied = |object| applier.was_applied(object, &tracker.inventory, cache);
            if decide::waves::awaits_lower(
                lower,
                tracker.has_changed(),
                wave.iter().map(was_applied),
            ) {
                await_lower(applier, validated, done, cache, tracker).await?;
            }
            for objects in wave.chunk_by(|a, b| a.position.stage == b.position.stage) {
                let Checked { writes, uncorrectable, refused_instances } =
                    stage::check(applier, validated, objects, cache, tracker).await?;
                uncorrected.extend(uncorrectable);
                writes?.perform(applier, cache, tracker).await?;
                Failure::if_any(refused_instances)?;
                if objects[0].position.stage.is_awaited() {
                    wait::for_definitions(applier, validated, objects, cache, tracker).await?;
                }
            }
            done += wave.len();
        }
        Ok(())
    }
    .await;
    match result {
        Ok(()) => Ok(Failure::if_any(uncorrected)?),
        Err(Stopped { abort: Abort::Failed(failure), health, triggers }) => {
            let failure = uncorrected.into_iter().fold(failure, Failure::and);
            Err(Stopped { abort: failure.into(), health, triggers })
        }
        Err(stopped) => Err(stopped),
    }
}

/// An apply that starts again no longer knows what it had changed, and goes past the waves that
/// have nothing new. The prune must still wait for what that apply was waiting for.
pub(super) async fn before_prune(
    applier: &Applier<'_>,
    validated: Validated<'_>,
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Stopped> {
    let objects = validated.reached();
    let top =
        objects.partition_point(|object| Some(object.wave) < objects.last().map(|last| last.wave));
    if cache.has_unfinished_wave
        && top > 0
        && applier.options.prune
        && !decide::prune::stale(&tracker.inventory, validated).is_empty()
    {
        await_lower(applier, validated, top, cache, tracker).await?;
    }
    cache.has_unfinished_wave = false;
    Ok(())
}

/// Waits for the health of the objects before the one at `start`, with which a wave begins.
async fn await_lower(
    applier: &Applier<'_>,
    validated: Validated<'_>,
    start: usize,
    cache: &mut LiveCache,
    tracker: &mut Tracker<'_, impl Supervisor>,
) -> Result<(), Stopped> {
    let (lower, rest) = validated.reached().split_at(start);
    let wave = rest[0].wave;
    cache.has_unfinished_wave = true;
    if cache.terminating(validated.desired).iter().any(|(object, _)| object.wave < wave) {
        terminating::check(applier, validated, cache, tracker).await?;
    }
    wait::before_wave(applier, validated, lower, wave, cache, tracker).await?;
    cache.has_unfinished_wave = false;
    Ok(())
}
