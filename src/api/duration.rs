//! Durations in Go's syntax, as specs and flags give them. A parsed one never overflows an `Instant`.

use std::{borrow::Cow, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The cap on a duration. It is longer than anyone waits, and short enough to add to an `Instant`.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 10);

/// A duration as it was written. It is parsed on use, because the original controller's CRD
/// admitted any text, and such an object must still deserialize.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GoDuration(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration; write it like 30s, 5m or 1h30m")]
pub struct InvalidDuration(String);

impl GoDuration {
    /// Parses text such as `1h30m`. A negative duration counts as zero.
    pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
        match text.parse::<kube::core::Duration>() {
            Ok(parsed) if parsed.is_negative() => Ok(Duration::ZERO),
            Ok(parsed) if !text.is_empty() => Ok(Duration::from(parsed).min(LONGEST)),
            _ => Err(InvalidDuration(text.to_owned())),
        }
    }

    pub fn get(&self) -> Result<Duration, InvalidDuration> {
        Self::parse(&self.0)
    }
}

impl JsonSchema for GoDuration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::Pretty;

    #[test]
    fn go_syntax_is_read_and_printed() {
        assert_eq!(GoDuration::parse("1.5h").unwrap(), Duration::from_mins(90));
        assert_eq!(GoDuration::parse("-5m").unwrap(), Duration::ZERO);
        assert_eq!(Pretty(Duration::from_mins(90)).to_string(), "1h30m0s");
        assert_eq!(Pretty(Duration::from_millis(10_500)).to_string(), "10.5s");
        for bad in ["", "5", "5 minutes", "1d"] {
            assert!(GoDuration::parse(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_printed_reads_back(millis in 0..100_000_000u64) {
            let duration = Duration::from_millis(millis);
            let read = GoDuration::parse(&Pretty(duration).to_string()).unwrap();
            prop_assert!(read.abs_diff(duration) < Duration::from_micros(1));
        }

        #[test]
        fn whatever_admission_lets_in_stays_in_range(
            text in r"([0-9]{1,40}(\.[0-9]{1,30})?(ms|s|m|h)){1,3}",
        ) {
            prop_assert!(GoDuration::parse(&text).ok().is_none_or(|duration| duration <= LONGEST));
        }
    }
}
