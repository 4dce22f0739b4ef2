//! Tells once, on a policy, of the standing violations that a change of it has brought to light.
//! Otherwise each of its instances would send an alert of its own.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{sync::watch::Sender, time::timeout};

use super::Reconciler;
use crate::{
    api::{Mode, POLICY_KIND, Reason},
    instances::Instance,
    object::NamespacedName,
    report::{Event, InvolvedObject},
    text::{counted, short_list},
};

/// The instances count as judged when none has had news for this long, and none waits for a slot.
const QUIET: Duration = Duration::from_secs(5);
/// A controller that is always busy tells after this time.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// Holds the names of the policies that have something to tell.
#[derive(Default)]
pub struct PolicyNews(Sender<BTreeSet<String>>);

impl PolicyNews {
    pub fn add(&self, policies: BTreeSet<String>) {
        if !policies.is_empty() {
            self.0.send_modify(|all| all.extend(policies));
        }
    }
}

pub(super) async fn announce(reconciler: Arc<Reconciler>) {
    let cx = &reconciler.cx;
    let mut news = cx.policy_news.0.subscribe();
    while news.wait_for(|policies| !policies.is_empty()).await.is_ok() {
        // A shutdown waits for this, and cuts the wait short.
        let _under_way = cx.reconciles.token();
        let settled = async {
            drop(cx.slots.acquire_last().await);
            while timeout(QUIET, news.changed()).await.is_ok() {
                drop(cx.slots.acquire_last().await);
            }
        };
        cx.shutdown.run_until_cancelled(timeout(LONGEST_WAIT, settled)).await;
        for name in cx.policy_news.0.send_replace(BTreeSet::new()) {
            send_summary(&reconciler, &name);
        }
    }
}

fn send_summary(Reconciler { cx, queue }: &Reconciler, name: &str) {
    let Some(policy) = queue.get(&NamespacedName::new("", name)) else { return };
    let violates = |instance: &Instance| cx.serves(instance) && instance.status.violates(name);
    let instances = cx.instances.select(violates);
    if instances.is_empty() || policy.spec.mode != Mode::Audit {
        return;
    }
    let message = format!(
        "Violated by {} (Audit: applied all the same): {}\n\
         `flux-cue violations -A --policy {name}` lists the violations",
        counted(instances.len(), "instance"),
        short_list(instances.iter().map(|instance| &instance.name)),
    );
    let object = InvolvedObject {
        kind: POLICY_KIND,
        namespace: policy.spec.namespace(),
        metadata: &policy.metadata,
        revision: None,
    };
    cx.recorder.send(&object, Event::error(Reason::ValidationFailed, message));
}
