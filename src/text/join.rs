//! Joins errors and lists into one line of a message.

use std::{error::Error, fmt::Display};

/// Puts an error and its causes on one line. A cause that the line already ends with is skipped.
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

/// Joins the first 20 items with commas and counts the rest, so that a message stays short.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
