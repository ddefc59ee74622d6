//! Reading a delivery: the plugin's `x-delay`, or a wait queue's time to live.

use lapin::message::Delivery;
use lapin::types::AMQPValue;
use laterq_core::{Millis, excerpt};
use laterq_relay::{Arrival, Due, fingerprint, header};

use crate::deaths::{self, Death, end_of_second};
use crate::envelope::{CC, Envelope, Headers, as_text};
use crate::options::{Intake, Mode};

const X_DELAY: &str = "x-delay";
/// Keeps a `laterq_delay` with the delivered message, for when a consumer rejects it into the intake.
const LAST_DELAY: &str = "x-laterq-delay";
/// The broker's time of receipt, if it is set to stamp messages.
pub(crate) const STAMP: &str = "timestamp_in_ms";
/// A quorum queue adds these, about the message's stay in the intake.
const INTAKE_COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub(crate) fn arrival(
    delivery: &Delivery,
    intake: &Intake,
    has_stamps: bool,
) -> Result<Arrival, String> {
    let mut envelope = Envelope::new(delivery.routing_key.clone(), &delivery.properties);
    envelope.headers.retain(|name, _| !INTAKE_COUNTERS.contains(&name.as_str()));
    let has_moved =
        matches!(intake.mode, Mode::Exchange) && deaths::undo(&mut envelope, &intake.queue);
    let death = deaths::latest(&envelope.headers);
    let mut arrival = Arrival::new(delivery.data.clone());
    arrival.is_redelivered = delivery.redelivered || has_moved;
    arrival.sent_at = entered_at(&envelope, death.as_ref()).filter(|_| has_stamps);
    arrival.claimed_at = envelope.others.timestamp().map(end_of_second);
    arrival.id = unique_id(&envelope, death.as_ref()).filter(|_| intake.unique_message_ids);
    arrival.headers = text_headers(&envelope.headers)?;
    let is_rejected_back = death.is_some() && envelope.headers.contains_key(header::ID);
    envelope.headers.retain(|name, _| !header::is_own(name.as_str()));

    arrival.due = match intake.mode {
        Mode::Exchange => {
            keep_delay(&mut arrival, &mut envelope, is_rejected_back);
            plugin_delay(&mut envelope.headers, is_rejected_back)?
        }
        Mode::WaitQueue { ttl_ms, has_routing_key } => {
            let due = time_to_live(&envelope, ttl_ms, &arrival)?;
            deaths::record_expiry(&mut envelope, &intake.queue, delivery.exchange.as_str(), due);
            if has_routing_key {
                // To the broker, a dead-letter routing key replaces all of a message's keys.
                envelope.headers.remove(CC);
            }
            due
        }
    };
    let unsendable = "properties: one holds a NUL, as a name or short text cannot; remove it";
    arrival.envelope = envelope.encode().ok_or(unsendable)?.into();
    Ok(arrival)
}

/// Dead-lettering leaves the stamp of the publish as it is.
fn entered_at(envelope: &Envelope, death: Option<&Death>) -> Option<Millis> {
    // It is rounded down.
    let published_at = envelope.headers.get(STAMP)?.as_long_long_int()?.saturating_add(1);
    Some(death.map_or(published_at, |death| published_at.max(death.at)))
}

/// A delivered message that comes back has its `message_id` still, and is a new one all the same.
fn unique_id(envelope: &Envelope, death: Option<&Death>) -> Option<String> {
    let id = envelope.others.message_id().as_ref().filter(|id| !id.is_empty())?;
    Some(match envelope.headers.get(header::ID).and_then(as_text) {
        Some(round) => {
            let queue = death.map_or("", |death| &death.queue);
            format!("{:016x}", fingerprint([id.as_str(), &round, queue]))
        }
        None => id.to_string(),
    })
}

fn keep_delay(arrival: &mut Arrival, envelope: &mut Envelope, is_rejected_back: bool) {
    let last = envelope.headers.remove(LAST_DELAY).as_ref().and_then(as_text);
    arrival.headers.retain(|(name, _)| name != LAST_DELAY);
    if is_rejected_back && !says_when(arrival) {
        arrival.headers.extend(last.map(|delay| (header::DELAY.to_owned(), delay)));
    }
    for (name, value) in &arrival.headers {
        match name.as_str() {
            header::DELAY => envelope.set(LAST_DELAY, value),
            header::DELAY_MS => envelope.set(LAST_DELAY, &format!("{}ms", value.trim())),
            _ => {}
        }
    }
}

fn says_when(arrival: &Arrival) -> bool {
    let names =
        [header::DELAY, header::DELAY_MS, header::DUE_AT, header::DUE_AT_MS, header::CANCEL];
    arrival.headers.iter().any(|(name, _)| names.contains(&name.as_str()))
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

/// Negates the header, as the plugin does, so that a message that is sent on waits no more. One
/// that a consumer has rejected is in a retry loop, and waits as long as before.
fn plugin_delay(headers: &mut Headers, is_rejected_back: bool) -> Result<Option<Due>, String> {
    let Some(value) = headers.get_mut(X_DELAY).filter(|value| **value != AMQPValue::Void) else {
        return Ok(None);
    };
    let text = as_text(value).ok_or("x-delay: is not a number; give milliseconds")?;
    let delay_ms = millis(X_DELAY, &text)?;
    let delay_ms = if is_rejected_back { delay_ms.saturating_abs() } else { delay_ms };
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
    if shortest.is_none() && !says_when(arrival) {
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
