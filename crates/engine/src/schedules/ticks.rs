//! The times at which a rule ticks.

use jiff::tz::TimeZone;
use laterq_core::{DAY_MS, Error, Millis, Result, SECOND_MS, parse_time_zone};

use crate::schedules::Rule;
use crate::schedules::cron::{self, Pattern};

/// Every tick is a durable write, which takes some milliseconds.
const MIN_INTERVAL_MS: i64 = 10;
pub(crate) const TEN_YEARS_MS: i64 = 3_653 * DAY_MS;

pub(crate) enum Ticks {
    Cron { pattern: Pattern, zone: TimeZone },
    Every { interval_ms: i64, origin: Millis },
}

impl Ticks {
    /// `origin` is one tick of an `every` rule, whose others lie both after and before it.
    pub fn new(rule: &Rule, origin: Millis) -> Result<Self> {
        match *rule {
            Rule::Cron { ref expression, ref time_zone, dialect } => Ok(Self::Cron {
                pattern: cron::parse(expression, dialect)?,
                // A stored schedule may name a zone that only the host knows, such as `localtime`.
                zone: parse_time_zone("time_zone", time_zone)
                    .or_else(|error| TimeZone::get(time_zone).map_err(|_| error))?,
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
            Self::Cron { pattern, zone } => pattern.after(time, zone),
            Self::Every { interval_ms, .. } => self.at_or_before(time)?.checked_add(*interval_ms),
        }
    }

    pub fn at_or_before(&self, time: Millis) -> Option<Millis> {
        match self {
            Self::Cron { .. } => self.search_back(time),
            Self::Every { interval_ms, origin } => {
                time.checked_sub(time.checked_sub(*origin)?.rem_euclid(*interval_ms))
            }
        }
    }

    /// Bisects for the last moment whose next tick is not after `time`.
    fn search_back(&self, time: Millis) -> Option<Millis> {
        let next = |from: Millis| self.after(from).filter(|&tick| tick <= time);
        let mut spans = (0..32).map(|doublings| SECOND_MS << doublings);
        let mut tick = spans.find_map(|span| next(time - span))?;
        let mut none_after = time;
        while none_after - tick >= SECOND_MS {
            let middle = tick.midpoint(none_after);
            match next(middle) {
                Some(later) => tick = later,
                None => none_after = middle,
            }
        }
        Some(tick)
    }
}

/// What is `stored` already is not judged again: it keeps its reading, and may have run out.
pub(crate) fn validate(rule: &Rule, stored: Option<&Rule>, now: Millis) -> Result<()> {
    if stored == Some(rule) {
        return Ok(());
    }
    let ticks = Ticks::new(rule, 0)?;
    if let Rule::Cron { expression, time_zone, dialect } = rule {
        let zone = parse_time_zone("time_zone", time_zone)?;
        let is_stored = matches!(
            stored,
            Some(Rule::Cron { expression: same, dialect: None, .. }) if same == expression
        );
        if dialect.is_none() && !is_stored {
            cron::check_agreement(expression, &zone, now)?;
        }
    }
    match ticks.after(now) {
        Some(_) => Ok(()),
        None => Err(Error::invalid(
            "cron: never fires, as no date and time to come matches it; check the day and the month",
        )),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use laterq_core::ErrorKind;

    use super::*;

    fn cron(expression: &str, time_zone: &str) -> Rule {
        Rule::Cron { expression: expression.into(), time_zone: time_zone.into(), dialect: None }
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
        let now = millis("2088-03-01T00:00Z");
        for weekday in 0..7 {
            assert_eq!(validate(&cron(&format!("0 0 29 2 +{weekday}"), "UTC"), None, now), Ok(()));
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
            (cron("* * * * *", "localtime"), "time_zone:"),
            (cron("* * * * *", "Mars/Olympus"), "time_zone:"),
            (Rule::Every { interval_ms: 9 }, "every:"),
            (Rule::Every { interval_ms: i64::MAX }, "every:"),
        ];
        for (rule, field) in crons.chain(others) {
            let error =
                validate(&rule, None, millis("2027-01-01T00:00Z")).expect_err(&format!("{rule:?}"));
            assert_eq!(error.kind, ErrorKind::InvalidRequest);
            assert!(error.detail.starts_with(field), "{rule:?}: {error}");
        }
    }
}
