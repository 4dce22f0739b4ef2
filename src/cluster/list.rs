//! Lists the few objects that tell why a workload is not healthy, and says when to list them again.
//!
//! The shared watches cover a whole kind, which is too much for pods. Each of these covers one
//! selection, is made as the tenant, and ends with its first event.

use std::time::Duration;

use futures::{AsyncBufReadExt, FutureExt};
use kube::{
    api::{ListParams, WatchParams},
    core::{Request, Resource},
};
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Error, ObjectApi};
use crate::runtime::Trigger;

const PAGE: u32 = 100;
/// This covers a DaemonSet in the largest cluster that Kubernetes supports.
const MOST_PAGES: u32 = 50;
/// A list that keeps changing is read at this rate.
const PAUSE_PER_PAGE: Duration = Duration::from_secs(1);
/// An idle watch is given up before its connection would be taken for dead.
const LONGEST_WATCH: Duration = Duration::from_secs(30);
/// A list that may not be watched is read this often.
const POLL: Duration = Duration::from_secs(5);
/// A list that finds every watch taken is read this often.
const POLL_WHEN_BUSY: Duration = Duration::from_secs(15);

/// Each watch takes a connection, so a rollout of the whole fleet gets only so many.
static WATCHES: Semaphore = Semaphore::const_new(100);

pub struct List {
    pub items: Vec<Value>,
    /// It ends when the items may have changed, and makes no request unless it is polled.
    pub changed: Trigger,
}

impl ObjectApi {
    /// Lists the selected objects of a namespace. Only what `keep` returns is held in memory.
    pub async fn list<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        selection: ListParams,
        keep: impl Fn(Value) -> Option<Value>,
    ) -> Result<List, Error> {
        let collection = Request::new(K::url_path(&(), Some(namespace)));
        let mut selection = selection.limit(PAGE);
        let mut items = Vec::new();
        let mut pages = 0;
        let version = loop {
            let mut page = self.send(collection.list(&selection)?).await?;
            pages += 1;
            if let Some(Value::Array(listed)) = page.get_mut("items").map(Value::take) {
                items.extend(listed.into_iter().filter_map(&keep));
            }
            let field = |name| page["metadata"][name].as_str().unwrap_or_default().to_owned();
            if field("continue").is_empty() || pages == MOST_PAGES {
                break field("resourceVersion");
            }
            selection.continue_token = Some(field("continue"));
        };
        let selection = WatchParams {
            label_selector: selection.label_selector,
            field_selector: selection.field_selector,
            ..WatchParams::default().disable_bookmarks()
        };
        let watch = collection.watch(&selection, &version)?;
        let not_before = Instant::now() + PAUSE_PER_PAGE * pages;
        Ok(List { items, changed: self.clone().first_event(watch, not_before).boxed() })
    }

    async fn first_event(self, mut watch: http::Request<Vec<u8>>, not_before: Instant) {
        sleep_until(not_before).await;
        let Ok(_permit) = timeout(POLL_WHEN_BUSY, WATCHES.acquire()).await else { return };
        let event = async {
            self.impersonate(&mut watch).ok()?;
            let events = self.cluster.connection.client.request_stream(watch).await.ok()?;
            std::pin::pin!(events).fill_buf().await.ok()?.first().copied()
        };
        if timeout(LONGEST_WATCH, event).await == Ok(None) {
            sleep(POLL).await;
        }
    }
}
