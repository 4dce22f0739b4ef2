//! Prints durations for messages, in Go's syntax, so that they can be pasted into a spec.

use std::{fmt, time::Duration};

/// Prints a duration as Go does, to the millisecond.
pub struct Pretty(pub Duration);

impl fmt::Display for Pretty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let millis = self.0.subsec_millis();
        if seconds == 0 {
            return write!(f, "{millis}ms");
        }
        if seconds >= 3600 {
            write!(f, "{}h", seconds / 3600)?;
        }
        if seconds >= 60 {
            write!(f, "{}m", seconds / 60 % 60)?;
        }
        let fraction = format!(".{millis:03}");
        write!(f, "{}{}s", seconds % 60, fraction.trim_end_matches(['0', '.']))
    }
}
