//! Turns an error into one line of a message.

use std::error::Error;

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
