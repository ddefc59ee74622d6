//! A new message as the scripts take it.

use bytes::{Buf, BufMut, Bytes};
use laterq_core::{Code, IfExists, Millis, NewMessage, Published};

use crate::layout::{Layout, Shard};
use crate::record::{Head, Record, put_short, put_sized, take_sized, take_text};

/// Added to the number of a draft's `if_exists` if [`Terms`] follow its conditions.
pub const HAS_TERMS: u8 = 128;

/// Those of a draft that is simply added.
const NO_CONDITIONS: &[u8] = &[0; 1 + size_of::<u32>()];

/// What became of a draft, or the draft if its shard would not decide alone.
pub type Answer = Result<Published, Box<Draft>>;

/// The outbox stores ticks in this form.
#[derive(Clone)]
pub struct Draft {
    /// The lowest serial that it should get.
    pub hint: u64,
    /// Its number in the outbox; 0 if it is not a tick.
    pub tick: u64,
    /// That of its ordering key, which stores it.
    pub shard: Shard,
    /// That of its key, or else of its `dedup_id`, where calls that know only those look first.
    pub home: Shard,
    /// Its `if_exists`, and after the length what it is deduplicated by.
    pub conditions: Bytes,
    pub terms: Option<Box<Terms>>,
    pub record: Vec<u8>,
    pub body_apart: Option<Bytes>,
}

/// Its `max_wait`, and what other shards have said of it: see `scattered.rs`.
#[derive(Clone, Default)]
pub struct Terms {
    max_wait_ms: Option<i64>,
    /// When the earliest chain began of the twins that it has replaced.
    pub chain: Option<Millis>,
    /// The first twin on another shard.
    pub twin: Option<Published>,
    /// How far the trail of its `dedup_id` has been followed.
    pub hop: u16,
    /// By the servers' clocks, until when its key is locked.
    pub deadline: Millis,
}

impl Terms {
    pub fn join_chain(&mut self, began_at: Millis) {
        self.chain = Some(self.chain.map_or(began_at, |own| own.min(began_at)));
    }
}

impl Draft {
    /// A message that nothing could look for goes to `any_shard`.
    pub fn new(message: NewMessage, hint: u64, layout: &Layout, any_shard: Shard) -> Self {
        let NewMessage { content, dedup_id, .. } = &message;
        let home = content.key.as_ref().or(dedup_id.as_ref()).map(|label| layout.shard_of(label));
        let shard = content.order_key.as_ref().map(|key| layout.shard_of(key));
        let shard = shard.or(home).unwrap_or(any_shard);
        let field = dedup_id.as_ref().map(|id| dedup_field(&content.key, &content.tag, id));
        let conditions = match (message.if_exists, field) {
            (IfExists::Add, None) => Bytes::from_static(NO_CONDITIONS),
            (if_exists, field) => {
                let mut conditions = vec![if_exists.number()];
                put_sized(&mut conditions, field.unwrap_or_default());
                conditions.into()
            }
        };
        let terms =
            message.max_wait_ms.map(|ms| Terms { max_wait_ms: Some(ms), ..Terms::default() });
        let (record, body_apart) = Record::encode(message, None);
        Self {
            hint,
            tick: 0,
            shard,
            home: home.unwrap_or(shard),
            conditions,
            terms: terms.map(Box::new),
            record,
            body_apart,
        }
    }

    /// Whether it is added whatever the shard holds, and has a short body.
    pub fn is_plain(&self) -> bool {
        self.body_apart.is_none() && self.terms.is_none() && self.conditions == NO_CONDITIONS
    }

    /// Whether its `order_key` takes it away from the shard of its key.
    pub fn is_stray(&self) -> bool {
        self.shard != self.home
    }

    pub fn head(&self) -> Head<'_> {
        Head::of(&self.record)
    }

    pub fn if_exists(&self) -> IfExists {
        IfExists::from_number(self.conditions[0]).unwrap_or_default()
    }

    pub fn seeks_twins(&self) -> bool {
        self.if_exists() != IfExists::Add && self.head().key.is_some()
    }

    pub fn dedup_field(&self) -> Option<&[u8]> {
        Some(&self.conditions[1 + size_of::<u32>()..]).filter(|field| !field.is_empty())
    }

    pub fn terms(&mut self) -> &mut Terms {
        self.terms.get_or_insert_default()
    }

    pub fn bytes(&self) -> usize {
        self.record.len() + self.body_apart.as_ref().map_or(0, Bytes::len)
    }

    /// As `lua/lib/drafts.lua` reads them.
    pub fn write_conditions(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(&self.conditions);
        let Some(terms) = &self.terms else { return };
        out[start] += HAS_TERMS;
        out.put_i64(terms.max_wait_ms.unwrap_or(-1));
        out.put_i64(terms.chain.unwrap_or(-1));
        out.put_u16(terms.hop);
        out.put_i64(terms.deadline);
        out.put_i64(terms.twin.as_ref().map_or(0, |twin| twin.due_at));
        put_short(out, terms.twin.as_ref().map_or("", |twin| &twin.id));
    }
}

/// Under which a shard remembers the answer to a `dedup_id`.
pub fn dedup_field(key: &Option<String>, tag: &Option<String>, dedup_id: &str) -> Vec<u8> {
    let mut field = Vec::new();
    for label in [key, tag] {
        field.put_u8(label.is_some().into());
        label.iter().for_each(|label| put_sized(&mut field, label));
    }
    field.put_slice(dedup_id.as_bytes());
    field
}

/// Gives the key, the tag and the `dedup_id`.
pub fn read_dedup_field(mut field: Bytes) -> Option<(Option<String>, Option<String>, String)> {
    let mut label = || match field.try_get_u8().ok()? {
        0 => Some(None),
        _ => take_sized(&mut field).map(Some),
    };
    let (key, tag, length) = (label()?, label()?, field.len());
    Some((key, tag, take_text(&mut field, length)?))
}
