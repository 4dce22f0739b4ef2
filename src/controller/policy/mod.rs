//! The controller for CuePolicies. A reconcile loads the schema unless the loaded one is current,
//! hands it to the [`PolicyStore`], and stores the status with the count of violating instances.

mod kinds;
mod load;
mod news;
mod status;
mod store;
mod watch;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use kube::{core::ObjectMeta, runtime::controller::Action};
pub use news::PolicyNews;
pub use store::PolicyStore;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::{load::LastLoad, store::Generation};
use super::{
    Context,
    queue::{ArmedTrigger, Named, Queue},
};
use crate::{
    api::{CuePolicy, POLICY_KIND, PolicySpec, PolicyStatus},
    object::NamespacedName,
    runtime::{any_of, at},
};

/// A status that could not be stored, or a reconcile that panicked, is tried again after this.
const RETRY: Duration = Duration::from_secs(1);

struct Reconciler {
    cx: Arc<Context>,
    queue: Queue<CuePolicy, Tracked>,
}

/// One generation of one policy. The next one gets a new `Tracked`.
struct Tracked {
    name: NamespacedName,
    metadata: ObjectMeta,
    spec: PolicySpec,
    state: Mutex<PolicyState>,
}

#[derive(Default)]
struct PolicyState {
    /// This is the last status that the server is known to have taken.
    stored: PolicyStatus,
    /// A later write may have landed too, so the next one is made even if `stored` is right.
    has_unanswered_write: bool,
    load: Option<LastLoad>,
    trigger: Option<ArmedTrigger>,
}

#[derive(Debug, thiserror::Error)]
enum Failed {
    #[error("the schema cannot be loaded")]
    Load { next_attempt: Instant },
    #[error("the status cannot be stored")]
    Status,
    #[error("the reconcile panicked")]
    Panic,
}

/// Returns after shutdown, when the reconciles that were under way have ended.
pub async fn run(cx: &Arc<Context>) {
    if cx.flags.no_cluster_policies {
        cx.policies.replace(Vec::new());
        return;
    }
    let (queue, controller) = Queue::new();
    let reconciler = Arc::new(Reconciler { cx: Arc::clone(cx), queue });
    let _watch = AbortOnDropHandle::new(tokio::spawn(watch::follow(Arc::clone(&reconciler))));
    let _news = AbortOnDropHandle::new(tokio::spawn(news::announce(Arc::clone(&reconciler))));
    controller
        .graceful_shutdown_on(cx.shutdown.clone().cancelled_owned())
        .run(reconcile, error_policy, reconciler)
        .for_each(|_| async {})
        .await;
    // An instance's last reconcile may still have news.
    cx.reconciles.close();
    cx.reconciles.wait().await;
}

async fn reconcile(
    object: Arc<Named<CuePolicy>>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Failed> {
    let cx = &reconciler.cx;
    let _under_way = cx.reconciles.token();
    let Some(policy) = reconciler.queue.get(&NamespacedName::of(&object.metadata)) else {
        return Ok(Action::await_change());
    };
    let name = &policy.name.name;
    let span = tracing::error_span!("reconcile", controllerKind = POLICY_KIND, name);
    let work = AssertUnwindSafe(load_and_store(&reconciler, &policy)).catch_unwind();
    // Instances wait for the newest generation, which must not queue behind a slow load of this one.
    let superseded = cx.policies.superseded(name, Generation::of(&policy.metadata));
    tokio::select! {
        result = work.instrument(span) => result.unwrap_or(Err(Failed::Panic)),
        () = superseded => Ok(Action::await_change()),
        () = cx.shutdown.cancelled() => Ok(Action::await_change()),
    }
}

fn error_policy(_: Arc<Named<CuePolicy>>, failed: &Failed, _: Arc<Reconciler>) -> Action {
    match failed {
        Failed::Load { next_attempt } => Action::requeue(*next_attempt - Instant::now()),
        Failed::Status | Failed::Panic => Action::requeue(RETRY),
    }
}

async fn load_and_store(reconciler: &Reconciler, policy: &Tracked) -> Result<Action, Failed> {
    let Reconciler { cx, queue } = reconciler;
    let state = &mut *policy.state.lock().await;
    state.trigger = None;
    let load = match state.load.take() {
        Some(load) if load.is_current() => state.load.insert(load),
        previous => state.load.insert(load::load(cx, policy, previous, &state.stored).await),
    };

    let violating = status::count_violating(&cx.instances, &policy.name.name);
    let status = PolicyStatus { violating_instances: violating, ..load.status.clone() };
    let recount = status::count_differs(cx, &policy.name.name, violating);
    state.trigger = Some(queue.reconcile_on(&policy.name, any_of([load.outdated(), recount])));
    let next_check = load.next_check();
    if status != state.stored || state.has_unanswered_write {
        state.has_unanswered_write = true;
        // Instances are checked against the loaded schema, so the next load must not wait for this.
        let next_load = any_of([load.outdated(), at(next_check)]);
        let write = status::store(cx, &policy.name.name, &status);
        tokio::select! {
            written = write => if let Err(error) = written {
                tracing::error!(%error, "cannot store the status");
                return Err(Failed::Status);
            },
            () = next_load => return Ok(Action::requeue(Duration::ZERO)),
        }
        state.has_unanswered_write = false;
        state.stored = status;
    }
    if load.schema.is_some() {
        Ok(Action::requeue(next_check - Instant::now()))
    } else {
        Err(Failed::Load { next_attempt: next_check })
    }
}
