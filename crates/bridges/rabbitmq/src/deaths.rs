//! The `x-death` header, which says where a message was dead-lettered, and by which consumers count their retries.

use std::time::{SystemTime, UNIX_EPOCH};

use lapin::types::{AMQPValue, FieldArray, ShortString};
use laterq_core::{Millis, SECOND_MS};
use laterq_relay::Due;

use crate::envelope::{CC, Envelope, Headers, as_text, text};

const X_DEATH: &str = "x-death";
/// From 4.0 the broker starts `x-death` afresh for a message that a client has published, as the
/// bridge does on every round. This copy carries the counts across.
const EARLIER: &str = "x-laterq-death";

pub(crate) struct Death {
    pub queue: String,
    /// No earlier than it happened.
    pub at: Millis,
}

/// An entry's time may be that of its first round, so a later round has no known time.
pub(crate) fn latest(headers: &Headers) -> Option<Death> {
    let death = headers.get(X_DEATH)?.as_array()?.as_slice().first()?.as_field_table()?.inner();
    let seconds = death.get("time").and_then(AMQPValue::as_timestamp).filter(|_| count(death) == 1);
    Some(Death {
        queue: death.get("queue").and_then(as_text).unwrap_or_default(),
        at: seconds.map_or(Millis::MAX, end_of_second),
    })
}

/// Makes a message as it was before the broker dead-lettered it from `queue`, and says if it had.
pub(crate) fn undo(envelope: &mut Envelope, queue: &str) -> bool {
    if latest(&envelope.headers).is_none_or(|death| death.queue != queue) {
        return false;
    }
    let headers = &mut envelope.headers;
    let mut deaths = take(headers, X_DEATH).into_iter();
    let expiration = deaths.next().and_then(|death| as_text(death.get("original-expiration")?));
    envelope.expiration = expiration.and_then(|text| ShortString::try_new(text).ok());
    if deaths.len() > 0 {
        headers.insert(X_DEATH.into(), add_up(deaths));
    }
    for start in ["x-first-death-", "x-last-death-"] {
        if headers.get(format!("{start}queue").as_str()) == Some(&text(queue)) {
            headers.retain(|name, _| !name.as_str().starts_with(start));
        }
    }
    true
}

/// Does to a message what its expiry in `queue` would have done.
pub(crate) fn record_expiry(
    envelope: &mut Envelope,
    queue: &str,
    exchange: &str,
    due: Option<Due>,
) {
    let delay_ms = if let Some(Due::After { delay_ms, .. }) = due { delay_ms } else { 0 };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut routing_keys = vec![text(envelope.routing_key.as_str())];
    let copies = envelope.headers.get(CC).and_then(AMQPValue::as_array);
    routing_keys.extend(copies.into_iter().flat_map(|keys| keys.as_slice()).cloned());
    let mut expiry = Headers::from([
        ("queue".into(), text(queue)),
        ("reason".into(), text("expired")),
        ("count".into(), AMQPValue::LongLongInt(1)),
        ("time".into(), AMQPValue::Timestamp(now.as_secs() + delay_ms.unsigned_abs() / 1000)),
        ("exchange".into(), text(exchange)),
        ("routing-keys".into(), AMQPValue::FieldArray(routing_keys.into())),
    ]);
    if let Some(expiration) = envelope.expiration.take() {
        expiry.insert("original-expiration".into(), text(expiration.as_str()));
    }

    let headers = &mut envelope.headers;
    let (current, mut earlier) = (take(headers, X_DEATH), take(headers, EARLIER));
    if current.iter().any(|death| is_same(death, &expiry)) {
        // The last round's entry is still there, so nothing was started afresh.
        earlier.clear();
    }
    let deaths = add_up([expiry].into_iter().chain(current).chain(earlier));
    headers.insert(EARLIER.into(), deaths.clone());
    headers.insert(X_DEATH.into(), deaths);
    for (field, value) in [("queue", queue), ("reason", "expired"), ("exchange", exchange)] {
        headers.entry(format!("x-first-death-{field}").into()).or_insert_with(|| text(value));
        headers.insert(format!("x-last-death-{field}").into(), text(value));
    }
}

pub(crate) fn end_of_second(seconds: u64) -> Millis {
    Millis::try_from(seconds).unwrap_or(Millis::MAX).saturating_add(1).saturating_mul(SECOND_MS)
}

/// One entry for each queue and reason: the newest, with the sum of the counts.
fn add_up(newest_first: impl Iterator<Item = Headers>) -> AMQPValue {
    let mut deaths: Vec<Headers> = Vec::new();
    for death in newest_first {
        match deaths.iter_mut().find(|newer| is_same(newer, &death)) {
            Some(newer) => {
                let sum = count(newer).saturating_add(count(&death));
                newer.insert("count".into(), AMQPValue::LongLongInt(sum));
            }
            None => deaths.push(death),
        }
    }
    let tables = deaths.into_iter().map(|death| AMQPValue::FieldTable(death.into()));
    AMQPValue::FieldArray(FieldArray::from(tables.collect::<Vec<_>>()))
}

fn take(headers: &mut Headers, name: &str) -> Vec<Headers> {
    let Some(AMQPValue::FieldArray(deaths)) = headers.remove(name) else { return Vec::new() };
    let tables = deaths.as_slice().iter().filter_map(AMQPValue::as_field_table);
    tables.map(|table| table.inner().clone()).collect()
}

fn is_same(one: &Headers, other: &Headers) -> bool {
    ["queue", "reason"].iter().all(|&field| one.get(field) == other.get(field))
}

fn count(death: &Headers) -> i64 {
    death.get("count").and_then(as_text).and_then(|count| count.parse().ok()).unwrap_or(1)
}
