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

/// One by one, so that the caller can stop before they take more memory than there is.
pub(crate) fn entries(mut body: Bytes) -> impl Iterator<Item = Result<Entry>> {
    (0..).map_while(move |index| {
        if index > 0 && body.is_empty() {
            return None;
        }
        let entry = match index < MOST_ENTRIES {
            true => {
                entry(&mut body).ok_or_else(|| format!("message {index} is cut short or damaged"))
            }
            false => Err(format!("has more than {MOST_ENTRIES} messages; split it")),
        };
        Some(entry.map_err(|cause| {
            body.clear();
            Refusal::invalid(format!("batch: {cause}"))
        }))
    })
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
