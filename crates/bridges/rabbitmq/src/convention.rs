//! Reading a delivery: the plugin's `x-delay`, or a wait queue's time to live.

use lapin::message::Delivery;
use lapin::types::AMQPValue;
use laterq_core::{excerpt, format_time};
use laterq_relay::{Arrival, Due, header};

use crate::deaths;
use crate::envelope::{Envelope, Headers};
use crate::options::{Intake, Mode};

const X_DELAY: &str = "x-delay";
/// A quorum queue adds these, about the message's stay in the intake.
const INTAKE_COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub(crate) fn arrival(delivery: &Delivery, intake: &Intake) -> Result<Arrival, String> {
    let mut envelope = Envelope::new(delivery.routing_key.clone(), &delivery.properties);
    envelope.headers.retain(|name, _| !INTAKE_COUNTERS.contains(&name.as_str()));
    let mut arrival = Arrival::new(delivery.data.clone());
    arrival.headers = text_headers(&envelope.headers)?;
    envelope.headers.retain(|name, _| !header::is_own(name.as_str()));

    arrival.due = match intake.mode {
        Mode::Exchange => plugin_delay(&mut envelope.headers)?,
        Mode::WaitQueue { ttl_ms } => {
            let due = time_to_live(&envelope, ttl_ms, &arrival)?;
            deaths::record_expiry(&mut envelope, &intake.queue, delivery.exchange.as_str(), due);
            due
        }
    };
    let message_id = envelope.others.message_id().as_ref().filter(|id| !id.is_empty());
    arrival.id = message_id.filter(|_| intake.unique_message_ids).map(ToString::to_string);
    let unsendable = "properties: one holds a NUL, as a name or short text cannot; remove it";
    arrival.envelope = envelope.encode().ok_or(unsendable)?.into();
    Ok(arrival)
}

pub(crate) fn as_text(value: &AMQPValue) -> Option<String> {
    match value {
        AMQPValue::LongString(text) => String::from_utf8(text.as_bytes().to_vec()).ok(),
        AMQPValue::ByteArray(bytes) => String::from_utf8(bytes.as_slice().to_vec()).ok(),
        AMQPValue::Boolean(flag) => Some(flag.to_string()),
        AMQPValue::ShortShortInt(number) => Some(number.to_string()),
        AMQPValue::ShortShortUInt(number) => Some(number.to_string()),
        AMQPValue::ShortInt(number) => Some(number.to_string()),
        AMQPValue::ShortUInt(number) => Some(number.to_string()),
        AMQPValue::LongInt(number) => Some(number.to_string()),
        AMQPValue::LongUInt(number) => Some(number.to_string()),
        AMQPValue::LongLongInt(number) => Some(number.to_string()),
        AMQPValue::Float(number) => Some(number.to_string()),
        AMQPValue::Double(number) => Some(number.to_string()),
        AMQPValue::Timestamp(seconds) => {
            Some(format_time(i64::try_from(*seconds).ok()?.saturating_mul(1000)))
        }
        _ => None,
    }
}

fn text_headers(headers: &Headers) -> Result<Vec<(String, String)>, String> {
    let mut texts = Vec::new();
    for (name, value) in headers.iter().filter(|(name, _)| name.as_str() != X_DELAY) {
        match as_text(value) {
            Some(text) => texts.push((name.to_string(), text)),
            None if header::is_own(name.as_str()) && *value != AMQPValue::Void => {
                return Err(format!(
                    "{}: is not text; send it as a string",
                    excerpt(name.as_str())
                ));
            }
            None => {}
        }
    }
    Ok(texts)
}

/// Negates the header, as the plugin does, so that a message that is sent on waits no more.
fn plugin_delay(headers: &mut Headers) -> Result<Option<Due>, String> {
    let Some(value) = headers.get_mut(X_DELAY).filter(|value| **value != AMQPValue::Void) else {
        return Ok(None);
    };
    let text = as_text(value).ok_or("x-delay: is not a number; give milliseconds")?;
    let delay_ms = millis(X_DELAY, &text)?;
    if delay_ms > 0 {
        // Older Spring AMQP reads only 32 bits, and pika takes 64 as unsigned.
        *value = i32::try_from(-delay_ms).map_or(AMQPValue::LongLongInt(-delay_ms), Into::into);
    }
    Ok(Some(Due::After { field: X_DELAY, delay_ms }))
}

/// The shorter of the message's and the queue's, as the broker would have it.
fn time_to_live(
    envelope: &Envelope,
    queue_ttl_ms: Option<i64>,
    arrival: &Arrival,
) -> Result<Option<Due>, String> {
    let own = envelope.expiration.as_ref().map(|text| millis("expiration", text.as_str()));
    let shortest = own.transpose()?.into_iter().chain(queue_ttl_ms).min();
    let says_when = |(name, _): &(String, String)| {
        [header::DELAY, header::DELAY_MS, header::DUE_AT, header::DUE_AT_MS, header::CANCEL]
            .contains(&name.as_str())
    };
    if shortest.is_none() && !arrival.headers.iter().any(says_when) {
        return Err("expiration: is missing; set it, or give the bridge the queue's \
                    x-message-ttl as `queue_ttl`"
            .into());
    }
    Ok(shortest.map(|delay_ms| Due::After { field: "expiration", delay_ms }))
}

fn millis(field: &str, text: &str) -> Result<i64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number.ceil() as i64),
        _ => Err(format!("{field}: {} is not a number; give milliseconds", excerpt(text))),
    }
}
