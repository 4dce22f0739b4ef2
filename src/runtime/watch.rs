//! What the errors of a watch mean.

use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use kube::runtime::watcher::Error;

fn code(error: &Error) -> Option<u16> {
    match error {
        Error::InitialListFailed(kube::Error::Api(status))
        | Error::WatchStartFailed(kube::Error::Api(status))
        | Error::WatchFailed(kube::Error::Api(status))
        | Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the server no longer serves what is watched.
pub fn is_gone(error: &Error) -> bool {
    code(error) == Some(404)
}

pub fn log(kind: &str, error: &Error) {
    let text = text(error);
    // An expired resourceVersion is routine: the watcher lists again.
    if code(error) == Some(410) {
        tracing::debug!(kind, error = text, "watch expired");
    } else if is_forbidden(error) {
        tracing::info!(kind, error = text, "watch is not allowed");
    } else {
        tracing::error!(kind, error = text, "watch failed and will be retried");
    }
}

/// The events of a watch that is of no use unless it works, and so is retried for ever.
pub fn retried<T>(
    kind: &'static str,
    events: impl Stream<Item = Result<T, Error>> + Send,
) -> impl Stream<Item = T> + Send {
    futures::stream::unfold(
        (Box::pin(events), Pause::default()),
        move |(mut events, mut pause)| async move {
            loop {
                match events.next().await? {
                    Ok(event) => return Some((event, (events, pause))),
                    Err(error) if is_gone(&error) => {
                        tracing::error!(
                            kind,
                            "the cluster does not serve this kind; apply its CRD"
                        );
                    }
                    Err(error) if is_forbidden(&error) => tracing::error!(
                        kind,
                        error = text(&error),
                        "cannot watch; apply the controller's RBAC"
                    ),
                    Err(error) => log(kind, &error),
                }
                pause.up_to(Duration::from_secs(5)).await;
            }
        },
    )
}

pub fn text(error: &Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), crate::text::describe)
}

/// The growing pause between attempts at a watch.
pub struct Pause {
    length: Duration,
    last: Instant,
}

impl Default for Pause {
    fn default() -> Self {
        Self { length: Duration::ZERO, last: Instant::now() }
    }
}

impl Pause {
    pub async fn after(&mut self, error: &Error) {
        // A restarted server is back in seconds, while missing rights rarely come at all.
        self.up_to(Duration::from_secs(if is_forbidden(error) { 300 } else { 5 })).await;
    }

    pub async fn up_to(&mut self, longest: Duration) {
        if self.last.elapsed() > Duration::from_mins(1) {
            self.length = Duration::ZERO;
        }
        tokio::time::sleep(self.length.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.length = (self.length * 2).clamp(Duration::from_millis(200), longest);
        self.last = Instant::now();
    }
}

pub fn is_forbidden(error: &Error) -> bool {
    matches!(code(error), Some(403 | 405))
}
