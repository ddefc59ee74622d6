mod generate;
mod schedulers;

use std::iter::successors;

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;
use laterq_core::{Millis, format_time, parse_time, parse_time_zone, timestamp};

use super::*;

/// A Friday.
const NEW_YEAR: &str = "2027-01-01T00:00Z";

fn ticks(pattern: &Pattern, zone: &TimeZone, from: Millis) -> impl Iterator<Item = Millis> {
    successors(pattern.after(from, zone), |&tick| pattern.after(tick, zone))
}

fn millis(time: &str) -> Millis {
    parse_time("time", time, None).unwrap()
}

/// The first three ticks of 2027, as `MM-DD`.
fn first_days(expression: &str, dialect: Option<Dialect>) -> String {
    let (pattern, zone) = (parse(expression, dialect).unwrap(), TimeZone::UTC);
    let ticks = ticks(&pattern, &zone, millis(NEW_YEAR)).take(3);
    ticks.map(|tick| format_time(tick)[5..10].to_owned()).collect::<Vec<_>>().join(" ")
}

fn agreement(expression: &str) -> Result<()> {
    check_agreement(expression, &TimeZone::UTC, millis(NEW_YEAR))
}

#[test]
fn each_dialect_has_its_reading() {
    for (expression, dialect, days) in [
        ("0 0 9 1-7 * MON", Dialect::Spring, "01-04 02-01 03-01"),
        ("0 0 9 1-7 * MON", Dialect::Unix, "01-01 01-02 01-03"),
        ("0 0 9 ? * 6L", Dialect::Quartz, "01-29 02-26 03-26"),
        ("0 0 9 ? * 6L", Dialect::Spring, "01-30 02-27 03-27"),
        ("0 0 9 ? * SAT-MON", Dialect::Quartz, "01-02 01-03 01-04"),
        ("0 9 */2 * MON", Dialect::Unix, "01-11 01-25 02-01"),
        ("0 9 1-31/2 * MON", Dialect::Unix, "01-01 01-03 01-04"),
    ] {
        assert_eq!(first_days(expression, Some(dialect)), days, "{expression} as {dialect:?}");
    }
}

#[test]
fn what_all_schedulers_that_take_it_read_alike_needs_no_dialect() {
    for (expression, days) in [
        ("0 0 9 L-2 * ?", "01-29 02-26 03-29"),
        ("0 0 9 ? * FRI-MON", "01-01 01-02 01-03"),
        ("0 0 9 1 6 ? 2027", "06-01"),
        ("0 0 9 ? * MON-FRI", "01-01 01-04 01-05"),
        ("0 0 9 * * 1", "01-04 01-11 01-18"),
        ("0 0 9 13 * +FRI", "08-13 10-13 04-13"),
        ("0 9 13 * FRI", "01-01 01-08 01-13"),
        ("0 9 */2 * *", "01-01 01-03 01-05"),
        ("0 9 * * 5L", "01-29 02-26 03-26"),
        ("@weekly", "01-03 01-10 01-17"),
    ] {
        assert_eq!(agreement(expression), Ok(()));
        assert_eq!(first_days(expression, None), days, "{expression}");
    }
}

#[test]
fn any_other_is_refused_with_the_ticks_of_each_reading() {
    for (expression, readings) in [
        ("0 0 9 1-7 * MON", ["As unix: 2027-01-01T09:00", "As spring: 2027-01-04T09:00"]),
        ("0 0 9 ? * 6L", ["As spring: 2027-01-30T09:00", "As quartz: 2027-01-29T09:00"]),
        ("0 0 9 * * */2", ["As unix: 2027-01-02T09:00", "As spring: 2027-01-01T09:00"]),
        ("0 9 */2 * MON", ["As unix: 2027-01-11T09:00", "in place of */2: 2027-01-01T09:00"]),
    ] {
        let detail = agreement(expression).unwrap_err().detail;
        assert!(detail.contains("`cron_dialect`"), "{detail}");
        assert!(readings.iter().all(|reading| detail.contains(reading)), "{detail}");
    }
}

#[test]
fn a_dialect_decides_what_a_change_of_the_clocks_does() {
    let zone = parse_time_zone("zone", "Europe/Berlin").unwrap();
    for (dialect, forward, back) in [
        (None, "03-28T01:00", ["10-31T00:30", "11-01T01:30"]),
        (Some(Dialect::Unix), "03-28T01:00", ["10-31T00:30", "11-01T01:30"]),
        (Some(Dialect::Spring), "03-29T00:30", ["10-31T00:30", "10-31T01:30"]),
        (Some(Dialect::Quartz), "03-29T00:30", ["10-31T01:30", "11-01T01:30"]),
    ] {
        let pattern = parse("0 30 2 * * ?", dialect).unwrap();
        let after = |time| ticks(&pattern, &zone, millis(time)).map(format_time);
        assert_eq!(&after("2027-03-27T12:00Z").next().unwrap()[5..16], forward, "{dialect:?}");
        for (tick, expected) in after("2027-10-30T12:00Z").zip(back) {
            assert_eq!(&tick[5..16], expected, "{dialect:?}");
        }
    }
}

#[test]
fn a_step_of_activemq_keeps_its_multiples() {
    assert_eq!(from_activemq("0 9 1 */3 *").unwrap(), "0 9 1 3,6,9,12 *");
    assert_eq!(from_activemq("0/15 8-17 ? * 1-5").unwrap(), "0 8-17 * * 1-5");
    for (expression, cause) in [("5/15 * * * *", "multiples"), ("0 9 13 * 5", "erratic")] {
        assert!(from_activemq(expression).unwrap_err().detail.contains(cause), "{expression}");
    }
}

/// Schedules without a dialect were stored on the strength of croner's own search.
#[test]
fn an_expression_without_a_dialect_ticks_as_croner_finds() {
    let mut compared = 0;
    for case in generate::cases(1_000, generate::unix) {
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
        let read = |rule| parser.fixed_time_rule(rule).build().parse(&case.expression);
        let Ok(mut cron) = read(FixedTimeRule::NoWildcard) else { continue };
        if cron.pattern.hours.values().len() == 24 {
            cron = read(FixedTimeRule::SingleValue).unwrap();
        }
        let (pattern, zone) = (parse(&case.expression, None).unwrap(), case.zone());
        let mut theirs = timestamp(case.from).to_zoned_datetime(zone.clone());
        for tick in ticks(&pattern, &zone, case.from).take(40) {
            theirs = cron.find_next_occurrence(&theirs, false).unwrap();
            assert_eq!(timestamp(tick), theirs.timestamp(), "{case:?}");
            compared += 1;
        }
    }
    assert!(compared > 25_000, "{compared}");
}
