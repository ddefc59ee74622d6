//! Compressing the entries of a block or a frame.

use std::borrow::Cow;

use lz4_flex::block;

use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};

/// Plain entries never start with it: neither a tree's number nor a key's lengths are this high.
const MARK: u8 = 0xFF;
/// Less gains nothing, as the disk takes whole pages.
const LEAST_BYTES: usize = 1 << 10;
/// Bounds the size that packed bytes can claim.
const MOST_BYTES: usize = 4 << 20;

/// Keeps its buffer between calls.
pub(crate) struct Packer {
    least_bytes: usize,
    compressed: Vec<u8>,
}

impl Packer {
    pub fn new(least_bytes: usize) -> Self {
        Self { least_bytes: least_bytes.max(LEAST_BYTES), compressed: Vec::new() }
    }

    /// Packs the entries from `start` on in place, if that saves an eighth. Doing it again changes
    /// nothing.
    pub fn pack(&mut self, buffer: &mut Vec<u8>, start: usize) {
        let plain = &buffer[start..];
        let size = plain.len();
        if !(self.least_bytes..=MOST_BYTES).contains(&size) || is_packed(plain) {
            return;
        }
        let room = block::get_maximum_output_size(size).max(self.compressed.len());
        self.compressed.resize(room, 0);
        if let Ok(len) = block::compress_into(plain, &mut self.compressed)
            && len < size - size / 8
        {
            buffer.truncate(start);
            buffer.push(MARK);
            buffer.put_uint(size as u64);
            buffer.extend_from_slice(&self.compressed[..len]);
        }
    }
}

/// The entries, whether they were packed or not.
pub(crate) fn unpack(stored: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !is_packed(stored) {
        return Ok(stored.into());
    }
    let reader = &mut Reader(&stored[1..]);
    let size = usize::try_from(reader.uint()?).ok().filter(|size| *size <= MOST_BYTES);
    let plain = size.and_then(|size| block::decompress(reader.0, size).ok());
    plain.filter(|it| Some(it.len()) == size).map(Cow::Owned).ok_or_else(Fault::malformed)
}

fn is_packed(stored: &[u8]) -> bool {
    stored.first() == Some(&MARK)
}

#[cfg(test)]
mod tests {
    use laterq_fuzz::fuzz;

    use super::*;

    fn packed(plain: &[u8]) -> Vec<u8> {
        let mut buffer = plain.to_vec();
        Packer::new(0).pack(&mut buffer, 0);
        buffer
    }

    #[test]
    fn entries_come_back_whole_and_are_packed_only_where_that_pays() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<_> = (0..9000).map(|_| random.u8(..MARK)).collect();
        let zeros = |size| vec![0; size];
        for (plain, shrinks) in [
            (zeros(0), false),
            (zeros(LEAST_BYTES), true),
            (zeros(MOST_BYTES), true),
            (zeros(MOST_BYTES + 1), false),
            (noise.repeat(2), true),
            (noise, false),
        ] {
            let stored = packed(&plain);
            assert_eq!(stored.len() < plain.len(), shrinks);
            assert!(packed(&stored) == stored && unpack(&stored).unwrap() == plain);
        }
    }

    #[test]
    fn packed_bytes_cannot_claim_an_absurd_or_a_wrong_size() {
        let compressed = block::compress(&[0; 5000]);
        for size in [4999, 5000, 5001, MOST_BYTES as u64 + 1, u64::MAX] {
            let mut stored = vec![MARK];
            stored.put_uint(size);
            stored.extend_from_slice(&compressed);
            assert_eq!(unpack(&stored).is_ok(), size == 5000);
        }
    }

    #[test]
    fn mutated_bytes_are_unpacked_or_refused() {
        let sound = packed("close order A-1001".repeat(100).as_bytes());
        fuzz(1000, |mutator| {
            let stored = mutator.bytes(&sound);
            assert!(unpack(&stored).map_or(0, |it| it.len()) <= MOST_BYTES);
        });
    }
}
