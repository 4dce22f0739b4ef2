//! The one list-then-watch loop.
//!
//! kube's `watcher` resumes a broken watch where it was. But a server whose etcd has been restored
//! accepts a resourceVersion from its lost future, and then says nothing. So this loop resumes only
//! a watch that has run its full time, and lists again after any other end.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
    runtime::watcher::Event,
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::backoff;
use crate::text::describe;

/// The server is asked to end each watch after this many seconds. That end is the only sign of life
/// that an idle watch gives, and it comes before a load balancer would cut the connection.
pub const WATCH_SECONDS: u32 = 25;
/// A watch that has lasted so many seconds was ended by that timeout.
const FULL_TIME: std::ops::Range<u64> = WATCH_SECONDS as u64 - 1..WATCH_SECONDS as u64 + 10;
const PAGE_SIZE: u32 = 500;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A restarted API server is back within seconds.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Rights that are missing rarely come at all.
const LONGEST_PAUSE_WITHOUT_RIGHTS: Duration = Duration::from_mins(5);
/// A watch that has worked for this long starts its backoff anew.
const RECOVERED_AFTER: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Request(kube::Error),
    #[error("the watch did not end at its timeout")]
    Interrupted,
    #[error("the server gives no resourceVersion to watch from")]
    NoVersion,
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Request(error)
    }
}

/// Why a watch failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The server does not serve the kind at this version.
    NotServed,
    Forbidden,
    /// The resourceVersion is too old, or the server has closed the watch. That is routine.
    Expired,
    Other,
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        match error {
            Error::Request(kube::Error::Api(status)) => match status.code {
                404 => Self::NotServed,
                403 | 405 => Self::Forbidden,
                410 => Self::Expired,
                _ => Self::Other,
            },
            Error::Interrupted => Self::Expired,
            // Such a kind cannot be watched at all, as with a 405.
            Error::NoVersion => Self::Forbidden,
            Error::Request(_) => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// We cannot do without the watch.
    Required,
    /// The watch only saves requests, so it is in no hurry to ask again for rights that it lacks.
    Optional,
}

/// Watches for as long as the stream is polled. Each error is passed on before the pause that
/// follows it, and `InitDone` then tells when the watch is current again.
pub fn follow<K>(api: Api<K>, need: Need) -> BoxStream<'static, Result<Event<K>, Error>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let follower = Follower { api, need, retries: 0, retried_at: Instant::now() };
    let batches = stream::unfold((follower, Step::Begin), |(mut follower, step)| async move {
        let (batch, next): (Vec<_>, _) = match follower.take(step).await {
            Ok((events, next)) => (events.into_iter().map(Ok).collect(), next),
            Err(error) => {
                let pause = Step::Pause(Fault::of(&error));
                (vec![Err(error)], pause)
            }
        };
        Some((stream::iter(batch), (follower, next)))
    });
    batches.flatten().boxed()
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
            tracing::error!(kind, %error, "cannot watch; apply the controller's RBAC");
        }
        Fault::Expired | Fault::Other => log(kind, error),
    };
    follow(api, Need::Required)
        .filter_map(move |event| std::future::ready(event.inspect_err(log_with_cure).ok()))
        .boxed()
}

pub fn log(kind: &str, error: &Error) {
    match Fault::of(error) {
        Fault::Expired => tracing::debug!(kind, %error, "watch expired"),
        Fault::Forbidden => tracing::info!(kind, %error, "watch is not allowed"),
        Fault::NotServed | Fault::Other => {
            tracing::error!(kind, %error, "watch failed and will be retried");
        }
    }
}

enum Step<K> {
    Begin,
    List {
        continue_token: Option<String>,
    },
    Watch {
        version: String,
    },
    Read {
        version: String,
        since: Instant,
        events: BoxStream<'static, kube::Result<WatchEvent<K>>>,
    },
    Pause(Fault),
}

struct Follower<K> {
    api: Api<K>,
    need: Need,
    retries: usize,
    retried_at: Instant,
}

impl<K> Follower<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    /// Returns the events of one step, and the step after it.
    async fn take(&mut self, step: Step<K>) -> Result<(Vec<Event<K>>, Step<K>), Error> {
        match step {
            Step::Begin => Ok((vec![Event::Init], Step::List { continue_token: None })),
            Step::List { continue_token } => {
                let options = ListParams { continue_token, ..ListParams::default() };
                let page = self.api.list(&options.limit(PAGE_SIZE)).await?;
                let mut events: Vec<_> = page.items.into_iter().map(Event::InitApply).collect();
                let continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if continue_token.is_some() {
                    return Ok((events, Step::List { continue_token }));
                }
                events.push(Event::InitDone);
                Ok((events, Step::Watch { version: given(page.metadata.resource_version)? }))
            }
            Step::Watch { version } => {
                let options = WatchParams::default().timeout(WATCH_SECONDS);
                let since = Instant::now();
                let events = self.api.watch(&options, &version).await?.boxed();
                Ok((Vec::new(), Step::Read { version, since, events }))
            }
            Step::Read { version, since, mut events } => {
                let (version, event) = match events.next().await.transpose()? {
                    Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                        (object.resource_version(), Some(Event::Apply(object)))
                    }
                    Some(WatchEvent::Deleted(object)) => {
                        (object.resource_version(), Some(Event::Delete(object)))
                    }
                    Some(WatchEvent::Bookmark(mark)) => {
                        (Some(mark.metadata.resource_version), None)
                    }
                    Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status).into()),
                    None if FULL_TIME.contains(&since.elapsed().as_secs()) => {
                        return Ok((Vec::new(), Step::Watch { version }));
                    }
                    None => return Err(Error::Interrupted),
                };
                Ok((Vec::from_iter(event), Step::Read { version: given(version)?, since, events }))
            }
            Step::Pause(fault) => {
                self.pause(fault).await;
                Ok((Vec::new(), Step::Begin))
            }
        }
    }

    async fn pause(&mut self, fault: Fault) {
        if self.retried_at.elapsed() > RECOVERED_AFTER {
            self.retries = 0;
        }
        let longest = match (self.need, fault) {
            (Need::Optional, Fault::Forbidden) => LONGEST_PAUSE_WITHOUT_RIGHTS,
            _ => LONGEST_PAUSE,
        };
        // The jitter keeps the watches of many kinds from coming back all at once.
        let pause = backoff::after(self.retries, FIRST_PAUSE, longest);
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.retries += 1;
        self.retried_at = Instant::now();
    }
}

fn given(version: Option<String>) -> Result<String, Error> {
    version.filter(|version| !version.is_empty()).ok_or(Error::NoVersion)
}
