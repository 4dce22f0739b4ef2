//! From a run's outcome to conditions, events, notifications, metrics and logs.

mod conditions;
mod event;
mod history;
mod metrics;
mod outcome;
mod recorder;

pub use conditions::Conditions;
pub use event::{Event, EventKind, Severity};
pub use metrics::{Cache, Metrics, Stage};
pub use outcome::{Outcome, Said, announce, conclude};
pub use recorder::{InvolvedObject, Recorder};

/// The most that a condition's message may hold.
const LONGEST_MESSAGE: usize = 32768;

fn shorten(mut text: String) -> String {
    if text.len() > LONGEST_MESSAGE {
        text.truncate(text.floor_char_boundary(LONGEST_MESSAGE - 3));
        text.push_str("...");
    }
    text
}
