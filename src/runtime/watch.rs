//! The one list-then-watch loop: kube's `watcher`, with a pause after each error.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Resource,
    runtime::{
        watcher,
        watcher::{Error, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::backoff;
use crate::text::describe;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A restarted API server is back within seconds.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Rights that are missing rarely come at all.
const LONGEST_PAUSE_WITHOUT_RIGHTS: Duration = Duration::from_mins(5);
/// A watch that has worked for this long starts its backoff anew.
const RECOVERED_AFTER: Duration = Duration::from_mins(1);

/// Why a watch failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The server does not serve the kind at this version.
    NotServed,
    Forbidden,
    /// The resourceVersion is too old. That is routine, and the watcher lists again.
    Expired,
    Other,
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        let (Error::InitialListFailed(kube::Error::Api(status))
        | Error::WatchStartFailed(kube::Error::Api(status))
        | Error::WatchFailed(kube::Error::Api(status))
        | Error::WatchError(status)) = error
        else {
            return Self::Other;
        };
        match status.code {
            404 => Self::NotServed,
            403 | 405 => Self::Forbidden,
            410 => Self::Expired,
            _ => Self::Other,
        }
    }
}

/// How a watch goes on after an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    /// It resumes where it was, and soon. This suits a watch that we cannot do without.
    Resume,
    /// It lists again, so that `InitDone` tells when it is current again. This suits a watch that
    /// only saves requests, and so it is in no hurry to ask again for rights that it lacks.
    Relist,
}

/// Watches for as long as the stream is polled. Each error is passed on before the pause that
/// follows it.
pub fn follow<K>(api: Api<K>, recovery: Recovery) -> BoxStream<'static, Result<Event<K>, Error>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let start = move || watcher(api.clone(), watcher::Config::default()).boxed();
    let follower = Follower {
        events: start(),
        start: Box::new(start),
        recovery,
        fault: None,
        retries: 0,
        retried_at: Instant::now(),
    };
    stream::unfold(follower, |mut follower| async move { Some((follower.next().await?, follower)) })
        .boxed()
}

/// Watches a kind that we cannot do without. Errors are logged with their cure, and left out.
pub fn required<K>(kind: &'static str, api: Api<K>) -> BoxStream<'static, Event<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let log_with_cure = move |error: &Error| match Fault::of(error) {
        Fault::NotServed => {
            tracing::error!(kind, "the cluster does not serve this kind; apply its CRD");
        }
        Fault::Forbidden => {
            tracing::error!(kind, error = text(error), "cannot watch; apply the controller's RBAC");
        }
        Fault::Expired | Fault::Other => log(kind, error),
    };
    follow(api, Recovery::Resume)
        .filter_map(move |event| std::future::ready(event.inspect_err(log_with_cure).ok()))
        .boxed()
}

pub fn log(kind: &str, error: &Error) {
    let text = text(error);
    match Fault::of(error) {
        Fault::Expired => tracing::debug!(kind, error = text, "watch expired"),
        Fault::Forbidden => tracing::info!(kind, error = text, "watch is not allowed"),
        Fault::NotServed | Fault::Other => {
            tracing::error!(kind, error = text, "watch failed and will be retried");
        }
    }
}

/// Describes the error without the watcher's own wrapping.
pub fn text(error: &Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), describe)
}

type Events<K> = BoxStream<'static, Result<Event<K>, Error>>;

struct Follower<K> {
    events: Events<K>,
    start: Box<dyn Fn() -> Events<K> + Send>,
    recovery: Recovery,
    /// The error that was passed on last, until it has been recovered from.
    fault: Option<Fault>,
    retries: usize,
    retried_at: Instant,
}

impl<K> Follower<K> {
    async fn next(&mut self) -> Option<Result<Event<K>, Error>> {
        if let Some(fault) = self.fault {
            self.recover(fault).await;
        }
        let event = self.events.next().await?;
        self.fault = event.as_ref().err().map(Fault::of);
        Some(event)
    }

    async fn recover(&mut self, fault: Fault) {
        if self.retried_at.elapsed() > RECOVERED_AFTER {
            self.retries = 0;
        }
        let longest = match (self.recovery, fault) {
            (Recovery::Relist, Fault::Forbidden) => LONGEST_PAUSE_WITHOUT_RIGHTS,
            _ => LONGEST_PAUSE,
        };
        // The jitter keeps the watches of many kinds from coming back all at once.
        let pause = backoff::after(self.retries, FIRST_PAUSE, longest);
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.retries += 1;
        self.retried_at = Instant::now();
        if self.recovery == Recovery::Relist {
            self.events = (self.start)();
        }
    }
}
