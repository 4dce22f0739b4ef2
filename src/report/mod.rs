//! Turns the outcome of a reconcile into conditions, events, notifications and metrics.
//! [`summarize`] decides all of that without I/O, and the [`Recorder`] sends what it returns.

mod conditions;
mod event;
mod history;
mod metrics;
mod notify;
mod outcome;
mod recorder;
mod release;
mod summary;
mod violations;

pub use conditions::{Conditions, now};
pub use event::{Event, EventKind, Severity};
pub use metrics::{Cache, Metrics, Stage};
pub use notify::{LastNotified, change_events};
pub use outcome::{Applied, Outcome, Reached};
pub use recorder::{InvolvedObject, Recorder};
pub use release::{pending_message, plan_event, rollback_message};
pub use summary::{Summary, summarize};

/// The API server refuses a condition whose message is longer.
const LONGEST_MESSAGE: usize = 32768;

fn shorten(mut text: String) -> String {
    if text.len() > LONGEST_MESSAGE {
        text.truncate(text.floor_char_boundary(LONGEST_MESSAGE - 3));
        text.push_str("...");
    }
    text
}
