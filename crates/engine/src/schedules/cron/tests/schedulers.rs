//! The same ticks as Spring, Quartz and ActiveMQ, or a refusal that says why.

use std::fmt::Write;
use std::path::Path;

use laterq_core::{DAY_MS, HOUR_MS, Millis, Result, format_time, timestamp};
use laterq_services::tools::{java_program, output};

use super::generate::{self, Case, cases};
use crate::schedules::cron::{Pattern, parse};
use crate::schedules::{Dialect, from_activemq};

const LIBRARIES: [&str; 3] = [
    "org.springframework:spring-context:7.1.0",
    "org.quartz-scheduler:quartz:2.5.2",
    "org.apache.activemq:activemq-client:6.3.3",
];
const CASES: usize = 3_000;
const TICKS: usize = 40;
/// The year 2060. Java's zone rules and the schedulers' searches do not reach for ever.
const HORIZON: Millis = 2_840_140_800_000;

#[test]
#[ignore = "needs Java"]
fn spring() {
    compare("spring", generate::spring, |text| parse(text, Some(Dialect::Spring)));
}

#[test]
#[ignore = "needs Java"]
fn quartz() {
    compare("quartz", generate::quartz, |text| parse(text, Some(Dialect::Quartz)));
}

#[test]
#[ignore = "needs Java"]
fn activemq() {
    compare("activemq", generate::activemq, |it| parse(&from_activemq(it)?, Some(Dialect::Unix)));
}

fn compare(
    scheduler: &str,
    expression: fn(&mut fastrand::Rng) -> String,
    read: fn(&str) -> Result<Pattern>,
) {
    let cases = cases(CASES, expression);
    let (mut same, mut malformed, mut slips) = (0, 0, 0);
    for (case, theirs) in cases.iter().zip(ask(scheduler, &cases)) {
        match (read(&case.expression), theirs) {
            (Err(_), None) => {}
            // Each scheduler takes some malformed ones, such as `?` in a list.
            (Err(refusal), Some(_)) => {
                malformed += usize::from(!refusal.detail.contains("erratic"))
            }
            (Ok(_), None) => panic!("{scheduler} refuses {case:?}"),
            (Ok(pattern), Some(theirs)) if has_same_ticks(scheduler, case, &pattern, &theirs) => {
                same += 1;
            }
            (Ok(_), Some(_)) => slips += 1,
        }
    }
    println!("{scheduler}: {same} the same, {slips} with a slip, {malformed} malformed");
    assert!(same > CASES / 2 && slips < CASES / 10 && malformed < CASES / 50);
}

/// `false` if they differ only where the scheduler slips at a change of the clocks, to a time that
/// the expression does not name or past one that it does. Any other difference panics.
fn has_same_ticks(scheduler: &str, case: &Case, pattern: &Pattern, theirs: &[Millis]) -> bool {
    let zone = case.zone();
    let ours_after = |time| pattern.after(time, &zone).filter(|&tick| tick < HORIZON);
    // Spring and Quartz expect changes of a whole hour. ActiveMQ expects none.
    let may_slip = |from: Millis, to: Option<Millis>| {
        let change = zone.following(timestamp(from - DAY_MS)).next();
        (scheduler == "activemq" || case.zone_name.ends_with("Howe"))
            && change.zip(to).is_some_and(|(it, to)| it.timestamp() <= timestamp(to + HOUR_MS))
    };
    let mut is_same = true;
    let mut previous = case.from;
    for index in 0..TICKS {
        let (ours, their) = (ours_after(previous), theirs.get(index).copied());
        // Quartz and ActiveMQ carry the time at which they start into their first day.
        let starts_late = |(ours, their): (Millis, Millis)| {
            scheduler != "spring" && their - ours < DAY_MS && ours_after(their - 1) == Some(their)
        };
        if ours != their && !(index == 0 && ours.zip(their).is_some_and(starts_late)) {
            let [after, ours_text, theirs_text] =
                [Some(previous), ours, their].map(|it| it.map(format_time));
            assert!(
                may_slip(previous, their),
                "{case:?}: after {after:?} comes {ours_text:?}, but {scheduler} has {theirs_text:?}"
            );
            is_same = false;
        }
        let Some(their) = their else { break };
        previous = their;
    }
    is_same
}

/// The scheduler's ticks for each case; `None` if it refuses the expression.
fn ask(scheduler: &str, cases: &[Case]) -> Vec<Option<Vec<Millis>>> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/java");
    let program = java_program("schedulers", &sources, &LIBRARIES).unwrap();
    let mut questions = String::new();
    for Case { expression, zone_name, from } in cases {
        writeln!(questions, "{scheduler}\t{zone_name}\t{from}\t{TICKS}\t{expression}").unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, questions).unwrap();
    let answers = output(program.command("Schedulers").arg(file.path())).unwrap();
    assert_eq!(answers.lines().count(), cases.len());
    let read = |line: &str| {
        let ticks = line.split_whitespace().map(|tick| tick.parse().unwrap());
        (line != "refused").then(|| ticks.take_while(|&tick| tick < HORIZON).collect())
    };
    answers.lines().map(read).collect()
}
