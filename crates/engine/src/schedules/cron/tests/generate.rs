//! Seeded expressions, zones and times. Most expressions are valid, and some just miss.

use fastrand::Rng;
use jiff::tz::TimeZone;
use laterq_core::{DAY_MS, HOUR_MS, Millis, parse_time_zone, timestamp};

use crate::schedules::cron::field::{DAY, Field, HOUR, MINUTE, MONTH, SECOND};

const YEAR_2027: Millis = 1_798_761_600_000;
/// Santiago changes its clocks at midnight, and Lord Howe by half an hour.
const ZONES: [&str; 7] = [
    "UTC",
    "Asia/Kolkata",
    "America/New_York",
    "Europe/Berlin",
    "Australia/Sydney",
    "America/Santiago",
    "Australia/Lord_Howe",
];
const WEEKDAY: Field = Field {
    words: &["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"],
    ..Field::new("weekday", 0, 7)
};

#[derive(Debug)]
pub struct Case {
    pub expression: String,
    pub zone_name: &'static str,
    pub from: Millis,
}

impl Case {
    pub fn zone(&self) -> TimeZone {
        parse_time_zone("zone", self.zone_name).unwrap()
    }
}

/// Every other case starts shortly before the clocks change.
pub fn cases(count: usize, expression: fn(&mut Rng) -> String) -> Vec<Case> {
    let seed = std::env::var("LATERQ_CRON_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("LATERQ_CRON_SEED={seed}");
    let rng = &mut Rng::with_seed(seed);
    let case = |_| {
        let from = YEAR_2027 + rng.i64(0..1_500 * DAY_MS / 1000) * 1000;
        let zone_name = rng.choice(ZONES).unwrap();
        let mut case = Case { expression: expression(rng), zone_name, from };
        if let Some(change) = case.zone().following(timestamp(from)).next().filter(|_| rng.bool()) {
            case.from = change.timestamp().as_millisecond() - rng.i64(2..6) * HOUR_MS;
        }
        case
    };
    (0..count).map(case).collect()
}

pub fn unix(rng: &mut Rng) -> String {
    let seconds = if rng.bool() { field(rng, SECOND) } else { String::new() };
    let (times, day, month) = (times(rng), day(rng), sparse(rng, MONTH));
    let and = if rng.u8(..8) == 0 { "+" } else { "" };
    format!("{seconds} {times} {day} {month} {and}{}", weekday(rng))
}

pub fn spring(rng: &mut Rng) -> String {
    if rng.u8(..100) == 0 {
        return rng.choice(["@hourly", "@daily", "@weekly", "@Monthly", "@yearly"]).unwrap().into();
    }
    let (seconds, times) = (seconds(rng), times(rng));
    format!("{seconds} {times} {} {} {}", day(rng), sparse(rng, MONTH), weekday(rng))
}

pub fn quartz(rng: &mut Rng) -> String {
    let (day, weekday) = match rng.u8(..21) {
        0..10 => (day(rng), "?".to_owned()),
        10..20 => ("?".to_owned(), weekday(rng)),
        _ => (day(rng), weekday(rng)),
    };
    let year = match rng.u8(..8) {
        0 => field(rng, Field::new("year", 2026, 2036)),
        _ => String::new(),
    };
    format!("{} {} {day} {} {weekday} {year}", seconds(rng), times(rng), sparse(rng, MONTH))
}

pub fn activemq(rng: &mut Rng) -> String {
    let [month, weekday] = [MONTH, WEEKDAY].map(|it| sparse(rng, Field { words: &[], ..it }));
    format!("{} {} {month} {weekday}", times(rng), sparse(rng, DAY))
}

fn seconds(rng: &mut Rng) -> String {
    if rng.u8(..5) == 0 { field(rng, SECOND) } else { "0".to_owned() }
}

/// The minute and the hour, which is often one at which clocks change.
fn times(rng: &mut Rng) -> String {
    let minute = if rng.bool() { field(rng, MINUTE) } else { value(rng, MINUTE) };
    let hour = if rng.u8(..3) == 0 { rng.u8(..4).to_string() } else { field(rng, HOUR) };
    format!("{minute} {hour}")
}

fn day(rng: &mut Rng) -> String {
    match rng.u8(..24) {
        0 => "L".to_owned(),
        1 => "LW".to_owned(),
        2 => format!("L-{}", value(rng, DAY)),
        3 => format!("L-{}W", value(rng, DAY)),
        4 | 5 => format!("{}W", value(rng, DAY)),
        6 => format!("{},{}", day(rng), day(rng)),
        7 => "?".to_owned(),
        _ => sparse(rng, DAY),
    }
}

fn weekday(rng: &mut Rng) -> String {
    match rng.u8(..24) {
        0 => "L".to_owned(),
        1 | 2 => format!("{}L", value(rng, WEEKDAY)),
        3 | 4 => format!("{}#{}", value(rng, WEEKDAY), rng.u8(1..=5)),
        5 => format!("{},{}", weekday(rng), weekday(rng)),
        6 => "?".to_owned(),
        _ => sparse(rng, WEEKDAY),
    }
}

fn sparse(rng: &mut Rng, kind: Field) -> String {
    if rng.u8(..5) < 3 { "*".to_owned() } else { field(rng, kind) }
}

fn field(rng: &mut Rng, kind: Field) -> String {
    let step = rng.i16(1..=kind.count() / 2);
    match rng.u8(..12) {
        0 | 1 => "*".to_owned(),
        2 | 3 => format!("*/{step}"),
        4 => format!("{}/{step}", value(rng, kind)),
        5 | 6 => range(rng, kind),
        7 => format!("{}/{step}", range(rng, kind)),
        8 | 9 => format!("{},{}", value(rng, kind), field(rng, kind)),
        _ => value(rng, kind),
    }
}

/// About one in five runs backwards.
fn range(rng: &mut Rng, kind: Field) -> String {
    let mut bounds = [(); 2].map(|()| rng.i16(kind.least..=kind.most));
    if rng.u8(..5) < 3 {
        bounds.sort_unstable();
    }
    let in_words = rng.bool();
    bounds.map(|bound| written(bound, kind, in_words)).join("-")
}

fn value(rng: &mut Rng, kind: Field) -> String {
    let beyond = i16::from(rng.u8(..10) == 0);
    written(rng.i16(kind.least..=kind.most + beyond), kind, rng.bool())
}

fn written(value: i16, kind: Field, in_words: bool) -> String {
    let word = (1..).zip(kind.words).find(|&(named, _)| named == value && in_words);
    word.map_or_else(|| value.to_string(), |(_, word)| word.to_string())
}
