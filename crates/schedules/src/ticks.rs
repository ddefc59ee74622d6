//! The times at which a rule ticks.

use croner::parser::{CronParser, FixedTimeRule, Year};
use croner::{Cron, CronError};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use laterq_core::{DAY_MS, Error, Millis, Result, excerpt, parse_time_zone};

use crate::Rule;

/// Every tick is a durable write, which takes some milliseconds.
const MIN_INTERVAL_MS: i64 = 10;
pub(crate) const TEN_YEARS_MS: i64 = 3_653 * DAY_MS;
const MAX_CRON_BYTES: usize = 1_024;

/// The start of the year 4960. Croner searches until the year 5000, and those 40 years hold every
/// kind of calendar year, so a search from here tells quickly whether a pattern ever matches.
const PROBE_FROM: Millis = 94_355_280_000_000;

pub(crate) enum Ticks {
    Cron { cron: Box<Cron>, zone: TimeZone },
    Every { interval_ms: i64, origin: Millis },
}

impl Ticks {
    /// `origin` is one tick of an `every` rule, whose others lie both after and before it.
    pub fn new(rule: &Rule, origin: Millis) -> Result<Self> {
        match *rule {
            Rule::Cron { ref expression, ref time_zone } => Ok(Self::Cron {
                cron: parse_cron(expression)?.into(),
                zone: parse_time_zone("time_zone", time_zone)?,
            }),
            Rule::Every { interval_ms: ..MIN_INTERVAL_MS } => Err(Error::invalid(format!(
                "every: is too short; the least is {MIN_INTERVAL_MS}ms"
            ))),
            Rule::Every { interval_ms: interval_ms @ ..=TEN_YEARS_MS } => {
                Ok(Self::Every { interval_ms, origin })
            }
            Rule::Every { .. } => Err(Error::invalid("every: is too long; the most is 10 years")),
        }
    }

    pub fn after(&self, time: Millis) -> Option<Millis> {
        match self {
            Self::Cron { cron, zone } => {
                let tick = cron.find_next_occurrence(&whole_second(time, zone)?, false).ok()?;
                Some(tick.timestamp().as_millisecond())
            }
            Self::Every { interval_ms, .. } => self.at_or_before(time)?.checked_add(*interval_ms),
        }
    }

    pub fn at_or_before(&self, time: Millis) -> Option<Millis> {
        match self {
            Self::Cron { cron, zone } => {
                let tick = cron.find_previous_occurrence(&whole_second(time, zone)?, true).ok()?;
                Some(tick.timestamp().as_millisecond())
            }
            Self::Every { interval_ms, origin } => {
                time.checked_sub(time.checked_sub(*origin)?.rem_euclid(*interval_ms))
            }
        }
    }
}

pub(crate) fn validate(rule: &Rule) -> Result<()> {
    match Ticks::new(rule, 0)?.after(PROBE_FROM) {
        Some(_) => Ok(()),
        None => Err(Error::invalid(
            "cron: never fires, as no date and time matches it; check the day and the month",
        )),
    }
}

fn parse_cron(expression: &str) -> Result<Cron> {
    if expression.len() > MAX_CRON_BYTES {
        return Err(Error::invalid(format!(
            "cron: is longer than {MAX_CRON_BYTES} bytes; use ranges and steps"
        )));
    }
    let parse = |fixed_time_rule| {
        // Sloppy ranges are the `0/15` of Quartz and Spring.
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
        let parsed = parser.fixed_time_rule(fixed_time_rule).build().parse(expression);
        parsed.map_err(|error| bad_cron(expression, error))
    };
    // A list of hours names fixed times, unless it names them all: that job is hourly.
    let cron = parse(FixedTimeRule::NoWildcard)?;
    if cron.pattern.hours.values().len() == 24 {
        parse(FixedTimeRule::SingleValue)
    } else {
        Ok(cron)
    }
}

fn bad_cron(expression: &str, error: CronError) -> Error {
    let fields = expression.split_whitespace().count();
    let cause = match error {
        CronError::ComponentError(cause) | CronError::IllegalCharacters(cause) => {
            format!("is not valid ({})", cause.trim_end_matches('.').replace(char::is_control, "?"))
        }
        _ if matches!(fields, 5 | 6) || expression.contains('@') => "is not valid".to_owned(),
        _ => format!("has {fields} fields"),
    };
    Error::invalid(format!(
        "cron: {} {cause}; write minute (0-59), hour (0-23), day (1-31), month (1-12) and \
         weekday (0-7), with seconds before them if you need those",
        excerpt(expression)
    ))
}

fn whole_second(time: Millis, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(Timestamp::from_second(time.div_euclid(1000)).ok()?.to_zoned_datetime(zone.clone()))
}

#[cfg(test)]
mod tests {
    use laterq_core::ErrorKind;

    use super::*;

    fn cron(expression: &str, time_zone: &str) -> Rule {
        Rule::Cron { expression: expression.into(), time_zone: time_zone.into() }
    }

    fn millis(time: &str) -> Millis {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    /// The ticks after `from` are `expected`, searching forwards and backwards.
    #[track_caller]
    fn assert_ticks(rule: Rule, from: &str, expected: &[&str]) {
        let ticks = Ticks::new(&rule, 0).unwrap();
        let mut previous = None;
        for tick in expected.iter().map(|time| millis(time)) {
            assert_eq!(ticks.after(previous.unwrap_or(millis(from))), Some(tick));
            assert_eq!(ticks.after(tick - 1), Some(tick));
            assert_eq!(ticks.at_or_before(tick), Some(tick));
            assert!(previous.is_none() || ticks.at_or_before(tick - 1) == previous);
            previous = Some(tick);
        }
    }

    #[test]
    fn a_fixed_time_in_a_gap_runs_once_at_its_end() {
        let ticks = ["2027-03-13T07:30Z", "2027-03-14T07:00Z", "2027-03-15T06:30Z"];
        assert_ticks(cron("30 2 * * *", "America/New_York"), "2027-03-13T00:00Z", &ticks);
        let ticks = ["2027-03-14T07:00Z", "2027-03-14T18:15Z"];
        assert_ticks(cron("15,45 2,14 * * *", "America/New_York"), "2027-03-14T00:00Z", &ticks);
    }

    #[test]
    fn a_fixed_time_in_an_overlap_runs_once() {
        let ticks = ["2027-11-07T08:30Z", "2027-11-08T09:30Z"];
        assert_ticks(cron("30 1 * * *", "America/Los_Angeles"), "2027-11-07T00:00Z", &ticks);
    }

    #[test]
    fn an_hourly_job_follows_real_time() {
        for expression in ["0 * * * *", "0 0-23 * * *", "@hourly"] {
            let rule = cron(expression, "America/Los_Angeles");
            let ticks = ["2027-11-07T08:00Z", "2027-11-07T09:00Z", "2027-11-07T10:00Z"];
            assert_ticks(rule.clone(), "2027-11-07T07:00Z", &ticks);
            let ticks = ["2027-03-14T09:00Z", "2027-03-14T10:00Z", "2027-03-14T11:00Z"];
            assert_ticks(rule, "2027-03-14T08:00Z", &ticks);
        }
    }

    #[test]
    fn a_sixth_field_is_the_seconds() {
        let ticks = ["2027-01-01T00:00:20Z", "2027-01-01T00:00:40Z"];
        assert_ticks(cron("0/20 * * * * ?", "UTC"), "2027-01-01T00:00:00.5Z", &ticks);
    }

    #[test]
    fn rare_dates_are_accepted() {
        assert_eq!(millis("4960-01-01T00:00Z"), PROBE_FROM);
        for weekday in 0..7 {
            assert_eq!(validate(&cron(&format!("0 0 29 2 +{weekday}"), "UTC")), Ok(()));
        }
        let ticks = ["2028-02-29T00:00Z", "2032-02-29T00:00Z"];
        assert_ticks(cron("0 0 29 2 *", "UTC"), "2027-01-01T00:00Z", &ticks);
    }

    #[test]
    fn a_bad_rule_is_refused_by_the_name_of_its_field() {
        let expressions = ["0 0 31 4 *", "", "* * * *", "0 0 0 1 1 * 2030", "61 * * * *", "订单"];
        let steps = ["*/0 * * * *", "59/65535 * * * *", "@reboot"];
        let crons = expressions.into_iter().chain(steps).map(|text| (cron(text, "UTC"), "cron:"));
        let others = [
            (cron(&"1,".repeat(600), "UTC"), "cron:"),
            // Every match falls into the gap of the spring change.
            (cron("* 2 * 3 0#2", "America/New_York"), "cron:"),
            (cron("* * * * *", "Mars/Olympus"), "time_zone:"),
            (Rule::Every { interval_ms: 9 }, "every:"),
            (Rule::Every { interval_ms: i64::MAX }, "every:"),
        ];
        for (rule, field) in crons.chain(others) {
            let error = validate(&rule).expect_err(&format!("{rule:?}"));
            assert_eq!(error.kind, ErrorKind::InvalidRequest);
            assert!(error.detail.starts_with(field), "{rule:?}: {error}");
        }
    }
}
