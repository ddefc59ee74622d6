//! A log-structured tree of rows with fixed-size keys: memtables in front of sorted runs.

mod bloom;
mod entry;
mod memtable;
mod merge;
mod prefetch;
mod run;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use self::bloom::Probe;
pub(crate) use self::entry::{Effect, Entry, Key};
pub(crate) use self::memtable::Memtable;
pub(crate) use self::merge::Merge;
pub(crate) use self::prefetch::Prefetched;
pub(crate) use self::run::{Cache, Caching, Cursor, Label, Run, RunWriter};
use crate::codec::{Reader, mix};
use crate::fault::{Fault, Result};

/// Reading this much of a value costs a visit as much as passing one more row.
const BYTES_PER_ROW: usize = 4096;

/// Rows are kept in three trees, because they are read and rewritten in three different ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TreeKind {
    /// Whole messages in due order: large, and read in sequence.
    Messages = 0,
    /// Business keys, ids and dedup ids: small, and read at random.
    Index = 1,
    /// Settings, cursors and their exceptions: few, and often rewritten.
    State = 2,
}

impl TreeKind {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Index, Self::State];

    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Self::ALL.get(usize::from(reader.byte()?)).copied().ok_or_else(Fault::malformed)
    }

    /// How many runs merge into one of the next tier. More means fewer rewrites and slower reads.
    pub fn fan_in(self) -> usize {
        match self {
            Self::Messages => 32,
            Self::Index => 8,
            Self::State => 4,
        }
    }

    fn block_bytes(self) -> usize {
        match self {
            Self::Messages => 8 << 10,
            Self::Index => 1 << 10,
            Self::State => 2 << 10,
        }
    }

    /// A block of several entries is hardly more than twice the usual size.
    fn is_one_large_value(self, block_bytes: usize) -> bool {
        block_bytes > 3 * self.block_bytes()
    }

    /// The other trees' blocks are small and read at random. A large value must be known by its size.
    fn packs(self, block_bytes: usize) -> bool {
        self == Self::Messages && !self.is_one_large_value(block_bytes)
    }

    /// The index filters on its first two words, so that all rows of a business key are found at once.
    fn filter_hash(self, key: Key) -> u64 {
        let prefix = mix(mix(0, key.0), key.1);
        if self == Self::Index { prefix } else { mix(mix(prefix, key.2), key.3) }
    }

    fn probe(self, key: Key) -> Probe {
        Probe::new(self.filter_hash(key))
    }
}

/// A clone is a snapshot, which copies the active memtable.
#[derive(Clone)]
pub(crate) struct Tree {
    kind: TreeKind,
    active: Memtable,
    /// Oldest first, as are the runs.
    pub frozen: VecDeque<Arc<Memtable>>,
    pub runs: Vec<Arc<Run>>,
    prefetched: Option<Arc<Prefetched>>,
}

impl Tree {
    pub fn new(kind: TreeKind, runs: &[Arc<Run>]) -> Self {
        let active = Memtable::new(kind, 0);
        let mut tree =
            Self { kind, active, frozen: VecDeque::new(), runs: Vec::new(), prefetched: None };
        tree.add_runs(runs);
        tree
    }

    /// Takes those of `runs` that are of its kind.
    pub fn add_runs(&mut self, runs: &[Arc<Run>]) {
        self.runs.extend(runs.iter().filter(|run| run.label.kind == self.kind).cloned());
        self.runs.sort_by_key(|run| run.label.last_log);
    }

    /// Whether it has this many merges' worth of runs, and a merge would make them fewer.
    pub fn is_behind(&self, merges: usize) -> bool {
        let is_one_tier =
            |runs: &[Arc<Run>]| runs.iter().all(|it| it.label.tier == runs[0].label.tier);
        let fan_in = self.kind.fan_in();
        self.runs.len() >= merges * fan_in && self.runs.windows(fan_in).any(is_one_tier)
    }

    /// Lets `prefetched` answer for the runs. It must be taken away again before they can change.
    pub fn use_prefetched(&mut self, prefetched: Option<&Arc<Prefetched>>) {
        self.prefetched = prefetched.filter(|it| it.is_of(&self.runs)).cloned();
    }

    pub fn apply(&mut self, entry: Entry) {
        self.active.apply(entry);
    }

    pub fn freeze(&mut self) {
        let emptied = self.active.emptied();
        self.frozen.push_back(Arc::new(std::mem::replace(&mut self.active, emptied)));
    }

    /// The memtable that still changes, and a snapshot of the rest that copies no row.
    pub fn split(&self) -> (&Memtable, Tree) {
        (&self.active, Tree { frozen: self.frozen.clone(), ..Tree::new(self.kind, &self.runs) })
    }

    pub fn get<T>(&self, key: Key, decode: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let row = |entry: Entry| entry.effect.after.then(|| decode(entry.value)).transpose();
        let prefetched = self.prefetched.as_ref().and_then(|it| it.covering(key));
        match self.memtables().chain(prefetched).find_map(|memtable| memtable.get(key)) {
            Some(entry) => row(entry),
            None if prefetched.is_some() => Ok(None),
            None => {
                let Some(mut cursor) = find_newest(&self.runs, key)? else { return Ok(None) };
                cursor.read_value()?;
                cursor.entry().map_or(Ok(None), row)
            }
        }
    }

    /// Shows `visitor` the rows of `range` in order while it returns true, passing at most `budget`
    /// keys, deleted ones included, and fewer if their values are large.
    ///
    /// Returns where to go on, or `None` if the range is exhausted.
    pub fn visit(
        &self,
        range: Range<Key>,
        budget: usize,
        mut visitor: impl FnMut(Key, &[u8]) -> Result<bool>,
    ) -> Result<Option<Key>> {
        if range.is_empty() {
            return Ok(None);
        }
        let mut merge = self.merge(&range)?;
        let mut passed = 0;
        while let Some((key, effect)) = merge.next()?.filter(|(key, _)| *key < range.end) {
            if passed >= budget {
                return Ok(Some(key));
            }
            passed += 1;
            if effect.after {
                let value = merge.value()?;
                passed += value.len() / BYTES_PER_ROW;
                if !visitor(key, value)? {
                    return Ok(Some(key.successor()));
                }
            }
        }
        Ok(None)
    }

    /// Shows `visitor` every row of a range that is known to be small, or that must be read whole.
    pub fn visit_all(
        &self,
        range: Range<Key>,
        mut visitor: impl FnMut(Key, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.visit(range, usize::MAX, |key, value| visitor(key, value).map(|()| true)).map(drop)
    }

    /// The first row's key or, after `budget` deleted ones, a key that is no later than it.
    pub fn first(&self, range: Range<Key>, budget: usize) -> Result<Option<Key>> {
        if range.is_empty() {
            return Ok(None);
        }
        let (mut merge, mut passed) = (self.merge(&range)?, 0);
        while let Some((key, effect)) = merge.next()?.filter(|(key, _)| *key < range.end) {
            if effect.after || passed == budget {
                return Ok(Some(key));
            }
            passed += 1;
        }
        Ok(None)
    }

    /// Counts rows by reading at most two blocks of each run.
    pub fn count(&self, range: Range<Key>) -> Result<u64> {
        if range.is_empty() {
            return Ok(0);
        }
        Ok(self.weights(&[range.start, range.end])?[0].max(0) as u64)
    }

    /// The weight between each two neighbours of the ascending `bounds`.
    pub fn weights(&self, bounds: &[Key]) -> Result<Vec<i64>> {
        let in_memory = |pair: &[Key]| self.memtables().map(|it| it.weight(pair[0]..pair[1])).sum();
        let mut weights: Vec<i64> = bounds.windows(2).map(in_memory).collect();
        for run in &self.runs {
            for (weight, below) in weights.iter_mut().zip(run.weights_below(bounds)?.windows(2)) {
                *weight += below[1] - below[0];
            }
        }
        Ok(weights)
    }

    fn memtables(&self) -> impl Iterator<Item = &Memtable> {
        std::iter::once(&self.active).chain(self.frozen.iter().rev().map(|it| &**it))
    }

    fn merge(&self, Range { start, end }: &Range<Key>) -> Result<Merge<'_>> {
        let is_prefix = self.kind == TreeKind::Index && start.shares_prefix(*end);

        let mut merge = Merge::default();
        let prefetched =
            self.prefetched.as_ref().filter(|_| is_prefix).and_then(|it| it.covering(*start));
        for memtable in self.memtables().chain(prefetched) {
            merge.add_memtable(memtable, *start..*end);
        }
        if prefetched.is_some() {
            return Ok(merge);
        }
        let probe = self.kind.probe(*start);
        for run in self.runs.iter().rev().filter(|run| run.starts_before(*end)) {
            if !is_prefix || run.may_hold(*start, &probe)? {
                merge.add_run(run, *start, Caching::Keep)?;
            }
        }
        Ok(merge)
    }
}

/// A cursor at the entry for `key` in the newest of `runs` that has one.
pub(crate) fn find_newest(runs: &[Arc<Run>], key: Key) -> Result<Option<Cursor<'_>>> {
    let Some(probe) = runs.first().map(|run| run.label.kind.probe(key)) else {
        return Ok(None);
    };
    for run in runs.iter().rev() {
        if run.may_hold(key, &probe)? {
            let mut cursor = Cursor::new(run, Caching::Keep);
            cursor.seek(key)?;
            if cursor.entry().is_some_and(|entry| entry.key == key) {
                return Ok(Some(cursor));
            }
        }
    }
    Ok(None)
}
