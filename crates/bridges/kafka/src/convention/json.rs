//! The JSON envelope that Spring applications put on a delay topic:
//! `{messageId, topic, content, delayTime, createTime, expireTime, retryCount}`.

use laterq_core::excerpt;
use laterq_relay::{Arrival, Due};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::record::Record;

const EXPIRE_TIME: &str = "expireTime";

/// A field that is null is absent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    message_id: Option<&'a RawValue>,
    #[serde(borrow)]
    topic: Option<&'a RawValue>,
    #[serde(borrow)]
    expire_time: Option<&'a RawValue>,
    #[serde(borrow)]
    delay_time: Option<&'a RawValue>,
}

/// Leaves both as they are if the value is no envelope. The value is always forwarded whole.
pub fn read(arrival: &mut Arrival, outgoing: &mut Record) -> Result<(), String> {
    let value = arrival.body.bytes.clone();
    if !value.trim_ascii_start().starts_with(b"{") {
        return Ok(());
    }
    let Envelope { message_id, topic, expire_time, delay_time } =
        match serde_json::from_slice(&value) {
            Ok(envelope) => envelope,
            Err(cause) if String::from_utf8_lossy(&value).contains(EXPIRE_TIME) => {
                return Err(format!(
                    "value: has an `{EXPIRE_TIME}`, but is not valid JSON: {cause}"
                ));
            }
            Err(_) => return Ok(()),
        };
    let marks = [message_id, topic, expire_time.or(delay_time)];
    if marks.iter().flatten().count() < 2 {
        return Ok(());
    }

    let at = expire_time.and_then(|time| scalar(time)?.parse().ok()).ok_or_else(|| {
        let given = expire_time.map_or("is missing".into(), |time| {
            format!("{} is not a whole number", excerpt(time.get()))
        });
        format!("{EXPIRE_TIME}: {given}; give milliseconds since 1970")
    })?;
    arrival.due = Some(Due::At { field: EXPIRE_TIME, at });
    arrival.target = text("topic", topic)?;
    if let Some(id) = text("messageId", message_id)? {
        outgoing.key = Some(id.clone().into());
        arrival.key = Some(id);
    }
    Ok(())
}

fn text(field: &str, value: Option<&RawValue>) -> Result<Option<String>, String> {
    let read = |value: &RawValue| {
        let refusal = || format!("{field}: {} is not a name; give text", excerpt(value.get()));
        scalar(value).filter(|text| !text.is_empty()).ok_or_else(refusal)
    };
    value.map(read).transpose()
}

/// A string, or a number as it is written. Java's longs are often sent as strings.
fn scalar(value: &RawValue) -> Option<String> {
    let json = value.get();
    let is_number = json.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    if is_number { Some(json.to_owned()) } else { serde_json::from_str(json).ok() }
}
