//! Makes an import safe to run again, by giving each row a `dedup_id` that a repeat gives it too.
//!
//! The id stands for all of the file's messages and the row's position among them. One made of the
//! row alone would drop a row that another file happens to share.

use laterq_api::Publish;
use sha2::{Digest, Sha256};

/// What an id adds to a message's JSON.
pub const ID_BYTES: usize = r#","dedup_id":"""#.len() + 32;

/// Of the messages as they were understood, so it does not matter how the file was saved.
#[derive(Default)]
pub struct Fingerprint(Sha256);

pub struct RowIds {
    last: u128,
}

impl Fingerprint {
    pub fn add(&mut self, json: &[u8]) {
        self.0.update(json);
    }

    /// The ids of the rows that follow the first `skipped`.
    pub fn ids(self, skipped: u64) -> RowIds {
        let digest = self.0.finalize();
        let base = u128::from_be_bytes(std::array::from_fn(|index| digest[index]));
        RowIds { last: base.wrapping_add(skipped.into()) }
    }
}

impl RowIds {
    /// Call it for every row in turn. False if the row keeps a `dedup_id` of its own.
    pub fn identify(&mut self, message: &mut Publish) -> bool {
        self.last = self.last.wrapping_add(1);
        let is_ours = message.dedup_id.is_none();
        message.dedup_id.get_or_insert_with(|| format!("{:032x}", self.last));
        is_ours
    }
}
