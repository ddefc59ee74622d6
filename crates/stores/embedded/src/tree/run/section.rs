//! Sections, of which a run is made. Each can be found and checked without the others.

use crate::codec::{self, CHECKSUM_BYTES, Put, STAMP_BYTES, mix};
use crate::disk::DiskFile;
use crate::fault::{Fault, Result};

/// The section's length and kind in four bytes, and four that check them against its offset.
pub(super) const HEADER_BYTES: usize = 8;
const SEARCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SectionKind {
    /// The first section, and the top section, which starts with a copy of it.
    Label = 0,
    Block = 1,
    Partition = 2,
    Footer = 3,
}

/// Completes the section that starts at `start` with room for its header, and lies at `offset`.
pub(super) fn complete(buffer: &mut Vec<u8>, start: usize, offset: u64, kind: SectionKind) {
    let len_and_kind = ((buffer.len() - start + CHECKSUM_BYTES) as u64) << 2 | kind as u64;
    let header = mix(offset, len_and_kind) << 32 | len_and_kind;
    buffer[start..][..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
    buffer.put_checksum(start);
}

/// Reads a section's contents.
pub(super) fn read(file: &dyn DiskFile, offset: u64, len: u64) -> Result<Vec<u8>> {
    let mut bytes = file.read(offset, len as usize)?;
    if codec::checked(&bytes).is_none_or(|checked| checked.len() < HEADER_BYTES) {
        return Err(wrong_checksum(file, offset));
    }
    bytes.truncate(bytes.len() - CHECKSUM_BYTES);
    bytes.drain(..HEADER_BYTES);
    Ok(bytes)
}

/// Shows `visitor` the contents of every intact section, and returns the first damage, if any.
pub(super) fn walk(
    file: &dyn DiskFile,
    mut visitor: impl FnMut(SectionKind, &[u8]) -> Result<()>,
) -> Result<Option<Fault>> {
    let (size, mut offset, mut damage) = (file.size()?, STAMP_BYTES as u64, None);
    while offset < size {
        let window = if damage.is_some() { SEARCH_BYTES } else { HEADER_BYTES };
        let window = file.read(offset, window.min((size - offset) as usize))?;
        let mut headers = window.array_windows().zip(offset..);
        let found = headers.find_map(|(bytes, at)| {
            parse_header(*bytes, at).filter(|it| at + it.1 <= size).map(|it| (at, it))
        });
        let Some((at, (kind, len))) = found else {
            damage.get_or_insert_with(|| wrong_checksum(file, offset));
            offset += window.len().saturating_sub(HEADER_BYTES).max(1) as u64;
            continue;
        };
        match read(file, at, len) {
            Ok(bytes) => visitor(kind, &bytes)?,
            Err(fault) => drop(damage.get_or_insert(fault)),
        }
        offset = at + len;
    }
    Ok(damage)
}

fn parse_header(bytes: [u8; HEADER_BYTES], offset: u64) -> Option<(SectionKind, u64)> {
    let header = u64::from_le_bytes(bytes);
    let len_and_kind = header & u64::from(u32::MAX);
    let kinds =
        [SectionKind::Label, SectionKind::Block, SectionKind::Partition, SectionKind::Footer];
    (mix(offset, len_and_kind) << 32 | len_and_kind == header && len_and_kind >> 2 > 0)
        .then_some((kinds[len_and_kind as usize & 3], len_and_kind >> 2))
}

fn wrong_checksum(file: &dyn DiskFile, offset: u64) -> Fault {
    Fault::damaged(file.path(), format!("wrong checksum at byte {offset}"))
}
