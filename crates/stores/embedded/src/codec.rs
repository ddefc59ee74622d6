//! The primitives of the file format.

use std::path::Path;

use crate::fault::{Fault, Result};

pub(crate) const FORMAT_VERSION: u32 = 2;
pub(crate) const STAMP_BYTES: usize = 16;
pub(crate) const CHECKSUM_BYTES: usize = 4;

/// What every file starts with: eight bytes for its kind, the format version, and their checksum.
pub(crate) fn stamp(kind: &[u8; 8]) -> Vec<u8> {
    let mut bytes = [kind.as_slice(), &FORMAT_VERSION.to_le_bytes()].concat();
    bytes.put_checksum(0);
    bytes
}

/// Returns the version.
pub(crate) fn check_stamp(path: &Path, bytes: &[u8], kind: &[u8; 8]) -> Result<u32> {
    let stamp = bytes.get(..STAMP_BYTES).and_then(checked).and_then(|it| it.strip_prefix(kind));
    match stamp.and_then(|it| it.try_into().ok()).map(u32::from_le_bytes) {
        Some(version @ 1..=FORMAT_VERSION) => Ok(version),
        Some(version) => Err(Fault::newer_format(format!(
            "{} has format version {version}, and this laterq reads version {FORMAT_VERSION}; upgrade laterq",
            path.display()
        ))),
        None => Err(Fault::damaged(path, "it does not start as a laterq file does")),
    }
}

/// The bytes before a trailing CRC-32, if it matches.
pub(crate) fn checked(section: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = section.split_last_chunk::<CHECKSUM_BYTES>()?;
    (crc32fast::hash(bytes).to_le_bytes() == *checksum).then_some(bytes)
}

/// Stirs `word` into `state`. Bloom filters and log frames depend on its exact output.
pub(crate) fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word ^ 0x243F_6A88_85A3_08D3) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

pub(crate) trait Put {
    fn put_uint(&mut self, value: u64);
    fn put_int(&mut self, value: i64);
    fn put_bytes(&mut self, bytes: &[u8]);
    fn put_optional_int(&mut self, value: Option<i64>);
    fn put_optional_text(&mut self, text: Option<&str>);
    /// Appends the CRC-32 of everything from `start` on.
    fn put_checksum(&mut self, start: usize);
}

impl Put for Vec<u8> {
    #[inline]
    fn put_uint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_int(&mut self, value: i64) {
        self.put_uint(((value << 1) ^ (value >> 63)) as u64);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_uint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn put_optional_int(&mut self, value: Option<i64>) {
        self.push(value.is_some().into());
        if let Some(value) = value {
            self.put_int(value);
        }
    }

    fn put_optional_text(&mut self, text: Option<&str>) {
        self.put_uint(text.map_or(0, |text| text.len() as u64 + 1));
        self.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    fn put_checksum(&mut self, start: usize) {
        let checksum = crc32fast::hash(&self[start..]);
        self.extend_from_slice(&checksum.to_le_bytes());
    }
}

/// The bytes not yet read.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(Fault::malformed)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(Fault::malformed)
    }

    #[inline]
    pub fn uint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Fault::malformed())
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64> {
        self.uint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.uint()?;
        self.take(len as usize)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        utf8(self.bytes()?)
    }

    pub fn optional_int(&mut self) -> Result<Option<i64>> {
        (self.byte()? != 0).then(|| self.int()).transpose()
    }

    pub fn optional_text(&mut self) -> Result<Option<&'a str>> {
        self.uint()?.checked_sub(1).map(|len| utf8(self.take(len as usize)?)).transpose()
    }
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Fault::malformed())
}
