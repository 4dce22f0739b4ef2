//! Decides whether a download is tried again at once, so that one dropped download raises no alarm.
//!
//! There are few attempts, so that a fault that lasts is still reported soon.

use std::time::Duration;

use reqwest::StatusCode;

use super::Error;
use crate::text::describe;

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A server that asks for more gets its next request after this, and after that by the usual backoff.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// Makes attempts, each with its [`patience`], for as long as there is a [`pause`].
pub async fn run<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn(Duration) -> F,
) -> Result<T, Error> {
    let mut failures = 0;
    loop {
        let error = match attempt(patience(failures)).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        failures += 1;
        let Some(pause) = pause(&error, failures) else { return Err(error) };
        tracing::debug!(error = describe(&error), "downloading again");
        tokio::time::sleep(pause).await;
    }
}

/// Returns how long the server may stay silent, after so many failures. It grows, so that a server
/// that is merely slow still gets to answer.
fn patience(failures: u32) -> Duration {
    FIRST_PATIENCE * 2u32.pow(failures)
}

/// Returns the pause before the next attempt, or `None` if there is to be none. `failures` counts the
/// one that gave `error`.
fn pause(error: &Error, failures: u32) -> Option<Duration> {
    let asked = match error {
        Error::Refused { status, retry_after, .. } if may_pass(*status) => *retry_after,
        // Without a declared length, only the digest shows that a body was cut off.
        Error::Download { .. } | Error::Silent { .. } | Error::DigestMismatch { .. } => None,
        _ => return None,
    };
    (failures < ATTEMPTS)
        .then(|| asked.unwrap_or_default().clamp(FIRST_PAUSE * failures.pow(2), LONGEST_PAUSE))
}

fn may_pass(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

/// Parses the header `Retry-After`, which holds seconds or a date.
pub fn retry_after(text: &str, now: jiff::Timestamp) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Size;

    #[test]
    fn only_what_may_pass_is_tried_again_and_not_for_long() {
        let refused = |code, seconds: Option<u64>| Error::Refused {
            url: String::new(),
            status: StatusCode::from_u16(code).unwrap(),
            retry_after: seconds.map(Duration::from_secs),
        };
        for (error, failures, milliseconds) in [
            (refused(503, None), 1, Some(250)),
            (refused(408, None), 2, Some(1000)),
            (refused(503, None), 3, None),
            (refused(429, Some(2)), 1, Some(2000)),
            (refused(429, Some(u64::MAX)), 1, Some(10_000)),
            (refused(403, Some(2)), 1, None),
            (Error::Silent { url: String::new(), time: patience(0) }, 1, Some(250)),
            (Error::NotFound(String::new()), 1, None),
            (Error::TooLarge(Size(1)), 1, None),
        ] {
            assert_eq!(pause(&error, failures), milliseconds.map(Duration::from_millis), "{error}");
        }
    }

    #[test]
    fn retry_after_holds_seconds_or_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("3", Some(3)),
            ("Thu, 01 Jan 2026 00:00:07 GMT", Some(7)),
            ("Wed, 31 Dec 2025 00:00:07 GMT", None),
            ("-1", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
