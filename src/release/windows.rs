//! Change windows: whether a release may begin now, and else when.
//!
//! The zones are compiled in, so the answer does not depend on the image. Only the controller asks,
//! and the CLI shows its answer.

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::Timestamp;
use jiff1::tz::{TimeZone, TimeZoneDatabase};

use crate::api::{Window, WindowKind};

/// The search for an opening passes at most this many ends and beginnings of windows.
const MOST_STEPS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Open,
    At(Timestamp),
    /// The search has ended at this time, and must go on from there.
    NotBefore(Timestamp),
    Never,
}

#[derive(Debug, thiserror::Error)]
#[error("spec.windows[{index}].{field}: {problem}")]
pub struct InvalidWindow {
    index: usize,
    field: &'static str,
    problem: String,
}

pub struct Windows(Vec<Parsed>);

/// Times are in seconds since 1970. A window includes its beginning, and not its end.
struct Parsed {
    kind: WindowKind,
    schedule: Cron,
    seconds: i64,
    zone: TimeZone,
}

impl Windows {
    pub fn new(windows: &[Window]) -> Result<Self, InvalidWindow> {
        let parsed = windows.iter().enumerate().map(|(index, window)| {
            Parsed::new(window).map_err(|(field, problem)| InvalidWindow { index, field, problem })
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub fn opening(&self, now: Timestamp) -> Opening {
        let at = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        let mut time = now.as_second();
        for step in 0..MOST_STEPS {
            match self.closed_until(time) {
                Some(later) if later > time => time = later,
                Some(_) if step == 0 => return Opening::Open,
                Some(_) => return Opening::At(at(time)),
                None => return Opening::Never,
            }
        }
        Opening::NotBefore(at(time))
    }

    /// Returns a time before which no release may begin, which is `time` itself if one may then.
    fn closed_until(&self, time: i64) -> Option<i64> {
        let of_kind = |kind| self.0.iter().filter(move |window| window.kind == kind);
        let denied = of_kind(WindowKind::Deny).filter_map(|deny| deny.end_if_open(time)).max();
        if denied.is_some() || of_kind(WindowKind::Allow).next().is_none() {
            return denied.or(Some(time));
        }
        let allowed =
            of_kind(WindowKind::Allow).filter_map(|allow| allow.first_start_to_reach(time));
        Some(allowed.min()?.max(time))
    }
}

impl Parsed {
    fn new(window: &Window) -> Result<Self, (&'static str, String)> {
        let Window { kind, schedule, duration, time_zone } = window;
        let duration = duration.get().map_err(|error| ("duration", error.to_string()))?;
        let zone = match time_zone {
            Some(name) => TimeZoneDatabase::bundled().get(name).map_err(|_| {
                ("timeZone", format!("{name:?} is not a time zone; write one like Europe/Berlin"))
            })?,
            None => TimeZone::UTC,
        };
        let schedule = parse(schedule).map_err(|error| {
            let cure = "write minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\"";
            ("schedule", format!("{schedule:?} is not a cron time ({error}); {cure}"))
        })?;
        let seconds = duration.as_secs().max(1).cast_signed();
        let parsed = Self { kind: *kind, schedule, seconds, zone };
        // A freeze that never begins would protect nothing, and nobody would notice.
        if parsed.first_start_to_reach(0).is_none() {
            return Err((
                "schedule",
                format!("{:?} names a day that never comes", window.schedule),
            ));
        }
        Ok(parsed)
    }

    /// Returns the earliest beginning whose end is after `time`.
    fn first_start_to_reach(&self, time: i64) -> Option<i64> {
        let from = self.zoned(time - self.seconds)?;
        Some(self.schedule.find_next_occurrence(&from, false).ok()?.timestamp().as_second())
    }

    /// Returns the end of the latest window that has begun by `time`, if that is still open.
    fn end_if_open(&self, time: i64) -> Option<i64> {
        let start = self.schedule.find_previous_occurrence(&self.zoned(time)?, true).ok()?;
        Some(start.timestamp().as_second() + self.seconds).filter(|end| *end > time)
    }

    fn zoned(&self, time: i64) -> Option<jiff1::ZonedDateTime> {
        Some(jiff1::Timestamp::from_second(time).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

/// As in Vixie cron, a time that a change to summer time skips counts at the end of the gap, and one
/// that comes twice counts once.
fn parse(schedule: &str) -> Result<Cron, CronError> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(schedule)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    type Row<'a> = (&'a str, &'a str, &'a str, &'a str);

    fn windows(rows: &[Row]) -> Result<Windows, InvalidWindow> {
        let window = |(kind, schedule, duration, zone): &Row| {
            let window =
                json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": zone});
            serde_json::from_value(window).unwrap()
        };
        Windows::new(&rows.iter().map(window).collect::<Vec<_>>())
    }

    /// Times are in UTC, in 2027, whose 4 January is a Monday. An empty opening means open.
    #[track_caller]
    fn check(rows: &[Row], cases: &[(&str, &str)]) {
        let time = |text: &str| format!("2027-{text}Z").parse::<Timestamp>().unwrap();
        for (now, opens) in cases {
            let expected = if opens.is_empty() { Opening::Open } else { Opening::At(time(opens)) };
            assert_eq!(windows(rows).unwrap().opening(time(now)), expected, "at {now}");
        }
    }

    #[test]
    fn a_window_includes_its_beginning_and_not_its_end() {
        check(&[], &[("01-04T00:00", "")]);
        let cases = [
            ("01-04T08:59:59", "01-04T09:00"),
            ("01-04T09:00", ""),
            ("01-04T16:59:59", ""),
            ("01-04T17:00", "01-05T09:00"),
            ("01-08T17:00", "01-11T09:00"),
        ];
        check(&[("Allow", "0 9 * * MON-FRI", "8h", "UTC")], &cases);
        let cases = [("01-04T08:59:59", ""), ("01-04T09:00", "01-04T17:00"), ("01-04T17:00", "")];
        check(&[("Deny", "0 9 * * *", "8h", "UTC")], &cases);
    }

    #[test]
    fn deny_wins_and_allows_add_up() {
        let rows = [
            ("Allow", "0 9 * * *", "2h", "UTC"),
            ("Allow", "0 14 * * *", "2h", "UTC"),
            ("Deny", "0 10 4 1 *", "5h", "UTC"),
            ("Deny", "0 0 5 1 *", "48h", "UTC"),
        ];
        let cases =
            [("01-04T09:30", ""), ("01-04T10:00", "01-04T15:00"), ("01-04T16:00", "01-07T09:00")];
        check(&rows, &cases);
    }

    #[test]
    fn a_schedule_follows_its_zone_into_summer_time_and_back() {
        // Berlin changes on 28 March and 31 October, at 01:00 UTC.
        let cases = [
            ("03-27T00:00", "03-27T08:00"),
            ("03-28T00:00", "03-28T07:00"),
            ("10-31T00:00", "10-31T08:00"),
        ];
        check(&[("Allow", "0 9 * * *", "1h", "Europe/Berlin")], &cases);
        let cases = [
            ("03-28T00:00", "03-28T01:00"),
            ("03-28T01:09", ""),
            ("03-28T01:10", "03-29T00:30"),
            ("10-31T00:00", "10-31T00:30"),
            ("10-31T01:35", "11-01T01:30"),
        ];
        check(&[("Allow", "30 2 * * *", "10m", "Europe/Berlin")], &cases);
        let cases =
            [("03-28T01:05", "03-28T01:10"), ("10-31T00:35", "10-31T00:40"), ("10-31T01:35", "")];
        check(&[("Deny", "30 2 * * *", "10m", "Europe/Berlin")], &cases);
        check(
            &[("Deny", "0 22 * * SAT", "8h", "Europe/Berlin")],
            &[("03-27T21:00", "03-28T05:00")],
        );
    }

    #[test]
    fn a_search_that_finds_no_opening_ends_and_says_how_far_it_came() {
        let now = "2027-01-04T00:00Z".parse().unwrap();
        let opening = windows(&[("Deny", "* * * * *", "1m", "UTC")]).unwrap().opening(now);
        assert_eq!(opening, Opening::NotBefore("2027-01-04T08:20Z".parse().unwrap()));
    }

    #[test]
    fn a_window_that_cannot_be_read_names_its_field() {
        for (row, expected) in [
            (("Deny", "61 * * * *", "1h", "UTC"), "schedule: \"61 * * * *\" is not a cron time"),
            (("Deny", "0 0 0 * * *", "1h", "UTC"), "is not a cron time"),
            (("Deny", "0 0 30 2 *", "1h", "UTC"), "never comes"),
            (("Deny", "@daily", "soon", "UTC"), "duration"),
            (("Deny", "@daily", "1h", "CEST"), "timeZone"),
        ] {
            let error = windows(&[row]).err().unwrap().to_string();
            assert!(error.starts_with("spec.windows[0].") && error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The two kinds search in opposite directions, and must agree around a change of the clock.
        #[test]
        fn an_allow_is_open_exactly_when_the_same_deny_is_closed(
            schedule in "(\\*|0|30|\\*/20) (\\*|1|2|3|1-3) \\* \\* \\*",
            minutes in 1..200,
            change in prop::sample::select(vec!["2027-03-28T01:00Z", "2027-10-31T01:00Z"]),
            offset in -7200..7200_i64,
        ) {
            let now = change.parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_secs(offset);
            let duration = format!("{minutes}m");
            let is_open = |kind| {
                let windows = windows(&[(kind, &schedule, &duration, "Europe/Berlin")]).unwrap();
                windows.closed_until(now.as_second()) == Some(now.as_second())
            };
            prop_assert_ne!(is_open("Allow"), is_open("Deny"));
        }
    }
}
