//! The events of a message's history, as bytes. Whose they are is told by the row that holds them.

use laterq_core::{Code, Event, EventKind, HISTORY_EVENTS, event_error};

use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

/// Writes only those that a history keeps.
pub(super) fn encode(events: &[Event], out: &mut Vec<u8>) {
    for event in &events[events.len().saturating_sub(HISTORY_EVENTS)..] {
        out.push(event.kind.number());
        out.put_int(event.at);
        out.put_optional_text(event.by.as_deref());
        out.put_optional_int(event.attempt.map(i64::from));
        out.put_optional_text(event.error.as_deref().map(event_error));
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Event>> {
    let (reader, mut events) = (&mut Reader(bytes), Vec::new());
    while !reader.0.is_empty() {
        let kind = EventKind::from_number(reader.byte()?).ok_or_else(Fault::malformed)?;
        let event = Event::new(kind, reader.int()?, reader.optional_text()?);
        events.push(Event {
            attempt: reader.optional_int()?.map(|attempt| attempt as u32),
            error: reader.optional_text()?.map(str::to_owned),
            ..event
        });
    }
    Ok(events)
}
