//! Durations and times as arguments. Text is judged by the server, like any other field.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use laterq_api::Time;

/// A length of time: a [`Duration`], or text such as `"30m"` and `"1h 30m"`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span(String);

/// An instant: a [`SystemTime`], a [`jiff::Timestamp`], a reply's [`Time`], or RFC 3339 text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Moment(String);

/// Where a group starts, or seeks to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest message that is retained.
    Earliest,
    /// Past everything that is due already.
    Now,
    /// The first message due at or after this time.
    At(Moment),
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(format!("{}ms", millis_rounded_up(duration)))
    }
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Time::from_millis(millis_rounded_up(since_epoch)).into()
    }
}

macro_rules! from_text {
    ($target:ident: $($source:ty),+) => {
        $(impl From<$source> for $target {
            fn from(value: $source) -> Self {
                Self(value.to_string())
            }
        })+

        impl From<$target> for String {
            fn from(value: $target) -> Self {
                value.0
            }
        }
    };
}

from_text!(Span: &str, String, jiff::SignedDuration);
from_text!(Moment: &str, String, Time, jiff::Timestamp);

impl From<Position> for String {
    fn from(position: Position) -> Self {
        match position {
            Position::Earliest => "earliest".to_owned(),
            Position::Now => "now".to_owned(),
            Position::At(moment) => moment.0,
        }
    }
}

pub(crate) fn span_text(span: impl Into<Span>) -> String {
    span.into().0
}

/// Rounding down would make a message early.
fn millis_rounded_up(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_of_a_millisecond_round_up() {
        let fraction = Duration::from_micros(1_001);
        assert_eq!(Span::from(fraction), "2ms".into());
        assert_eq!(Moment::from(UNIX_EPOCH + fraction), "1970-01-01T00:00:00.002Z".into());
    }
}
