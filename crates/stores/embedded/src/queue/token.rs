//! Ids, receipts and cursors: a position and a few more bytes, in lower-case base 32.

use data_encoding::BASE32_DNSSEC as BASE32;
use laterq_core::Error;
use siphasher::sip128::SipHasher13;

use super::rows::{Area, Location, Position};
use crate::codec::Reader;
use crate::fault::Result;

const POSITION_BYTES: usize = 13;

/// A message's id is its first position, so one that never moved is found without an index.
pub(super) fn id(first: Position) -> String {
    encode(first, [])
}

pub(super) fn parse_id(id: &str) -> Option<Position> {
    decode(id).map(|(first, [])| first)
}

/// What stands for an id that another store gave out: its hash, as a position that no message has.
pub(super) fn foreign_id(id: &str) -> Position {
    let hash = SipHasher13::new().hash(id.as_bytes());
    Position { ms: hash.h2.cast_signed() | i64::MIN, seq: hash.h1 }
}

/// All that an id may stand for.
pub(super) fn readings(id: &str) -> impl Iterator<Item = Position> {
    parse_id(id).into_iter().chain(std::iter::once_with(|| foreign_id(id)))
}

pub(super) fn receipt(position: Position, nonce: u64) -> String {
    encode(position, nonce.to_be_bytes())
}

pub(super) fn parse_receipt(receipt: &str) -> Option<(Position, u64)> {
    decode(receipt).map(|(position, nonce)| (position, u64::from_be_bytes(nonce)))
}

pub(super) fn cursor(location: Location) -> String {
    encode(location.position, [location.area as u8])
}

pub(super) fn parse_cursor(cursor: &str) -> Option<Location> {
    let (position, [area]) = decode(cursor)?;
    Some(Area::ALL.get(usize::from(area))?.at(position))
}

/// For a list that goes through several tables. `kind` tells the lists apart.
pub(super) fn long_cursor(kind: u8, fill: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = vec![kind];
    fill(&mut bytes);
    BASE32.encode(&bytes)
}

pub(super) fn parse_long_cursor<T>(
    kind: u8,
    cursor: &str,
    decode: impl FnOnce(&mut Reader) -> Result<Option<T>>,
) -> Result<T, Error> {
    let bytes = BASE32.decode(cursor.as_bytes()).unwrap_or_default();
    let reader = &mut Reader(bytes.strip_prefix(&[kind]).ok_or_else(Error::bad_cursor)?);
    decode(reader).ok().flatten().filter(|_| reader.0.is_empty()).ok_or_else(Error::bad_cursor)
}

fn encode<const N: usize>(position: Position, extra: [u8; N]) -> String {
    let mut bytes = [0; POSITION_BYTES + 8];
    bytes[..6].copy_from_slice(&position.ms.to_be_bytes()[2..]);
    bytes[6..POSITION_BYTES].copy_from_slice(&position.seq.to_be_bytes()[1..]);
    bytes[POSITION_BYTES..][..N].copy_from_slice(&extra);
    BASE32.encode(&bytes[..POSITION_BYTES + N])
}

fn decode<const N: usize>(token: &str) -> Option<(Position, [u8; N])> {
    let bytes = &mut [0; POSITION_BYTES + 8][..POSITION_BYTES + N];
    if BASE32.decode_len(token.len()) != Ok(bytes.len()) {
        return None;
    }
    BASE32.decode_mut(token.as_bytes(), bytes).ok()?;
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    let position =
        Position { ms: number(&bytes[..6]) as i64, seq: number(&bytes[6..POSITION_BYTES]) };
    Some((position, bytes[POSITION_BYTES..].try_into().ok()?))
}
