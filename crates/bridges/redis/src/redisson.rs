//! How Redisson keeps an `RDelayedQueue`.

use laterq_relay::{Arrival, Due};

/// The list of a queue's entries in the order they were offered, and their set by due time.
pub(crate) fn keys(tagged_queue: &str) -> Vec<String> {
    let key = |prefix| format!("{prefix}:{tagged_queue}");
    vec![key("redisson_delay_queue"), key("redisson_delay_queue_timeout")]
}

/// The payload stays in the application's codec, unread.
pub(crate) fn arrival(entry: &[u8], score: &[u8]) -> Result<Arrival, String> {
    let payload = payload(entry).ok_or("entry: is not packed as Redisson packs them")?;
    let due = str::from_utf8(score).ok().and_then(|score| score.parse::<f64>().ok());
    let at = due.ok_or("due: Redisson's set of due times lacks the entry")?.ceil() as i64;
    Ok(Arrival { due: Some(Due::At { field: "due", at }), ..Arrival::new(payload.to_vec()) })
}

/// A random id, then the payload after its length. From Redisson 3.21.1 the id follows a length of
/// its own; before that it is eight bytes.
fn payload(entry: &[u8]) -> Option<&[u8]> {
    let after_id = |id_bytes: usize| {
        let (length, payload) = entry.get(id_bytes..)?.split_first_chunk()?;
        (u64::from_le_bytes(*length) == payload.len() as u64).then_some(payload)
    };
    after_id(1 + usize::from(*entry.first()?)).or_else(|| after_id(8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_are_read_and_nothing_else() {
        let entry = b"\x08randomid\x02\0\0\0\0\0\0\0hi";
        assert_eq!(payload(entry), Some(&b"hi"[..]));
        assert_eq!(payload(&entry[1..]), Some(&b"hi"[..]));
        assert!((0..entry.len()).all(|end| payload(&entry[..end]).is_none()));
    }
}
