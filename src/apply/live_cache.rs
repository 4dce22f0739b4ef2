//! What one instance remembers of its objects between runs. Losing it costs only requests.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::Instant;

use super::{DesiredState, desired::Hash};
use crate::{
    api::Instance,
    cluster::{Cluster, ObjectWatch},
    instances::InstanceStore,
    object::{NamespacedName, ObjectId},
    runtime::{Trigger, any_of},
};

/// How many corrections in a row are made at once.
const FREE_CORRECTIONS: u32 = 3;
const CALM: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct LiveCache {
    pub(super) known: HashMap<ObjectId, Known>,
    /// Objects that were healthy when their probes last read them.
    pub(super) healthy: HashMap<ObjectId, ObjectWatch>,
    pub(super) stale_since: BTreeMap<ObjectId, Instant>,
    fights: BTreeMap<ObjectId, Fight>,
    connection: Option<Cluster>,
}

/// An object as it was last checked or written.
#[derive(Clone)]
pub struct Known {
    /// Of the manifest that it was compared with.
    pub hash: Hash,
    pub probe: ObjectWatch,
    pub uid: Box<str>,
    pub standing: Standing,
    /// Whether kstatus called it Current.
    pub is_healthy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    /// Present, but not to be written.
    Skipped,
    /// A Job that has run and been cleaned up.
    Completed,
    /// Another instance owns it, and declares the same.
    Shared(Box<Rival>),
    /// Another instance has taken it, and declares something else.
    Lost(Box<Rival>),
    /// It differs, in these fields, and is left so.
    Drifted(Vec<String>),
}

/// Another instance's claim, as it stood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rival {
    pub name: NamespacedName,
    pub digest: Option<String>,
}

impl Rival {
    fn stands(&self, instance: Option<&Instance>, id: &ObjectId) -> bool {
        instance
            .and_then(|instance| instance.claim(id))
            .is_some_and(|claim| claim.digest == self.digest)
    }
}

/// Someone keeps undoing our change.
struct Fight {
    rounds: u32,
    pause: Duration,
    last: Instant,
}

impl Known {
    fn rival(&self) -> Option<&Rival> {
        if let Standing::Shared(rival) | Standing::Lost(rival) = &self.standing {
            Some(rival)
        } else {
            None
        }
    }

    /// Fields that drifted are no longer ours, so only any change at all tells of the next edit.
    fn test(&self) -> fn(&ObjectWatch) -> bool {
        if matches!(self.standing, Standing::Drifted(_)) {
            ObjectWatch::has_changed
        } else {
            ObjectWatch::may_have_drifted
        }
    }
}

impl LiveCache {
    /// Makes the next rollout read every object.
    pub fn doubt(&mut self) {
        self.known.clear();
        self.healthy.clear();
    }

    /// Keeps only what can be trusted without a request.
    pub(super) fn review(
        &mut self,
        plan: &DesiredState,
        cluster: &Cluster,
        directory: &InstanceStore,
    ) {
        let connection = self.connection.replace(cluster.clone());
        if connection.is_none_or(|old| !old.shares_connection(cluster)) {
            self.doubt();
        }
        let declared = plan.ids();
        self.known.retain(|id, known| {
            let rival_stands = known
                .rival()
                .is_none_or(|rival| rival.stands(directory.get(&rival.name).as_deref(), id));
            declared.contains(id)
                && known.probe.is_current()
                && !known.test()(&known.probe)
                && rival_stands
        });
        self.healthy.retain(|_, probe| probe.is_current() && !probe.has_changed());
        self.stale_since.retain(|id, _| !declared.contains(id));
        self.fights.retain(|_, fight| fight.last.elapsed() < fight.pause * 2 + CALM);
    }

    /// Whether a rollout of the same plan would find nothing to ask the cluster.
    pub fn is_at_rest(&self) -> bool {
        self.known.values().all(|known| known.probe.is_current())
            && self.healthy.values().all(|probe| probe.is_current() && !probe.has_changed())
    }

    /// Ends when an object may have drifted, and is due for a correction.
    pub fn drift(&self, directory: &InstanceStore) -> Trigger {
        let edits = self.known.iter().map(|(id, known)| {
            let (probe, test) = (known.probe.clone(), known.test());
            let due = self.fights.get(id).map(|fight| fight.last + fight.pause);
            async move {
                probe.until(test).await;
                if let Some(due) = due {
                    Box::pin(tokio::time::sleep_until(due)).await;
                }
            }
        });
        let rivals = self.known.iter().filter_map(|(id, known)| {
            let (id, rival) = (id.clone(), known.rival()?.clone());
            Some(directory.until(&rival.name.clone(), move |instance| !rival.stands(instance, &id)))
        });
        any_of([
            any_of(edits.collect::<Vec<_>>()).boxed(),
            any_of(rivals.collect::<Vec<_>>()).boxed(),
        ])
        .boxed()
    }

    /// Counts a correction. Returns true when that makes it a fight.
    pub(super) fn corrected(&mut self, id: &ObjectId, longest: Duration) -> bool {
        let last = Instant::now();
        let fight = self.fights.entry(id.clone()).or_insert(Fight {
            rounds: 0,
            pause: Duration::ZERO,
            last,
        });
        (fight.rounds, fight.last) = (fight.rounds.saturating_add(1), last);
        if fight.rounds > FREE_CORRECTIONS {
            fight.pause = (fight.pause * 2).max(Duration::from_secs(1)).min(longest);
        }
        fight.rounds == FREE_CORRECTIONS + 1
    }
}
