//! Events as they are stored, one after another.
//!
//! One is its kind (1 byte), its time (8), its attempt or 0 (4), its author after the length (1), and
//! its error after the length (2). Where it is stored tells its group.

use bytes::{Buf, BufMut, Bytes};
use laterq_core::*;

use crate::errors::damaged;
use crate::record::{put_short, take_short, take_text};

/// Added to the kind, since an empty error is not an absent one.
pub const HAS_ERROR: u8 = 128;

/// A token's name as an event holds it.
pub fn author(by: Option<&str>) -> &str {
    by.map_or("", |by| &by[..by.floor_char_boundary(MAX_AUTHOR_BYTES)])
}

/// Keeps the latest that a history shows.
pub fn encode_events(events: &[&Event]) -> Vec<u8> {
    let mut stored = Vec::new();
    for event in &events[events.len().saturating_sub(HISTORY_EVENTS)..] {
        let error = event.error.as_deref().map(event_error);
        stored.put_u8(event.kind.number() + error.map_or(0, |_| HAS_ERROR));
        stored.put_i64(event.at);
        stored.put_u32(event.attempt.unwrap_or(0));
        put_short(&mut stored, author(event.by.as_deref()));
        stored.put_u16(error.map_or(0, str::len) as u16);
        stored.put_slice(error.unwrap_or_default().as_bytes());
    }
    stored
}

pub fn decode_events(mut stored: Bytes, group: Option<&str>) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    while stored.has_remaining() {
        events.push(take_event(&mut stored, group).ok_or_else(|| damaged("a history"))?);
    }
    Ok(events)
}

fn take_event(stored: &mut Bytes, group: Option<&str>) -> Option<Event> {
    let (kind, at) = (stored.try_get_u8().ok()?, stored.try_get_i64().ok()?);
    let (attempt, by) = (stored.try_get_u32().ok()?, take_short(stored)?);
    let error_bytes = stored.try_get_u16().ok()?.into();
    let error = take_text(stored, error_bytes)?;
    Some(Event {
        at,
        kind: EventKind::from_number(kind & !HAS_ERROR)?,
        by: Some(by).filter(|by| !by.is_empty()),
        group: group.map(str::to_owned),
        attempt: (attempt > 0).then_some(attempt),
        error: (kind & HAS_ERROR != 0).then_some(error),
    })
}
