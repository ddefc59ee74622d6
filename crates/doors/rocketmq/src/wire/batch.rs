//! The body of a batch send.

use bytes::{Buf, Bytes};
use laterq_core::MOST_ENTRIES;

use super::{take, take_text};
use crate::refusal::{Refusal, Result};

/// One message as a producer sends it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// The application's own number.
    pub flag: i32,
    pub body: Bytes,
    pub properties: String,
}

pub(crate) fn split_batch(mut body: Bytes) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while entries.is_empty() || !body.is_empty() {
        if entries.len() == MOST_ENTRIES {
            let detail = format!("batch: has more than {MOST_ENTRIES} messages; split it");
            return Err(Refusal::invalid(detail));
        }
        let damaged = || format!("batch: message {} is cut short or damaged", entries.len());
        let entry = entry(&mut body).ok_or_else(|| Refusal::invalid(damaged()))?;
        entries.push(entry);
    }
    Ok(entries)
}

fn entry(input: &mut Bytes) -> Option<Entry> {
    // A total size, and two words that clients leave at zero.
    take(input, 12)?;
    let flag = input.try_get_i32().ok()?;
    let length = input.try_get_u32().ok()?;
    let body = take(input, length as usize)?;
    let length = input.try_get_u16().ok()?;
    Some(Entry { flag, body, properties: take_text(input, length.into())? })
}
