//! Ordered groups: one message per key has its turn, and the others queue behind it on disk.

use std::collections::{BTreeSet, VecDeque};

use laterq_core::Millis;

use super::GroupOp;
use super::delivery::{DeliveryRecord, Line, Wait};
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::queue::labels::Labels;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

/// The keys whose turns have ended in commits that may not be synced yet.
///
/// Their next messages wait for that sync. Otherwise a crash could bring a message back after the one
/// that follows it has gone out.
#[derive(Default)]
pub(super) struct EndedTurns {
    by_commit: VecDeque<(CommitNumber, BTreeSet<u64>)>,
    /// The last commit in which a lease with a turn ran out. No request waits for its sync.
    timed_out_in: CommitNumber,
}

impl EndedTurns {
    pub fn note_timeout(&mut self, commit: CommitNumber) {
        self.timed_out_in = commit;
    }

    pub fn unconfirmed_timeout(&self, durable: CommitNumber) -> Option<CommitNumber> {
        Some(self.timed_out_in).filter(|commit| *commit > durable)
    }

    pub fn forget_confirmed(&mut self, durable: CommitNumber) {
        while self.by_commit.pop_front_if(|(commit, _)| *commit <= durable).is_some() {}
    }

    /// The commit that the key's next message must wait for.
    pub fn commit_of(&self, key_hash: impl Fn() -> Option<u64>) -> Option<CommitNumber> {
        self.by_commit.front()?;
        let hash = key_hash()?;
        self.by_commit.iter().rev().find(|(_, hashes)| hashes.contains(&hash)).map(|it| it.0)
    }

    fn note(&mut self, commit: CommitNumber, key_hash: u64) {
        match self.by_commit.back_mut() {
            Some((last, hashes)) if *last == commit => _ = hashes.insert(key_hash),
            _ => self.by_commit.push_back((commit, [key_hash].into())),
        }
    }
}

impl GroupOp<'_> {
    /// The hash of the key that a message must hold, if the group is ordered.
    pub(super) fn key_to_hold(&self, labels: Labels) -> Option<u64> {
        let key = labels.ordering_key.filter(|_| self.group.settings.ordered)?;
        Some(self.common.hashing.key(key))
    }

    /// The hash of a due message's ordering key, whether or not the group is ordered now.
    pub(super) fn ordering_hash(&self, position: Position) -> Result<Option<u64>> {
        let hash = |key: &str| self.common.hashing.key(key);
        self.timeline.with_labels(self.tables, position, |labels| labels.ordering_key.map(hash))
    }

    /// Returns the delivery if the message may go on. Otherwise it now waits for its key.
    pub(super) fn take_turn(
        &mut self,
        position: Position,
        key_hash: Option<u64>,
        mut delivery: DeliveryRecord,
    ) -> Result<Option<DeliveryRecord>> {
        let Some(hash) = key_hash else { return Ok(Some(delivery)) };
        delivery.key_hash = Some(hash);
        let Some(queue_from) = self.tables.get(self.lock_row(hash), Position::decode)? else {
            self.lock(hash, Effect::INSERT, Position::END);
            return Ok(Some(delivery));
        };
        if position < queue_from {
            self.lock(hash, Effect::UPDATE, position);
        }
        self.defer(position, delivery, Wait::Parked);
        Ok(None)
    }

    /// Makes a message behind the cursor ready at `at`, or once its key's turn comes.
    pub(super) fn requeue(
        &mut self,
        position: Position,
        delivery: DeliveryRecord,
        at: Millis,
    ) -> Result<()> {
        let key_hash =
            if self.group.settings.ordered { self.ordering_hash(position)? } else { None };
        if let Some(delivery) = self.take_turn(position, key_hash, delivery)? {
            self.defer(position, delivery, Wait::Retry { at });
        }
        Ok(())
    }

    /// Ends a key's turn. Its next message goes out once that has been synced.
    pub(super) fn end_turn(&mut self, delivery: &mut DeliveryRecord) -> Result<()> {
        if let Some(hash) = delivery.key_hash {
            self.group.ended_turns.note(self.tables.open_commit(), hash);
        }
        self.start_next_turn(delivery)
    }

    /// Gives the turn of a delivery that has ended to the next message of its key.
    pub(super) fn start_next_turn(&mut self, delivery: &mut DeliveryRecord) -> Result<()> {
        let Some(hash) = delivery.key_hash.take() else { return Ok(()) };
        let lock = self.tables.get(self.lock_row(hash), Position::decode)?;
        let queued = |position| Table::Parked.under(self.group.generation, hash, position);
        let queue = queued(lock.ok_or_else(Fault::malformed)?)..queued(Position::END);
        let Some(next) = self.tables.state().first(queue, usize::MAX)?.map(Position::under) else {
            self.tables.remove(self.lock_row(hash));
            return Ok(());
        };
        let (_, delivery) = self.take_pending(next)?.ok_or_else(Fault::malformed)?;
        self.lock(hash, Effect::UPDATE, next);
        if self.sorts() {
            self.wake_by(self.now.millis());
            return self.join_line(Line::FirstAttempts, (next.ms, next), delivery);
        }
        self.defer(next, delivery, Wait::Retry { at: next.ms.min(self.now.millis()) });
        Ok(())
    }

    /// A lock says where its queue starts at the earliest, which spares passing the deleted rows.
    fn lock(&mut self, hash: u64, effect: Effect, queue_from: Position) {
        self.tables.put(self.lock_row(hash), effect, |out| queue_from.encode(out));
    }

    fn lock_row(&self, hash: u64) -> Key {
        Table::Locks.key(self.group.generation, hash, 0, 0)
    }
}
