//! The three trees, written through the log.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use crate::codec::Reader;
use crate::cpu_cache;
use crate::fault::Result;
use crate::log::{CommitNumber, Log};
use crate::tree::{Effect, Entry, Key, Tree, TreeKind};

/// What a memtable spends on an entry beside its value.
const ENTRY_OVERHEAD_BYTES: usize = 72;
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// A write is visible at once, and durable with all others up to the next [`Tables::commit`].
pub(crate) struct Tables {
    trees: [Tree; 3],
    log: Arc<Log>,
    /// The log entries of the open commit.
    batch: Vec<u8>,
    value: Vec<u8>,
    /// What the open step has read, weighed as bytes written.
    read_cost: Cell<usize>,
    committed: CommitNumber,
    memtable_bytes: usize,
    active_bytes: usize,
    /// When the active memtables got their first entry.
    pub active_since: Option<Instant>,
    /// The last memtables were frozen because they were full.
    pub is_busy: bool,
    /// How often the memtables have been frozen.
    pub freezes: u32,
}

impl Tables {
    pub fn new(trees: [Tree; 3], log: Arc<Log>, memtable_bytes: usize) -> Self {
        Self {
            trees,
            log,
            batch: Vec::new(),
            value: Vec::new(),
            read_cost: Cell::default(),
            committed: 0,
            memtable_bytes,
            active_bytes: 0,
            active_since: None,
            is_busy: false,
            freezes: 0,
        }
    }

    pub fn tree(&self, kind: TreeKind) -> &Tree {
        &self.trees[kind as usize]
    }

    pub fn tree_mut(&mut self, kind: TreeKind) -> &mut Tree {
        &mut self.trees[kind as usize]
    }

    pub fn messages(&self) -> &Tree {
        self.tree(TreeKind::Messages)
    }

    pub fn index(&self) -> &Tree {
        self.tree(TreeKind::Index)
    }

    pub fn state(&self) -> &Tree {
        self.tree(TreeKind::State)
    }

    pub fn write(
        &mut self,
        kind: TreeKind,
        key: Key,
        effect: Effect,
        fill: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut value = std::mem::take(&mut self.value);
        value.clear();
        fill(&mut value);
        let entry = Entry { key, effect, value: &value };
        self.batch.push(kind as u8);
        entry.encode(Key::default(), &mut self.batch);
        cpu_cache::fetch_ahead(&self.batch, value.len());
        self.apply(kind, entry);
        self.value = value;
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.batch.len()
    }

    pub fn charge_read(&self, cost: usize) {
        self.read_cost.set(self.read_cost.get() + cost);
    }

    pub fn read_cost(&self) -> usize {
        self.read_cost.get()
    }

    pub fn forget_reads(&self) {
        self.read_cost.set(0);
    }

    /// About how much memory the memtables that are filling take.
    pub fn active_bytes(&self) -> usize {
        self.active_bytes
    }

    pub fn memtable_bytes(&self) -> usize {
        self.memtable_bytes
    }

    pub fn open_commit(&self) -> CommitNumber {
        self.committed + 1
    }

    pub fn committed(&self) -> CommitNumber {
        self.committed
    }

    pub fn durable(&self) -> CommitNumber {
        self.log.durable()
    }

    /// How many sets of memtables wait to become runs.
    pub fn frozen(&self) -> usize {
        self.messages().frozen.len()
    }

    /// Hands the writes so far to the log, and returns the commit that covers all that can be read.
    pub fn commit(&mut self) -> CommitNumber {
        self.forget_reads();
        if !self.batch.is_empty() {
            self.hand_over(self.active_bytes >= self.memtable_bytes);
        }
        self.committed
    }

    /// Freezes the memtables however small they are.
    pub fn rotate(&mut self) {
        if self.active_since.is_some() {
            self.hand_over(true);
        }
    }

    /// Applies a payload read back from the log.
    pub fn replay(&mut self, payload: &[u8]) -> Result<()> {
        let reader = &mut Reader(payload);
        while !reader.0.is_empty() {
            self.apply(TreeKind::decode(reader)?, Entry::decode(Key::default(), reader)?);
        }
        Ok(())
    }

    /// Each frozen set of memtables holds the entries of exactly one log file.
    pub fn freeze(&mut self) {
        self.trees.iter_mut().for_each(Tree::freeze);
        self.freezes = self.freezes.wrapping_add(1);
        self.active_bytes = 0;
        self.active_since = None;
    }

    fn hand_over(&mut self, ends_file: bool) {
        self.committed += 1;
        self.log.append(self.committed, &self.batch, ends_file);
        self.batch.clear();
        self.batch.shrink_to(KEPT_BUFFER_BYTES);
        self.value.clear();
        self.value.shrink_to(KEPT_BUFFER_BYTES);
        if ends_file {
            self.is_busy = self.active_bytes >= self.memtable_bytes;
            self.freeze();
        }
    }

    fn apply(&mut self, kind: TreeKind, entry: Entry) {
        self.active_since.get_or_insert_with(Instant::now);
        self.active_bytes += ENTRY_OVERHEAD_BYTES + entry.value.len();
        self.tree_mut(kind).apply(entry);
    }
}
