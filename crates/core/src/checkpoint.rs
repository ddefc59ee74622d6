//! Progress that is kept with a topic, and saved in one write with the changes that it stands for.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{NewMessage, Selection};

/// The most messages and keys in the steps of one save.
pub const CHECKPOINT_ENTRIES: usize = 1000;

/// Such as how far a bridge has read its source, and which node may read on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// How often it has been saved.
    pub revision: u64,
    /// Opaque to stores.
    pub state: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Publish(Vec<NewMessage>),
    /// Of scheduled messages, without `force`.
    Cancel(Selection),
}

/// What the steps of a save did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// Messages that were created, including those that replaced others.
    pub published: u64,
    pub cancelled: u64,
}
