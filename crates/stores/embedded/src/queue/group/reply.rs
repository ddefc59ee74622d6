//! Putting messages into the reply to a receive, which leases them.

use laterq_core::{DeadReason, Delivery, EventKind, Millis};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::history::Recall;
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::queue::head::Head;
use crate::queue::record::Record;
use crate::queue::rows::{Area, Position};
use crate::queue::{KEY_BYTES, STEP_ROWS, token};
use crate::tree::Key;

/// What one receive has gathered, and how much work it has done.
pub(super) struct Reply {
    pub deliveries: Vec<Delivery>,
    pub large_bodies: Vec<(usize, Key, u32)>,
    pub max: usize,
    /// The bytes that it can still take.
    pub room: usize,
    /// The size of the message at which it stopped.
    pub too_large: Option<usize>,
    /// The commit that ends the turn before the message at which it stopped.
    pub awaits: Option<CommitNumber>,
    pub rows: usize,
    pub lease_until: Millis,
    pub nonce: u64,
}

impl Reply {
    pub fn new(max: usize, room: usize, lease_until: Millis) -> Self {
        let (deliveries, large_bodies, too_large, awaits, rows) = Default::default();
        let nonce = fastrand::u64(..);
        Self { deliveries, large_bodies, max, room, too_large, awaits, rows, lease_until, nonce }
    }

    pub fn wanted(&self) -> usize {
        self.max - self.deliveries.len()
    }

    pub fn is_full(&self) -> bool {
        self.wanted() == 0 || self.too_large.is_some() || self.awaits.is_some()
    }

    pub fn takes_more(&self) -> bool {
        !self.is_full() && self.rows < STEP_ROWS
    }

    /// A scan that stopped with less than it wanted has used up a whole step.
    pub fn count_scan(&mut self, found: usize, wanted: usize, stopped: bool) {
        self.rows += if stopped && found < wanted { STEP_ROWS } else { found };
    }
}

impl GroupOp<'_> {
    /// Hands out a pending delivery, and says whether it could be taken.
    pub(super) fn repeat(&mut self, position: Position, reply: &mut Reply) -> Result<bool> {
        // Errors, and the bodies of expired messages, are work that the reply does not show.
        if self.tables.work() >= KEY_BYTES {
            reply.rows = STEP_ROWS;
            return Ok(false);
        }
        let (wait, delivery) = self.pending(position)?.ok_or_else(Fault::malformed)?;
        reply.awaits = self.group.ended_turns.commit_of(|| delivery.key_hash);
        if reply.awaits.is_some() {
            return Ok(false);
        }
        let Some(record) = self.read_for(reply, position)? else { return Ok(false) };
        self.undefer(position, &delivery, wait)?;
        self.hand_out(record, delivery, reply)?;
        Ok(true)
    }

    /// `None` if the reply has no room for the message.
    pub(super) fn read_for(&self, reply: &mut Reply, position: Position) -> Result<Option<Record>> {
        let location = Area::Timeline.at(position);
        let record = self.timeline.read_with(self.tables, location, |reader| {
            Head::decode(location, reader)?.within(reply.room, reader)
        })?;
        reply.too_large = record.as_ref().err().copied();
        Ok(record.ok())
    }

    pub(super) fn hand_out(
        &mut self,
        record: Record,
        mut delivery: DeliveryRecord,
        reply: &mut Reply,
    ) -> Result<()> {
        if self.is_unwanted(&record, &delivery)? {
            // It never went out, so the next of its key need not wait for a sync.
            self.start_next_turn(&mut delivery)?;
            return self.finish(record.location.position, delivery);
        }
        if !delivery.never_expires && record.message.is_expired(self.now.millis()) {
            return self.make_dead(&record, delivery, DeadReason::Expired, self.now.millis());
        }
        delivery.attempt += u32::from(!std::mem::take(&mut delivery.repeats_attempt));
        (delivery.nonce, delivery.began_at) = (Some(reply.nonce), self.now.millis());
        reply.room -= record.size();
        let Record { location, message, large_body, .. } = record;
        if let Some(length) = large_body {
            reply.large_bodies.push((
                reply.deliveries.len(),
                location.body_row(self.timeline.id),
                length,
            ));
        }
        reply.deliveries.push(Delivery {
            message,
            attempt: delivery.attempt,
            receipt: token::receipt(location.position, reply.nonce),
            lease_until: reply.lease_until,
        });
        self.lease(location.position, delivery, reply.lease_until);
        Ok(())
    }

    /// Whether it was taken up under earlier tags, and has neither gone out nor been redriven.
    fn is_unwanted(&self, record: &Record, delivery: &DeliveryRecord) -> Result<bool> {
        let tag = record.message.content.tag.as_deref();
        if delivery.attempt > 0 || self.group.settings.takes_tag(tag) {
            return Ok(false);
        }
        let events = self.history(record.location.position, &mut Recall::default())?.events;
        Ok(events.last().is_none_or(|last| last.kind != EventKind::Redriven))
    }
}
