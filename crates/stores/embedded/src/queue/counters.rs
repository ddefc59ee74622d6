//! The store's own rows: numbers that are never given out twice, and the test clock's offset.

use laterq_core::Wake;

use super::rows::{STORE, Table};
use super::{Queues, token};
use crate::codec::Put;
use crate::fault::{Fault, Result};
use crate::tables::Tables;
use crate::tree::{Effect, Key};

/// Sequence numbers are reserved this many at a time; a restart skips the rest.
const RESERVED_SEQS: u64 = 1 << 16;
/// At a million a second, it takes over a century to get here.
const UNREACHABLE_SEQ: u64 = 1 << 52;

#[derive(Default)]
pub(super) struct Counters {
    next_seq: u64,
    reserved_until: u64,
    last_owner: u64,
}

impl Counters {
    pub fn load(tables: &Tables) -> Result<Self> {
        let stored = tables.get(counters_row(), |reader| Ok((reader.uint()?, reader.uint()?)))?;
        let (reserved_until, last_owner) = stored.unwrap_or((1, STORE));
        // Ids and keys have room for 56 bits of each.
        if reserved_until.max(last_owner) >> 56 != 0 {
            return Err(Fault::malformed());
        }
        Ok(Self { next_seq: reserved_until, reserved_until, last_owner })
    }

    pub fn peek_seq(&self) -> u64 {
        self.next_seq
    }

    pub fn next_seq(&mut self, tables: &mut Tables) -> u64 {
        if self.next_seq == self.reserved_until {
            self.reserved_until += RESERVED_SEQS;
            self.save(tables);
        }
        self.next_seq += 1;
        self.next_seq - 1
    }

    pub fn next_owner(&mut self, tables: &mut Tables) -> u64 {
        self.last_owner += 1;
        self.save(tables);
        self.last_owner
    }

    /// Gives out no number that a damaged store knows it has, nor any owner up to `last_owner`.
    pub fn go_on_from(&mut self, old: &Tables, last_owner: u64, tables: &mut Tables) -> Result<()> {
        *self = Self::load(old)?;
        self.skip_owner(last_owner, tables);
        Ok(())
    }

    pub fn skip_owner(&mut self, owner: u64, tables: &mut Tables) {
        self.last_owner = self.last_owner.max(owner);
        self.save(tables);
    }

    pub fn skip_past(&mut self, seq: u64, tables: &mut Tables) {
        if seq >= self.next_seq {
            self.next_seq = seq + RESERVED_SEQS;
            self.reserved_until = self.next_seq;
            self.save(tables);
        }
    }

    /// Makes sure that no message gets an id that has come from another store.
    pub fn avoid_id(&mut self, id: &str, tables: &mut Tables) {
        if let Some(first) = token::parse_id(id).filter(|first| first.seq < UNREACHABLE_SEQ) {
            self.skip_past(first.seq, tables);
        }
    }

    fn save(&self, tables: &mut Tables) {
        tables.put(counters_row(), Effect::UPDATE, |out| {
            out.put_uint(self.reserved_until);
            out.put_uint(self.last_owner);
        });
    }
}

/// In microseconds.
pub(crate) fn clock_offset(tables: &Tables) -> Result<i64> {
    Ok(tables.get(clock_row(), |reader| reader.int())?.unwrap_or(0))
}

impl Queues {
    pub fn save_clock_offset(&mut self, micros: i64) {
        self.tables.put(clock_row(), Effect::UPDATE, |out| out.put_int(micros));
        self.wake(Wake::Everything);
    }
}

fn counters_row() -> Key {
    Table::Counters.key(STORE, 0, 0, 0)
}

fn clock_row() -> Key {
    Table::Counters.key(STORE, 1, 0, 0)
}
