//! Whether an expression without a dialect means the same to every scheduler that takes it.

use std::iter::successors;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use laterq_core::{Millis, Result, format_time, timestamp};

use super::pattern::Pattern;
use super::refusal::refusal;
use super::unix;
use crate::schedules::Dialect;

/// The calendar repeats after 28 years.
const DAYS_TO_COMPARE: usize = 28 * 366;
const TICKS_TO_SHOW: usize = 3;

/// Compares the times on a wall clock. What happens when clocks change is not the expression's.
pub(crate) fn check_agreement(expression: &str, zone: &TimeZone, now: Millis) -> Result<()> {
    let today = zone.to_datetime(timestamp(now)).date();
    let mut readings: Vec<_> = [Dialect::Unix, Dialect::Spring, Dialect::Quartz]
        .into_iter()
        .filter_map(|dialect| Some((dialect.name(), dialect.read(expression).ok()?)))
        .collect();
    // Unix crons differ among themselves on a step in a day field.
    let mut day_fields = expression.split_whitespace().rev().step_by(2).take(2);
    if day_fields.any(|field| field.contains('/'))
        && let Ok(either) = unix::parse_either_day(expression)
        && readings.iter().all(|(_, other)| first_difference(&either, other, today).is_some())
    {
        readings.push(("unix, with a range such as 1-31/2 in place of */2", either));
    }
    let Some(((_, first), others)) = readings.split_first() else { return Ok(()) };
    let differences = others.iter().filter_map(|(_, other)| first_difference(first, other, today));
    let Some(date) = differences.min() else { return Ok(()) };

    let mut cause = format!(
        "means different times to different schedulers, first on {date}; \
         set `cron_dialect` to the one that it was written for"
    );
    for (name, pattern) in &readings {
        let ticks = successors(pattern.after(now, zone), |&tick| pattern.after(tick, zone));
        let ticks: Vec<_> = ticks.take(TICKS_TO_SHOW).map(format_time).collect();
        let ticks = if ticks.is_empty() { "never".to_owned() } else { ticks.join(", ") };
        cause += &format!(". As {name}: {ticks}");
    }
    Err(refusal(expression, &cause))
}

fn first_difference(one: &Pattern, other: &Pattern, from: Date) -> Option<Date> {
    let times_differ = one.times_of_day() != other.times_of_day();
    successors(Some(from), |date| date.tomorrow().ok()).take(DAYS_TO_COMPARE).find(|&date| {
        let ticks = one.has_date(date);
        ticks != other.has_date(date) || (ticks && times_differ)
    })
}
