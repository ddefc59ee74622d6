//! The manifest: which files make up the store. Replacing it commits a flush or a merge.

use std::collections::BTreeSet;

use laterq_core::journal::Place;
use serde::{Deserialize, Serialize};

use crate::codec::{self, FORMAT_VERSION, Put, STAMP_BYTES};
use crate::disk::Disk;
use crate::fault::{Fault, Result};

pub(crate) const MANIFEST: &str = "MANIFEST";
const DRAFT: &str = "MANIFEST.new";
const KIND: &[u8; 8] = b"laterq-m";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub test_clock: bool,
    /// Keys the hash of business keys and dedup ids, so that nobody can choose ones that collide.
    pub hash_key: [u64; 2],
    /// Earlier log files have become runs.
    pub first_log: u64,
    pub runs: BTreeSet<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    /// Random, while a set is being founded on the runs. A copy that has served since lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<u64>,
    /// It was read in an earlier format, whose release would still open the folder.
    #[serde(skip)]
    pub is_outdated: bool,
}

/// The folder is a node's, and the journal of its set has what follows the runs.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub set: u64,
    pub place: Place,
    /// The runs hold confirmed frames that the journal has lost.
    pub is_stranded: bool,
}

impl Manifest {
    pub fn read(disk: &dyn Disk) -> Result<Self> {
        let file = disk.open(MANIFEST)?;
        let bytes = file.read_all()?;
        let is_outdated = codec::check_stamp(file.path(), &bytes, KIND)? < FORMAT_VERSION;
        let json = codec::checked(&bytes[STAMP_BYTES..]);
        let json = json.ok_or_else(|| Fault::damaged(file.path(), "wrong checksum"))?;
        let read = serde_json::from_slice(json).map_err(|error| Fault::damaged(file.path(), error));
        Ok(Self { is_outdated, ..read? })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = codec::stamp(KIND);
        serde_json::to_writer(&mut bytes, self).expect("a manifest is plain data");
        bytes.put_checksum(STAMP_BYTES);
        bytes
    }

    /// Does all that can fail without leaving it unknown which manifest is in force.
    pub fn write_draft(&self, disk: &dyn Disk) -> Result<()> {
        let file = disk.create(DRAFT)?;
        file.write(0, &self.encode())?;
        file.sync()?;
        // The runs that it names must be findable before it is.
        disk.sync_names()
    }

    pub fn write(&self, disk: &dyn Disk) -> Result<()> {
        self.write_draft(disk)?;
        Self::adopt_draft(disk)
    }

    pub fn adopt_draft(disk: &dyn Disk) -> Result<()> {
        disk.rename(DRAFT, MANIFEST)?;
        disk.sync_names()
    }
}
