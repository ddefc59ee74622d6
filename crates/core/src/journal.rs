//! The journal: one ordered log that a *set* of nodes shares, and that decides which of them leads.
//!
//! It knows nothing of messages. Whoever keeps it does the replicating, so laterq needs no consensus.

use serde::{Deserialize, Serialize};

use crate::{Clock, Health, Result};

/// Each call blocks, and after an error its outcome is unknown. Its clock is that of all nodes.
pub trait Journal: Clock {
    /// Where it is, without any secret.
    fn name(&self) -> &str;

    fn charter(&self) -> Result<Option<Charter>>;

    /// Starts the journal with an empty frame at the `origin`, unless it has a set already.
    /// Returns the charter that holds.
    fn found(&self, charter: &Charter) -> Result<Charter>;

    /// Notes how a node is, and describes the set. `None` if the journal does not hold that set.
    fn survey(&self, set: u64, node: &NodeReport, frame: u64) -> Result<Option<Survey>>;

    /// The frames that follow frame number `after`: the first, and more while they are within `bytes`.
    fn read(&self, after: u64, bytes: usize) -> Result<Vec<Frame>>;

    /// Stores a frame durably if `epoch` leads and the journal holds the `previous` one, and says
    /// whether it did. The same call can be repeated.
    fn append(&self, epoch: u64, previous: Place, frame: &Frame) -> Result<bool>;

    /// Makes `epoch` lead if the lead is still as it was `seen`. No append of an earlier epoch takes
    /// effect once this has returned.
    fn take_lead(&self, seen: &Lead, epoch: u64, url: &str) -> Result<bool>;

    /// Raises the beat if `epoch` still leads.
    fn renew_lead(&self, epoch: u64) -> Result<bool>;

    /// Ends `epoch`, and leaves the lead to whoever takes it.
    fn resign(&self, epoch: u64) -> Result<()>;

    /// Drops some of the frames before number `until`, oldest first.
    fn trim(&self, until: u64) -> Result<()>;

    /// Tells the other nodes that the journal has lost confirmed frames.
    fn note_loss(&self, set: u64, detail: &str) -> Result<()>;

    /// Removes the set and all its frames if `epoch` leads, and says whether it did.
    fn dissolve(&self, epoch: u64) -> Result<bool>;
}

/// What never changes about a set.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub id: u64,
    /// That of the embedded store, whose rows the frames hold.
    pub format: u32,
    /// By which the nodes know each other.
    pub secret: [u8; 32],
    pub hash_key: [u64; 2],
    pub test_clock: bool,
    /// Frame 0 if the set began empty. Frame 1 stands for all that its first folder held.
    pub origin: Place,
}

/// A frame's number, and a checksum of it and all before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub frame: u64,
    pub checksum: u64,
}

/// Whole commits of the leader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub place: Place,
    pub payload: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lead {
    /// Random, so that it is not used again after the journal has been put back.
    pub epoch: u64,
    /// While this changes, the leader lives.
    pub beat: u64,
    /// `None` while no node leads.
    pub url: Option<String>,
}

/// What a node says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeReport {
    pub url: String,
    /// The last frame that its synced files hold. `None` if no frames are to be kept for it, as after
    /// [`ABSENCE_MS`] in which it has got nowhere.
    pub saved: Option<u64>,
    pub lag_ms: i64,
    pub is_stopping: bool,
}

#[derive(Debug, Clone)]
pub struct Survey {
    pub lead: Lead,
    /// The numbers of the oldest frame and of the newest.
    pub first: u64,
    pub last: u64,
    /// That of the frame that was asked about, if the journal has it.
    pub checksum: Option<u64>,
    /// Each node's latest report, with its age in milliseconds. One of [`ABSENCE_MS`] is forgotten.
    pub nodes: Vec<(NodeReport, i64)>,
    pub bytes: u64,
    pub health: Health,
}

/// For so long, the journal keeps what an absent node will need, though other nodes have saved it.
pub const ABSENCE_MS: i64 = 600_000;
