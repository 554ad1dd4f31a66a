//! Points in time.

use std::time::Duration;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// A local time as the record files spell it: `2026-03-09T22:36:57+0900`.
pub fn stamp(at: Millis) -> String {
    jiff::Timestamp::from_millisecond(at)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%dT%H:%M:%S%z")
        .to_string()
}

/// The time that is left until `at`, if any.
pub fn until(at: Millis) -> Duration {
    Duration::from_millis(elapsed_ms(now(), at))
}

/// It is 0 where the clock was set back in between.
pub fn elapsed_ms(from: Millis, to: Millis) -> u64 {
    to.saturating_sub(from).max(0).unsigned_abs()
}
