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
