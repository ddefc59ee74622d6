//! Keys, and the entries that change the rows under them.

use std::ops::Range;

use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

/// Four words, ordered left to right. The first names a table; the table gives the rest meaning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub u64, pub u64, pub u64, pub u64);

impl Key {
    pub const ALL: Range<Key> = Key(0, 0, 0, 0)..Key(u64::MAX, 0, 0, 0);

    pub fn table(table: u64) -> Range<Key> {
        Key(table, 0, 0, 0)..Key(table + 1, 0, 0, 0)
    }

    /// The first key with the same two leading words.
    pub fn prefix(self) -> Key {
        Key(self.0, self.1, 0, 0)
    }

    pub fn shares_prefix(self, other: Key) -> bool {
        (self.0, self.1) == (other.0, other.1)
    }

    /// They sort as the key does, with fewer branches.
    #[inline]
    pub fn halves(self) -> (u128, u128) {
        let join = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        (join(self.0, self.1), join(self.2, self.3))
    }

    pub fn successor(self) -> Key {
        Key(self.0, self.1, self.2, self.3 + 1)
    }

    /// Writes each word XORed with `base`'s and cut of its leading zero bytes, after their lengths.
    #[inline]
    pub fn encode(self, base: Key, out: &mut Vec<u8>) {
        let words = [self.0 ^ base.0, self.1 ^ base.1, self.2 ^ base.2, self.3 ^ base.3];
        // The compiler does not inline an array's `map` here.
        let len = |index: usize| 8 - words[index].leading_zeros() as u8 / 8;
        let lens = [len(0), len(1), len(2), len(3)];
        out.extend_from_slice(&[lens[0] | lens[1] << 4, lens[2] | lens[3] << 4]);
        // Storing a whole word and cutting it is much faster than copying `len` bytes.
        for (word, len) in words.into_iter().zip(lens) {
            let end = out.len() + usize::from(len);
            out.extend_from_slice(&word.to_le_bytes());
            out.truncate(end);
        }
    }

    #[inline(always)]
    pub fn decode(base: Key, reader: &mut Reader) -> Result<Key> {
        let (first, second) = (reader.byte()?, reader.byte()?);
        Ok(Key(
            base.0 ^ word(reader, first & 15)?,
            base.1 ^ word(reader, first >> 4)?,
            base.2 ^ word(reader, second & 15)?,
            base.3 ^ word(reader, second >> 4)?,
        ))
    }
}

/// Whether a row existed before an entry, and whether it does after.
///
/// Knowing both lets an insert and its delete vanish wherever they meet, and lets a range be
/// counted by adding up weights instead of reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Effect {
    pub before: bool,
    pub after: bool,
}

impl Effect {
    pub const INSERT: Self = Self { before: false, after: true };
    /// Also right for a row that may not exist, in a table that is never counted.
    pub const UPDATE: Self = Self { before: true, after: true };
    pub const DELETE: Self = Self { before: true, after: false };

    pub fn put(existed: bool) -> Self {
        Self { before: existed, after: true }
    }

    pub fn then(self, newer: Self) -> Self {
        Self { before: self.before, after: newer.after }
    }

    pub fn is_nothing(self) -> bool {
        !self.before && !self.after
    }

    pub fn weight(self) -> i64 {
        i64::from(self.after) - i64::from(self.before)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: Key,
    pub effect: Effect,
    pub value: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn encode(self, base: Key, out: &mut Vec<u8>) {
        self.key.encode(base, out);
        let effect = u64::from(self.effect.before) << 1 | u64::from(self.effect.after);
        out.put_uint((self.value.len() as u64) << 2 | effect);
        out.extend_from_slice(self.value);
    }

    #[inline(always)]
    pub fn decode(base: Key, reader: &mut Reader<'a>) -> Result<Self> {
        let key = Key::decode(base, reader)?;
        let header = reader.uint()?;
        let effect = Effect { before: header & 2 != 0, after: header & 1 != 0 };
        Ok(Self { key, effect, value: reader.take((header >> 2) as usize)? })
    }
}

#[inline(always)]
fn word(reader: &mut Reader, len: u8) -> Result<u64> {
    const MASKS: [u64; 9] =
        [0, 0xFF, !0 >> 48, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];
    if len > 8 {
        return Err(Fault::malformed());
    }
    // One wide load and a mask is much faster than copying `len` bytes.
    let wide = reader.0.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
    let bytes = reader.take(len.into())?;
    Ok(match wide {
        Some(wide) => wide & MASKS[usize::from(len)],
        None => bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    })
}
