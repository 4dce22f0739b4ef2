//! Why a run did not end Ready, in the terms of the Ready condition.

use std::{error::Error, fmt::Display};

use super::Reason;

/// When a failed run is tried again, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The fault may pass by itself: with backoff from one second.
    Soon,
    /// After `retryInterval`.
    Later,
    /// Only a change helps: the instance is Stalled.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    pub retry: Retry,
    /// An ordinary part of a source's life, which is worth no event.
    pub quiet: bool,
}

impl Failure {
    pub fn new(reason: Reason, retry: Retry, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), retry, quiet: false }
    }

    /// Joins failures, a line each. The result is retried as soon as any of them would be.
    pub fn all(failures: Vec<Self>) -> Option<Self> {
        failures.into_iter().reduce(|mut all, next| {
            all.message.extend(["\n", &next.message]);
            all.retry = if next.retry == Retry::Soon { Retry::Soon } else { all.retry };
            all
        })
    }
}

/// An error and its causes on one line.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        // kube's own wrappers add only their variant's name and a Debug dump to the cause.
        if cause.is::<kube::Error>() && cause.source().is_some() {
            continue;
        }
        let status = cause.downcast_ref::<Box<kube::core::Status>>();
        let part = status.map_or_else(|| cause.to_string(), |status| status.message.clone());
        if text.is_empty() {
            text = part;
        } else if !text.ends_with(&part) {
            text = format!("{text}: {part}");
        }
    }
    text
}

/// Joins the first items of what may be a very long list.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
