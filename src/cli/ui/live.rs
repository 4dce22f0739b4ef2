//! Sends a page, and sends it again as a server-sent event whenever it changes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::response::sse::{Event, Sse};
use futures::{Stream, stream};
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{App, address::Address, pages::Document, view};
use crate::runtime::blocking;

/// A page waits this long for what is still being read, and then says that it is loading.
const PATIENCE: Duration = Duration::from_millis(800);
/// Changes gather for this long, so that a rollout does not keep the browser busy.
const PAUSE: Duration = Duration::from_millis(250);
/// Ages move on without any change. The script takes a longer silence for a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(10);

async fn render(app: &Arc<App>, address: &Address) -> Document {
    let (app, address) = (Arc::clone(app), address.clone());
    blocking(move || view::render(&app, &address)).await
}

pub async fn first(app: Arc<App>, address: Address) -> Document {
    let deadline = Instant::now() + PATIENCE;
    let mut changes = app.changes.subscribe();
    loop {
        let document = render(&app, &address).await;
        let is_due = !document.is_loading || Instant::now() >= deadline;
        if is_due || timeout_at(deadline, changes.changed()).await.is_err() {
            return document;
        }
    }
}

/// Each event holds the whole page as a JSON string, or null if that is as it was.
pub fn updates(
    app: Arc<App>,
    address: Address,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let changes = app.changes.subscribe();
    let follower = Follower { app, address, changes, last: None };
    Sse::new(stream::unfold(follower, async |mut follower| {
        let data = json!(follower.next().await).to_string();
        Some((Ok(Event::default().data(data)), follower))
    }))
}

struct Follower {
    app: Arc<App>,
    address: Address,
    changes: tokio::sync::watch::Receiver<()>,
    /// This is the page that was last sent, and when it was last looked at.
    last: Option<(String, Instant)>,
}

impl Follower {
    async fn next(&mut self) -> Option<String> {
        if let Some((_, time)) = self.last {
            let _ = timeout(HEARTBEAT, self.changes.changed()).await;
            sleep_until(time + PAUSE).await;
        }
        self.changes.mark_unchanged();
        let html = render(&self.app, &self.address).await.html;
        let before = self.last.replace((html.clone(), Instant::now()));
        before.is_none_or(|(before, _)| before != html).then_some(html)
    }
}
