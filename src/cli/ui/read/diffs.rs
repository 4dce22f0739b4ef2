//! Reads the diff between two releases, or of a plan.

use std::{collections::BTreeSet, sync::Arc};

use tokio::time::sleep;

use super::feed::{Feed, RETRY};
use crate::{
    api::{Inventory, Status},
    cli::{
        Result,
        kube::Kube,
        release_diff::{self, ReleaseDiff},
    },
    instances::Instance,
};

/// There is none for a plan that is not stored.
pub type Diff = Result<Option<ReleaseDiff>>;

/// Names the content on both sides, so that a diff is read once and never shown for other content.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Compared {
    Releases { from: Option<u32>, to: u32, digests: (Option<String>, String) },
    Plan { digest: String, other_releases: BTreeSet<u32> },
}

impl Compared {
    pub fn releases(status: &Status, from: Option<u32>, to: u32) -> Option<Self> {
        let digest = |number| Some(status.find_release(number)?.digest.clone());
        Some(Self::Releases { from, to, digests: (from.and_then(digest), digest(to)?) })
    }

    pub fn plan(status: &Status) -> Option<Self> {
        let other_releases = status.inventory.iter().flat_map(Inventory::other_releases).collect();
        Some(Self::Plan { digest: status.plan.as_ref()?.digest.clone(), other_releases })
    }
}

pub async fn read(kube: Arc<Kube>, instance: Arc<Instance>, compared: Compared, feed: Feed<Diff>) {
    loop {
        let diff = match (&compared, &instance.status.plan) {
            (Compared::Releases { from, to, .. }, _) => {
                release_diff::between(&kube, &instance, *from, *to).await.map(Some)
            }
            (Compared::Plan { .. }, Some(plan)) => {
                release_diff::of_plan(&kube, &instance, plan).await
            }
            (Compared::Plan { .. }, None) => Ok(None),
        };
        let is_read = matches!(diff, Ok(Some(_)));
        feed.publish(diff);
        if is_read {
            return;
        }
        sleep(RETRY).await;
    }
}
