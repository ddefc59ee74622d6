//! The keys and bodies of generated messages. Both follow from a message's index, so checking a
//! delivery needs no look-up table.

const HEX: &[u8; 16] = b"0123456789abcdef";
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
/// `SCRAMBLE` times this is 1, modulo 2^64.
const UNSCRAMBLE: u64 = 0xf1de_83e1_9937_733d;

/// Far larger than a compressor's window, so that the reuse of bodies gains a server nothing.
const POOL_BYTES: usize = 4 << 20;
const FILLER: &str = "payment pending; standard shipping; notify the customer by e-mail; ";

/// A business key: 16 hexadecimal digits that look random, and differ for every index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key([u8; 16]);

impl Key {
    pub fn of(index: u64) -> Self {
        let bits = mix(index.wrapping_add(SCRAMBLE), SCRAMBLE);
        Self(std::array::from_fn(|digit| HEX[(bits >> (digit * 4)) as usize & 15]))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hexadecimal digits are UTF-8")
    }

    /// Other digits that follow from these, but share nothing with them that compresses.
    pub(crate) fn salted(self, salt: u64) -> Self {
        let digits = u128::from_le_bytes(self.0);
        Self::of(mix(digits as u64, SCRAMBLE) ^ ((digits >> 64) as u64).wrapping_add(salt))
    }

    /// The index that gave this key, if it has the shape of one.
    pub(crate) fn index_of(key: &[u8]) -> Option<u64> {
        let digits: &[u8; 16] = key.try_into().ok()?;
        let bits = digits.iter().rev().try_fold(0, |bits: u64, &digit| {
            Some(bits << 4 | u64::from(char::from(digit).to_digit(16)?))
        })?;
        Some(mix(bits, UNSCRAMBLE).wrapping_sub(SCRAMBLE))
    }
}

/// A pool of JSON objects of one size. Half of each is random, and the rest is the same in all.
#[derive(Debug)]
pub struct Bodies {
    pool: Vec<u8>,
    body_bytes: usize,
    count: u64,
}

impl Bodies {
    /// The smallest size that leaves room for the JSON around the random half.
    pub const MIN_BYTES: usize = 48;

    pub fn new(body_bytes: usize) -> Self {
        let body_bytes = body_bytes.max(Self::MIN_BYTES);
        let count = POOL_BYTES.div_ceil(body_bytes);
        let mut random = fastrand::Rng::with_seed(1);
        let mut pool = Vec::with_capacity(count * body_bytes);
        for body in 1..=count {
            pool.extend(br#"{"token":""#);
            pool.extend((0..body_bytes / 2).map(|_| random.alphanumeric() as u8));
            pool.extend(br#"","note":""#);
            let room = body * body_bytes - pool.len() - 2;
            pool.extend(FILLER.bytes().cycle().take(room));
            pool.extend(br#""}"#);
        }
        Self { pool, body_bytes, count: count as u64 }
    }

    pub fn of(&self, index: u64) -> &[u8] {
        let start = (index % self.count) as usize * self.body_bytes;
        &self.pool[start..start + self.body_bytes]
    }
}

/// A permutation of `u64` that the inverse factor undoes, since folding the halves undoes itself.
fn mix(bits: u64, factor: u64) -> u64 {
    let fold = |bits: u64| bits ^ (bits >> 32);
    fold(fold(fold(bits).wrapping_mul(factor)).wrapping_mul(factor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_its_index() {
        for index in (0..1000).chain([100_000_000, u64::MAX]) {
            assert_eq!(Key::index_of(Key::of(index).as_bytes()), Some(index));
        }
        assert_eq!(Key::index_of(b"A-1001"), None);
        assert_eq!(Key::index_of(b"0123456789abcdeg"), None);
    }

    #[test]
    fn keys_of_neighbours_are_in_no_order() {
        let rising = (0..1000).filter(|&index| Key::of(index).0 < Key::of(index + 1).0).count();
        assert!((400..600).contains(&rising), "{rising}");
    }

    #[test]
    fn bodies_are_json_of_the_asked_size_and_half_random() {
        for size in [Bodies::MIN_BYTES, 64, 256, 1001] {
            let bodies = Bodies::new(size);
            let parse = |index| serde_json::from_slice::<serde_json::Value>(bodies.of(index));
            let (first, other) = (parse(0).unwrap(), parse(u64::MAX - 1).unwrap());
            assert_eq!(bodies.of(7).len(), size);
            assert_eq!(first["token"].as_str().unwrap().len(), size / 2);
            assert_ne!(first["token"], other["token"]);
            assert_eq!(first["note"], other["note"]);
        }
    }
}
