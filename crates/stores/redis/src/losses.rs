//! Noticing that Redis has come back without changes that it had confirmed.
//!
//! Each slot counts its changes, in the same script that makes them. A node remembers the highest
//! counts that were confirmed, so a lower one is a loss. Leases are not counted. Each node has a
//! counter of its own, which the changes of others cannot bring back up.

use std::time::Instant;

use laterq_core::{DataLoss, Millis};
use parking_lot::Mutex;

use crate::layout::{MOST_SHARDS, Shard};

#[derive(Clone, Copy)]
pub enum Slot {
    Catalog,
    Shard(Shard),
}

#[derive(Clone, Copy)]
pub struct Counts {
    pub own: u64,
    /// Of all nodes. Only a probe reads it.
    pub total: Option<u64>,
}

/// What had been confirmed in a slot when a call was sent.
#[derive(Clone, Copy)]
pub struct Known {
    slot: Slot,
    marks: Marks,
    sent_at: Instant,
}

pub struct Losses {
    /// Nodes that happen to share one raise no false alarm, and no counter needs clearing away.
    pub counter: u8,
    marks: Vec<Mutex<Marks>>,
    unreported: Mutex<Option<String>>,
    latest: Mutex<Option<DataLoss>>,
}

impl Default for Losses {
    fn default() -> Self {
        Self {
            counter: fastrand::u8(..),
            marks: (0..=MOST_SHARDS).map(|_| Mutex::default()).collect(),
            unreported: Mutex::default(),
            latest: Mutex::default(),
        }
    }
}

impl Losses {
    pub fn known(&self, slot: Slot) -> Known {
        Known { slot, marks: *self.marks_of(slot).lock(), sent_at: Instant::now() }
    }

    /// Takes in the `counts` after a call that itself `added` to them.
    pub fn compare(&self, known: Known, counts: Counts, added: u64, is_confirmed: bool) {
        let (mut marks, before) = (self.marks_of(known.slot).lock(), known.marks);
        if marks.losses != before.losses {
            return;
        }
        let own_missing = (before.own + added).saturating_sub(counts.own);
        let missing = counts.total.map_or(0, |total| before.total.saturating_sub(total));
        if own_missing > 0 || missing > 0 {
            *marks = Marks { losses: before.losses + 1, ..Marks::default() };
            self.note(describe(known.slot, own_missing.max(missing), counts.total == Some(0)));
        }
        if is_confirmed {
            marks.confirmed_at = marks.confirmed_at.max(Some(known.sent_at));
            marks.own = marks.own.max(counts.own);
            marks.total = marks.total.max(counts.total.unwrap_or(0));
        }
        marks.seen_total = counts.total.unwrap_or(marks.seen_total);
    }

    /// Whether a probe has seen changes that this node does not know to be safe.
    pub fn has_unconfirmed(&self, slot: Slot) -> bool {
        let marks = self.marks_of(slot).lock();
        marks.seen_total > marks.total
    }

    /// When the latest call that was confirmed had been sent.
    pub fn confirmed_at(&self, slot: Slot) -> Option<Instant> {
        self.marks_of(slot).lock().confirmed_at
    }

    pub fn note(&self, detail: String) {
        self.unreported.lock().get_or_insert(detail);
    }

    /// All that was noticed since the last call counts as one loss.
    pub fn latest(&self, now: Millis) -> Option<DataLoss> {
        let mut latest = self.latest.lock();
        if let Some(detail) = self.unreported.lock().take() {
            *latest = Some(DataLoss::following(latest.as_ref(), now, detail));
        }
        latest.clone()
    }

    fn marks_of(&self, slot: Slot) -> &Mutex<Marks> {
        match slot {
            Slot::Catalog => &self.marks[MOST_SHARDS],
            Slot::Shard(shard) => &self.marks[usize::from(shard)],
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Marks {
    /// A call that was sent before the latest loss was noticed says nothing of the next.
    losses: u64,
    own: u64,
    total: u64,
    seen_total: u64,
    confirmed_at: Option<Instant>,
}

fn describe(slot: Slot, missing: u64, is_empty: bool) -> String {
    let what = match slot {
        Slot::Catalog => "the settings and schedules".to_owned(),
        Slot::Shard(shard) => format!("the messages of shard {shard}"),
    };
    let (state, causes) = match is_empty {
        true => ("is empty of", "was it flushed, or restarted without its data?"),
        false => ("holds an older state of", "was it restored, restarted or failed over?"),
    };
    format!("Redis {state} {what}, and lacks {missing} or more confirmed writes; {causes}")
}
