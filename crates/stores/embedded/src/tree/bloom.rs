//! A Bloom filter that keeps each key's bits in one cache line.

use crate::codec::mix;

const LINE_BYTES: usize = 64;
const BITS_PER_KEY: usize = 12;
const PROBES: u32 = 7;

pub(super) fn append(hashes: &[u64], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + (hashes.len() * BITS_PER_KEY / 8 + 1).next_multiple_of(LINE_BYTES), 0);
    let filter = &mut out[start..];
    for &hash in hashes {
        for (byte, mask) in probes(filter.len(), hash) {
            filter[byte] |= mask;
        }
    }
}

pub(super) fn may_hold(filter: &[u8], hash: u64) -> bool {
    probes(filter.len(), hash).all(|(byte, mask)| filter.get(byte).is_none_or(|it| it & mask != 0))
}

fn probes(filter_bytes: usize, hash: u64) -> impl Iterator<Item = (usize, u8)> {
    let line = (((hash >> 32) * (filter_bytes / LINE_BYTES) as u64) >> 32) as usize;
    let bits = mix(0, hash);
    (0..PROBES).map(move |probe| {
        let bit = (bits >> (9 * probe)) as usize % 512;
        (line * LINE_BYTES + bit / 8, 1 << (bit % 8))
    })
}
