//! Unix cron, with optional seconds and the `L`, `W`, `#` and `+` of its descendants.

use croner::parser::{CronParser, FixedTimeRule, Year};
use croner::{Cron, CronComponent, CronError, JobType, Weekday};

use super::field::Values;
use super::pattern::{ClockChange, Pattern};
use super::refusal::{Parsed, wrong_field_count};

/// As Vixie cron and its heirs in Linux and BSD, which go by the first character of a field: a day
/// field that starts with `*` narrows the other one, and a time that does follows real time.
pub(super) fn parse(expression: &str) -> Parsed<Pattern> {
    let starts_open = |field: &str| field.starts_with(['*', '?', '/']);
    let fields: Vec<_> = expression.split_whitespace().collect();
    let [times @ .., day, _, weekday] = &fields[..] else { return parse_either_day(expression) };
    let is_fixed = !times.iter().any(|field| starts_open(field) || field.starts_with("0/"));
    let cron = read(expression, starts_open(day) || starts_open(weekday))?;
    Ok(pattern(cron, ClockChange::once_if(is_fixed)))
}

/// As POSIX has it: unless one of the day fields is just `*`, a day that matches either ticks.
pub(super) fn parse_either_day(expression: &str) -> Parsed<Pattern> {
    let cron = read(expression, false)?;
    let is_fixed = cron.determine_job_type() == JobType::FixedTime;
    let pattern = pattern(cron, ClockChange::AsItOccurs);
    // A list of hours names fixed times, unless it names them all: that job is hourly.
    let clock_change = ClockChange::once_if(is_fixed && !pattern.has_every_hour());
    Ok(Pattern { clock_change, ..pattern })
}

fn read(expression: &str, needs_both_days: bool) -> Parsed<Cron> {
    // Sloppy ranges are steps such as `0/15`.
    let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).dom_and_dow(needs_both_days);
    parser.build().parse(expression).map_err(|error| match error {
        CronError::ComponentError(cause) | CronError::IllegalCharacters(cause) => {
            cause.trim_end_matches('.').to_owned()
        }
        _ if expression.contains('@') => "it is no name such as @daily".to_owned(),
        _ => wrong_field_count(expression),
    })
}

fn pattern(Cron { pattern }: Cron, clock_change: ClockChange) -> Pattern {
    Pattern {
        seconds: values(&pattern.seconds),
        minutes: values(&pattern.minutes),
        hours: values(&pattern.hours),
        months: values(&pattern.months),
        years: None,
        clock_change,
        days: Box::new(move |date| {
            let weekday = date.weekday().to_sunday_zero_offset() as u32;
            let (year, month, day) = (date.year().into(), date.month() as u32, date.day() as u32);
            let weekday = Weekday::from_days_from_sunday(weekday);
            pattern.day_match(year, month, day, weekday).unwrap_or(false)
        }),
    }
}

fn values(field: &CronComponent) -> Values {
    field.values().into_iter().map(|value| value as i16).collect()
}
