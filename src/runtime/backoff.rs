//! The growing pause between attempts at something that keeps failing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// After this many doublings, any pause has reached its limit.
const MOST_DOUBLINGS: usize = 40;

/// Returns the pause after so many failures in a row: `first` after one, and then twice as long
/// each time, up to `longest`.
pub fn after(failures: usize, first: Duration, longest: Duration) -> Duration {
    let builder = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
    let pauses = builder.with_max_times(failures.min(MOST_DOUBLINGS)).build();
    pauses.last().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_limit() {
        let second = Duration::from_secs(1);
        let pauses = [0, 1, 2, 3, 4, 5, usize::MAX].map(|count| after(count, second, second * 10));
        assert_eq!(pauses, [0, 1, 2, 4, 8, 10, 10].map(Duration::from_secs));
    }
}
