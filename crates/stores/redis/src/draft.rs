//! A new message as the scripts take it.

use bytes::{BufMut, Bytes};
use laterq_core::{Code, NewMessage};

use crate::record::{Record, put_sized};

/// The outbox stores ticks in this form.
pub struct Draft {
    /// The lowest serial that it should get.
    pub hint: u64,
    /// Its number in the outbox; 0 if it is not a tick.
    pub tick: u64,
    /// Its `if_exists`, and what it is deduplicated by.
    pub conditions: Bytes,
    pub record: Bytes,
    pub body_apart: Option<Bytes>,
}

impl Draft {
    pub fn new(message: NewMessage, hint: u64) -> Self {
        let mut dedup = Vec::new();
        if let Some(dedup_id) = &message.dedup_id {
            for label in [&message.content.key, &message.content.tag] {
                dedup.put_u8(label.is_some().into());
                label.iter().for_each(|label| put_sized(&mut dedup, label));
            }
            dedup.put_slice(dedup_id.as_bytes());
        }
        let mut conditions = vec![message.if_exists.number()];
        put_sized(&mut conditions, dedup);
        let (record, body_apart) = Record::encode(message);
        Self { hint, tick: 0, conditions: conditions.into(), record: record.into(), body_apart }
    }

    /// Whether it is added whatever the shard holds, and has a short body.
    pub fn is_plain(&self) -> bool {
        self.body_apart.is_none() && self.conditions.iter().all(|byte| *byte == 0)
    }

    pub fn bytes(&self) -> usize {
        self.record.len() + self.body_apart.as_ref().map_or(0, Bytes::len)
    }
}
