//! Reading the index's runs for a whole batch ahead of time, outside the store's lock.
//!
//! Look-ups are most of the work of a cancel. Done this way they run on all cores, a read from a
//! cold disk holds up no other request, and each filter is asked about all keys in one go.

use std::sync::Arc;

use super::{Caching, Cursor, Key, Memtable, Run, TreeKind};
use crate::fault::Result;

/// A prefix with more entries in one run, or a large one, is left to be read when it is needed.
const MAX_ENTRIES: usize = 16;

/// What some runs hold under some two-word prefixes.
pub(crate) struct Prefetched {
    runs: Vec<Arc<Run>>,
    /// The first key of each prefix, sorted.
    starts: Vec<Key>,
    entries: Memtable,
}

impl Prefetched {
    pub fn read(runs: Vec<Arc<Run>>, mut starts: Vec<Key>) -> Result<Self> {
        starts.sort_unstable();
        starts.dedup();
        let probes: Vec<_> = starts.iter().map(|it| TreeKind::Index.probe(*it)).collect();
        let mut entries = Memtable::new(TreeKind::Index, starts.len());
        let mut crowded = Vec::new();
        for run in &runs {
            let answers = starts.iter().zip(run.may_hold_each(&starts, &probes)?);
            let mut cursor = Cursor::new(run, Caching::Keep);
            for (start, _) in answers.filter(|(_, may_hold)| *may_hold) {
                cursor.seek(*start)?;
                let mut count = 0;
                while let Some(entry) = cursor.entry().filter(|it| it.key.shares_prefix(*start)) {
                    count += 1;
                    if count > MAX_ENTRIES || cursor.lacks_value() {
                        crowded.push(*start);
                        break;
                    }
                    entries.apply(entry);
                    cursor.advance()?;
                }
            }
        }
        starts.retain(|start| !crowded.contains(start));
        Ok(Self { runs, starts, entries })
    }

    /// A flush or a merge since the read makes it useless.
    pub(super) fn is_of(&self, runs: &[Arc<Run>]) -> bool {
        self.runs.iter().map(|run| run.number).eq(runs.iter().map(|run| run.number))
    }

    /// What stands in for the runs under `key`'s prefix, if that was read.
    pub(super) fn covering(&self, key: Key) -> Option<&Memtable> {
        self.starts.binary_search(&key.prefix()).is_ok().then_some(&self.entries)
    }
}
