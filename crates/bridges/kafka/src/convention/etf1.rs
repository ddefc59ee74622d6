//! The records of etf1's kafka-message-scheduler. A record's key names its schedule: a later record
//! with that key replaces it, and a tombstone cancels it.

use data_encoding::HEXLOWER;
use laterq_core::{IfExists, Millis, SECOND_MS, excerpt};
use laterq_relay::{Arrival, Due, header};

use crate::options::Rules;
use crate::record::{Fetched, Record};

const EPOCH: &str = "scheduler-epoch";
const TARGET_TOPIC: &str = "scheduler-target-topic";
const TARGET_KEY: &str = "scheduler-target-key";
/// Keeps a schedule's replacing and cancelling from other messages with the same key.
const TAG: &str = "etf1";
/// From March 1973 to the year 5138. Epoch milliseconds lie above it, and delays below.
const SECONDS: std::ops::Range<i64> = 100_000_000..100_000_000_000;

/// A tombstone has none of the headers. One with a header of laterq's is a record to forward.
pub fn is_schedule(record: &Record) -> bool {
    let is_tombstone = record.value.is_none()
        && record.key.is_some()
        && !record.headers.iter().any(|(name, _)| header::is_own(name));
    is_tombstone || record.headers.iter().any(|(name, _)| name == EPOCH || name == TARGET_TOPIC)
}

/// A compacted topic still holds schedules that the old scheduler has fired.
pub fn has_fired(record: &Record, rules: &Rules) -> bool {
    let is_due_by = |until| record.value.is_some() && due_at(record).is_ok_and(|at| at <= until);
    rules.etf1_fired_until.is_some_and(is_due_by)
}

pub fn read(
    fetched: &Fetched,
    intake: &str,
    arrival: &mut Arrival,
    outgoing: &mut Record,
) -> Result<(), String> {
    let record = &fetched.record;
    let id = record.key.clone().filter(|key| !key.is_empty());
    let id = id.ok_or("key: is missing; give the record a key, which names its schedule")?;
    arrival.key.get_or_insert_with(|| format!("0x{}", HEXLOWER.encode(&id)));
    arrival.headers.push((header::TAG.into(), TAG.into()));
    if record.value.is_none() {
        arrival.cancels = true;
        return Ok(());
    }
    arrival.if_exists = IfExists::Replace;
    arrival.due = Some(Due::At { field: EPOCH, at: due_at(record)? });
    arrival.target = record.header(TARGET_TOPIC).map(|it| String::from_utf8_lossy(it).into());

    outgoing.key = record.header(TARGET_KEY).cloned();
    outgoing.headers.retain(|(name, _)| ![EPOCH, TARGET_TOPIC, TARGET_KEY].contains(&&**name));
    let seconds = fetched.timestamp.unwrap_or_default() / SECOND_MS;
    outgoing.set_header("scheduler-timestamp", seconds.to_string());
    outgoing.set_header("scheduler-key", id);
    outgoing.set_header("scheduler-topic", intake.to_owned());
    Ok(())
}

fn due_at(record: &Record) -> Result<Millis, String> {
    let text = String::from_utf8_lossy(record.header(EPOCH).map_or(&[], |value| value));
    match text.trim().parse() {
        Ok(seconds) if SECONDS.contains(&seconds) => Ok(seconds * SECOND_MS),
        _ => Err(format!("{EPOCH}: {} is not a time; give seconds since 1970", excerpt(&text))),
    }
}
