//! Short stand-ins for ids and keys.

use sha2::{Digest, Sha256};

/// The same on every node and in every release, so it can be stored.
pub fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.as_ref().len() as u64).to_be_bytes());
        digest.update(part);
    }
    u64::from_be_bytes(*digest.finalize().first_chunk().expect("a digest has 32 bytes"))
}
