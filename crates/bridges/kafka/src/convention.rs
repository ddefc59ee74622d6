//! What a record asks for: by laterq's headers, by etf1's, or by a JSON envelope.

mod etf1;
mod json;
#[cfg(test)]
mod tests;

use laterq_relay::{Arrival, header};

use crate::options::Rules;
use crate::record::{Fetched, Record};

/// The default limit of a laterq key. A longer Kafka key is forwarded all the same.
const MAX_KEY_BYTES: usize = 512;
/// For the id, and the names of the headers that a delivered record gains.
const OWN_HEADER_BYTES: usize = 128;

/// `None` if there is nothing to do. `Err` is the reason to refuse it.
pub fn read(fetched: &Fetched, intake: &str, rules: &Rules) -> Result<Option<Arrival>, String> {
    let Fetched { record, timestamp, is_stamped_by_broker, .. } = fetched;
    let mut arrival = Arrival::new(record.value.clone().unwrap_or_default());
    arrival.sent_at = timestamp.filter(|_| *is_stamped_by_broker);
    arrival.claimed_at = *timestamp;
    arrival.key = record.key.as_deref().and_then(readable_key);

    let mut outgoing = record.clone();
    if !has_own_instruction(record) {
        if etf1::is_schedule(record) {
            if etf1::has_fired(record, rules) {
                return Ok(None);
            }
            etf1::read(fetched, intake, &mut arrival, &mut outgoing)?;
        } else {
            json::read(&mut arrival, &mut outgoing)?;
        }
    }
    arrival.headers.extend(text_headers(&outgoing)?);
    if let Some(max_bytes) = rules.max_record_bytes {
        let key_bytes = arrival.key.as_ref().map_or(0, String::len);
        outgoing.check_size(OWN_HEADER_BYTES + key_bytes, max_bytes)?;
    } else {
        // Consumers read the laterq topic, so the record's own target has no meaning.
        arrival.target = None;
    }
    outgoing.headers.retain(|(name, _)| !header::is_own(name));
    arrival.envelope = outgoing.envelope();
    Ok(Some(arrival))
}

/// Then the value is only a payload, whatever it looks like.
fn has_own_instruction(record: &Record) -> bool {
    use header::{CANCEL, DELAY, DELAY_MS, DUE_AT, DUE_AT_MS};
    record.headers.iter().any(|(name, value)| match name.as_str() {
        DELAY | DELAY_MS | DUE_AT | DUE_AT_MS => value.is_some(),
        name => name == CANCEL,
    })
}

/// Serialized numbers are often UTF-8 by chance, with control characters.
fn readable_key(key: &[u8]) -> Option<String> {
    let text = str::from_utf8(key).ok().filter(|text| !text.contains(char::is_control))?;
    (1..=MAX_KEY_BYTES).contains(&text.len()).then(|| text.to_owned())
}

fn text_headers(record: &Record) -> Result<Vec<(String, String)>, String> {
    let mut headers = Vec::with_capacity(record.headers.len());
    for (name, value) in &record.headers {
        match value.as_deref().map(str::from_utf8) {
            Some(Ok(text)) => headers.push((name.clone(), text.to_owned())),
            None if name == header::CANCEL => headers.push((name.clone(), String::new())),
            // To skip a delay would deliver at once.
            Some(Err(_)) if header::is_own(name) => {
                let name = laterq_core::excerpt(name);
                return Err(format!("{name}: is not text; send its value as UTF-8"));
            }
            _ => {}
        }
    }
    Ok(headers)
}
