//! Leases: in a table that nobody waits on, so that a restart finds them, and in memory for speed.
//!
//! One that the store's memory has no room for is only on disk, with a second row that queues it by
//! its end. It counts as deferred, so its own row keeps its message.
//!
//! A restart *interrupts* all leases. Each then stands for a retry at the time of the restart, and is
//! rewritten as one only when a request comes to it, so a start costs the same for any number.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use laterq_core::{
    DeliveryState, Event, EventKind, LEASE_ENDED, MAX_LEASES_PER_GROUP, Millis, Now,
};

use super::GroupOp;
use super::delivery::{DeliveryRecord, ErrorText, Wait};
use super::pending::{NO_RETRY, retry_of};
use super::tenant_limits::TenantLeases;
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::memory::{Allowance, Portion};
use crate::queue::STEP_ROWS;
use crate::queue::effort::LOOKUP_COST;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

/// What a lease takes in the two maps, beside its error.
const LEASE_BYTES: usize = 256;

pub(super) struct Leases {
    by_position: BTreeMap<Position, (Millis, DeliveryRecord)>,
    by_end: BTreeSet<(Millis, Position)>,
    memory: Portion,
    pub by_tenant: TenantLeases,
    /// How many are only on disk. None of those ends before `disk_ends_from`.
    on_disk: usize,
    disk_ends_from: (Millis, Position),
    /// Owns the queue of their ends, which a restart thus drops. Each of them names it.
    pub ends_owner: Option<u64>,
    /// The time of the restart, and the position from which the table may hold interrupted leases.
    pub interrupted: Option<(Millis, Position)>,
}

impl Leases {
    pub fn new(memory: &Allowance) -> Self {
        let (by_position, by_end, on_disk, ends_owner, interrupted) = Default::default();
        Self {
            by_position,
            by_end,
            memory: memory.take(0),
            by_tenant: TenantLeases::new(memory.take(0)),
            on_disk,
            disk_ends_from: NO_RETRY,
            ends_owner,
            interrupted,
        }
    }

    pub fn len(&self) -> usize {
        self.by_position.len() + self.on_disk
    }

    /// It may be early.
    pub fn first_end(&self) -> Option<Millis> {
        let on_disk = (self.on_disk > 0).then_some(&self.disk_ends_from);
        self.by_end.first().into_iter().chain(on_disk).map(|(until, _)| *until).min()
    }

    pub fn first_undeferred(&self, within: Range<Position>) -> Option<Position> {
        let mut leases = self.by_position.range(within);
        leases.find(|(_, (_, delivery))| !delivery.is_deferred).map(|(position, _)| *position)
    }
}

impl GroupOp<'_> {
    pub(super) fn lease(&mut self, position: Position, delivery: DeliveryRecord, until: Millis) {
        let bytes = memory_bytes(&delivery);
        let fits = self.common.lease_memory.has_room(bytes);
        if !fits && self.group.leases.ends_owner.is_none() {
            self.group.leases.ends_owner = Some(self.common.counters.next_owner(self.tables));
        }
        let ends_owner = self.group.leases.ends_owner.filter(|_| !fits);
        let delivery = DeliveryRecord {
            since: self.now.millis(),
            is_deferred: delivery.is_deferred || !fits,
            ..delivery
        };
        self.group.latest = self.group.latest.max(delivery.since);
        self.group.leases.by_tenant.add(delivery.lane);
        self.tables.put(self.lease_row(position), Effect::INSERT, |out| {
            delivery.encode(out);
            if let Some(owner) = ends_owner {
                out.put_uint(owner);
                out.put_int(until);
            }
        });
        if fits {
            let leases = &mut self.group.leases;
            leases.memory.grow(bytes);
            leases.by_position.insert(position, (until, delivery));
            leases.by_end.insert((until, position));
        } else {
            self.tables.put(self.end_row((until, position)), Effect::INSERT, |_| {});
            let leases = &mut self.group.leases;
            leases.on_disk += 1;
            leases.disk_ends_from = leases.disk_ends_from.min((until, position));
        }
    }

    /// With the lease's end, or the time of the restart that has interrupted it.
    pub(super) fn leased(
        &self,
        position: Position,
    ) -> Result<Option<(DeliveryState, Millis, DeliveryRecord)>> {
        if let Some((until, delivery)) = self.group.leases.by_position.get(&position) {
            return Ok(Some((DeliveryState::Leased, *until, delivery.clone())));
        }
        let at = self.restarted_at();
        Ok(self.lease_on_disk(position)?.map(|(until, delivery)| match until {
            Some(until) => (DeliveryState::Leased, until, delivery),
            None => (Wait::Retry { at }.state(self.now.millis()), at, delivery),
        }))
    }

    /// Removes a lease whose delivery is wanted, and returns it with its end. One that was
    /// interrupted becomes a retry instead.
    pub(super) fn take_lease_if(
        &mut self,
        position: Position,
        is_wanted: impl Fn(&DeliveryRecord) -> bool,
    ) -> Result<Option<(Millis, DeliveryRecord)>> {
        let leases = &mut self.group.leases;
        let was_at_limit = leases.len() >= MAX_LEASES_PER_GROUP;
        let lease = match leases.by_position.entry(position) {
            Entry::Occupied(entry) if is_wanted(&entry.get().1) => {
                let (until, delivery) = entry.remove();
                leases.by_end.remove(&(until, position));
                leases.memory.shrink(memory_bytes(&delivery));
                (until, delivery)
            }
            Entry::Occupied(_) => return Ok(None),
            Entry::Vacant(_) => match self.lease_on_disk(position)? {
                Some((Some(until), delivery)) if is_wanted(&delivery) => {
                    self.tables.remove(self.end_row((until, position)));
                    self.group.leases.on_disk -= 1;
                    (until, delivery)
                }
                Some((None, delivery)) => {
                    self.retry_interrupted(position, delivery);
                    return Ok(None);
                }
                _ => return Ok(None),
            },
        };
        self.tables.remove(self.lease_row(position));
        self.note_lease_end(lease.1.lane)?;
        if was_at_limit {
            self.wake_by(self.now.millis());
        }
        Ok(Some(lease))
    }

    /// Nacks the leases that have run out, and says whether that was all of them.
    pub(super) fn end_leases(&mut self) -> Result<bool> {
        let now = self.now.millis();
        while let Some(&(_, position)) = self.group.leases.by_end.first().filter(|it| it.0 <= now) {
            if self.tables.is_spent() {
                return Ok(false);
            }
            self.end_lease(position)?;
        }
        let Leases { on_disk, disk_ends_from, .. } = self.group.leases;
        if on_disk == 0 || disk_ends_from.0 > now {
            return Ok(true);
        }
        let (later, end) = (self.end_row((now + 1, Position::START)), self.end_row(NO_RETRY));
        let ended = self.end_row(disk_ends_from)..later;
        let rest = self.each_row(ended, |op, row, _| op.end_lease(Position::under(row)))?;
        let next =
            if rest.is_some() { rest } else { self.tables.state().first(later..end, STEP_ROWS)? };
        self.group.leases.disk_ends_from = next.map_or(NO_RETRY, retry_of);
        Ok(rest.is_none())
    }

    /// Makes what was leased ready again. Its receipts stay good.
    pub(in crate::queue) fn note_restart(&mut self) -> Result<()> {
        self.group.leases.interrupted = Some((self.now.millis(), Position::START));
        self.retry_next_interrupted()
    }

    /// Rewrites as many interrupted leases as one step may.
    pub(super) fn retry_next_interrupted(&mut self) -> Result<()> {
        let Some((at, from)) = self.group.leases.interrupted else { return Ok(()) };
        let rows = self.lease_row(from)..self.lease_row(Position::END);
        let rest = self.each_row(rows, |op, row, reader| {
            let position = Position::of(row);
            if !op.group.leases.by_position.contains_key(&position)
                && let (None, delivery) = op.decode_lease(reader)?
            {
                op.retry_interrupted(position, delivery);
            }
            Ok(())
        })?;
        self.group.leases.interrupted = rest.map(|rest| (at, Position::of(rest)));
        Ok(())
    }

    /// The time of the restart, and how many leases from before it are left.
    pub(super) fn count_interrupted(&self) -> Result<Option<(Millis, u64)>> {
        let Some((at, _)) = self.group.leases.interrupted else { return Ok(None) };
        let rows = self.tables.state().count(Table::Leased.all(self.group.generation))?;
        Ok(Some((at, rows.saturating_sub(self.group.leases.len() as u64))))
    }

    fn retry_interrupted(&mut self, position: Position, delivery: DeliveryRecord) {
        let (at, delivery) =
            (self.restarted_at(), DeliveryRecord { repeats_attempt: true, ..delivery });
        self.tables.remove(self.lease_row(position));
        let now = std::mem::replace(&mut self.now, Now::from_millis(at));
        self.defer(position, delivery, Wait::Retry { at });
        self.now = now;
    }

    fn restarted_at(&self) -> Millis {
        self.group.leases.interrupted.map_or(self.now.millis(), |(at, _)| at)
    }

    fn end_lease(&mut self, position: Position) -> Result<()> {
        self.tables.charge_read(LOOKUP_COST);
        let Some((until, mut delivery)) = self.take_lease_if(position, |_| true)? else {
            return Ok(());
        };
        if delivery.key_hash.is_some() {
            self.group.ended_turns.note_timeout(self.tables.open_commit());
        }
        self.record_end(position, &mut delivery, Event::new(EventKind::LeaseEnded, until, None))?;
        delivery.error = Some(ErrorText::Own(LEASE_ENDED.to_owned()));
        self.fail(position, delivery, None, Now::from_millis(until))
    }

    /// For a lease that is not in memory.
    fn lease_on_disk(
        &self,
        position: Position,
    ) -> Result<Option<(Option<Millis>, DeliveryRecord)>> {
        if self.group.leases.on_disk == 0 && self.group.leases.interrupted.is_none() {
            return Ok(None);
        }
        self.tables.get(self.lease_row(position), |reader| self.decode_lease(reader))
    }

    /// With its end, unless it was interrupted or is in memory.
    fn decode_lease(&self, reader: &mut Reader) -> Result<(Option<Millis>, DeliveryRecord)> {
        let delivery = DeliveryRecord::decode(reader)?;
        let is_queued =
            !reader.0.is_empty() && Some(reader.uint()?) == self.group.leases.ends_owner;
        Ok((is_queued.then(|| reader.int()).transpose()?, delivery))
    }

    fn lease_row(&self, position: Position) -> Key {
        Table::Leased.at(self.group.generation, position)
    }

    fn end_row(&self, (until, position): (Millis, Position)) -> Key {
        Table::LeaseEnds.under(
            self.group.leases.ends_owner.unwrap_or_default(),
            until as u64,
            position,
        )
    }
}

fn memory_bytes(delivery: &DeliveryRecord) -> usize {
    LEASE_BYTES + if let Some(ErrorText::Own(text)) = &delivery.error { text.len() } else { 0 }
}
