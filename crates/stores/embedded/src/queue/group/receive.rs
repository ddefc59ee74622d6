//! Handing out: repeats whose time has come, then the timeline up to the watermark.

use laterq_core::{
    DeadReason, Delivery, GroupSettings, MAX_LEASES_PER_GROUP, Millis, RateLimiter, Receive,
    Received,
};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::pending::retry_of;
use crate::codec::Reader;
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::queue::horizon::{PEEK_ROWS, time_to_look};
use crate::queue::record::{Head, Record};
use crate::queue::rows::{Area, Position, Table};
use crate::queue::{KEY_BYTES, Outcome, STEP_ROWS, TopicOp, UnreadBodies, token};
use crate::tree::Key;

/// Once messages turn out not to be handed out, they are read at least this many at a time.
const READ_AHEAD: usize = 256;

#[derive(Default)]
pub(crate) struct Offer {
    pub received: Received,
    /// Nothing was handed out, but something is due once this commit is confirmed.
    pub awaits: Option<CommitNumber>,
    pub unread: Option<UnreadBodies>,
}

impl TopicOp<'_> {
    /// The first ask of a request may hand out nothing, for the second to hand out more.
    pub fn receive(&mut self, group: &str, request: Receive, is_first: bool) -> Outcome<Offer> {
        if request.create
            && !self.topic.groups.contains_key(group)
            && !self.is_deleted_group(group)?
        {
            self.create_group(group, GroupSettings::default())?;
        }
        self.in_group(group, |group| group.receive(request, is_first))
    }
}

impl GroupOp<'_> {
    fn receive(&mut self, request: Receive, is_first: bool) -> Result<Offer> {
        let ask_again = |next_at, awaits| Offer {
            received: Received { next_at, ..Received::default() },
            awaits,
            unread: None,
        };
        if self.group.paused {
            return Ok(Offer::default());
        }
        let mut max = request.max.min(MAX_LEASES_PER_GROUP.saturating_sub(self.group.leases.len()));
        if max == 0 {
            return Ok(ask_again(self.group.leases.first_end(), None));
        }
        if let Some(rate) = self.group.settings.rate {
            let limiter = self.group.limiter.get_or_insert(RateLimiter::new(self.now));
            max = max.min(limiter.allowance(rate, self.now));
            if max == 0 {
                return Ok(ask_again(Some(limiter.next_at(rate)), None));
            }
        }

        let lease_until = self.now.after(request.lease_ms.unwrap_or(self.group.settings.lease_ms));
        let nonce = fastrand::u64(..);
        let mut reply = Reply {
            deliveries: Vec::new(),
            large_bodies: Vec::new(),
            max,
            room: request.room,
            too_large: None,
            awaits: None,
            rows: 0,
            lease_until,
            nonce,
        };
        // What a crash could take back must not be seen: it might then be cancelled after all.
        let due_until = self.timeline.due_until(&self.common.counters);
        let (durable, horizon) = (self.tables.durable(), self.unconfirmed_horizon(due_until)?);
        let awaits =
            horizon.map(|it| it.0).max(self.group.ended_turns.unconfirmed_timeout(durable));
        if is_first && awaits.is_some() {
            return Ok(ask_again(Some(self.now.millis()), awaits));
        }
        let unconfirmed = self.timeline.first_unconfirmed(durable).into_iter().chain(horizon);
        let unconfirmed = unconfirmed.filter(|it| it.1 < due_until).min_by_key(|it| it.1);
        self.take_repeats(&mut reply)?;
        self.take_fresh(unconfirmed.map_or(due_until, |(_, position)| position), &mut reply)?;

        if reply.deliveries.is_empty() {
            if let needs_room @ Some(_) = reply.too_large {
                let mut offer = ask_again(Some(self.now.millis()), None);
                offer.received.needs_room = needs_room;
                return Ok(offer);
            }
            let awaits = reply.awaits.or(unconfirmed.map(|(commit, _)| commit));
            let is_cut_short = reply.rows >= STEP_ROWS || awaits.is_some();
            let next_at = if is_cut_short { Some(self.now.millis()) } else { self.next_event()? };
            return Ok(ask_again(next_at, awaits));
        }
        if let (Some(limiter), Some(_)) = (&mut self.group.limiter, self.group.settings.rate) {
            limiter.spend(reply.deliveries.len());
        }
        let unread = UnreadBodies::of(self.tables, reply.large_bodies, &mut reply.deliveries);
        let received = Received { deliveries: reply.deliveries, ..Received::default() };
        Ok(Offer { received, awaits: None, unread })
    }

    /// The first due message that lies past the durable horizon, and the commit that moves that.
    fn unconfirmed_horizon(&self, due_until: Position) -> Result<Option<(CommitNumber, Position)>> {
        let Some((commit, from)) = self.timeline.horizon.unconfirmed(self.tables.durable()) else {
            return Ok(None);
        };
        let beyond =
            Table::Timeline.between(self.timeline.id, from.max(self.group.cursor)..due_until);
        Ok(self.tables.messages().first(beyond, PEEK_ROWS)?.map(|row| (commit, Position::of(row))))
    }

    fn take_repeats(&mut self, reply: &mut Reply) -> Result<()> {
        let later = (self.now.millis() + 1, Position::START);
        while reply.takes_more() {
            // Interrupted leases take their turn among the retries.
            let until = self.group.leases.interrupted.map_or(later, |next| next.min(later));
            if self.group.retries_from >= until {
                if until == later {
                    break;
                }
                self.retry_next_interrupted()?;
                reply.rows += self.group.leases.interrupted.map_or(0, |_| STEP_ROWS / 4);
                continue;
            }
            let (mut ready, rows) =
                (Vec::new(), self.retry_row(self.group.retries_from)..self.retry_row(until));
            let rest = self.tables.state().visit(rows, STEP_ROWS, |row, _| {
                ready.push(retry_of(row));
                Ok(ready.len() < reply.wanted())
            })?;
            self.group.retries_from = rest.map_or(until, retry_of);
            reply.count_scan(ready.len(), reply.wanted(), rest.is_some());
            for (at, position) in ready {
                // The death of an expired message may have released an older one from behind its key.
                let is_next = !reply.is_full() && self.group.retries_from >= (at, position);
                if !is_next || !self.repeat(position, reply)? {
                    self.group.retries_from = self.group.retries_from.min((at, position));
                    break;
                }
            }
            // Knowing when the next retry is, or that there is none, spares later receives the look.
            if rest.is_none() {
                self.first_retry()?;
            }
        }
        Ok(())
    }

    /// Says whether the message could be taken.
    fn repeat(&mut self, position: Position, reply: &mut Reply) -> Result<bool> {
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
        let location = Area::Timeline.at(position);
        let read = |reader: &mut Reader| Head::decode(location, reader)?.within(reply.room, reader);
        match self.timeline.read_with(self.tables, location, read)? {
            Ok(record) => {
                self.undefer(position, &delivery, wait);
                self.hand_out(record, delivery, reply)?;
            }
            Err(size) => reply.too_large = Some(size),
        }
        Ok(reply.too_large.is_none())
    }

    fn take_fresh(&mut self, until: Position, reply: &mut Reply) -> Result<()> {
        let (mut wanted, mut has_advanced) = (reply.wanted(), false);
        while reply.takes_more() && self.group.cursor < until {
            let (mut records, mut room, mut unread) = (Vec::new(), reply.room, None);
            let rows = Table::Timeline.between(self.timeline.id, self.group.cursor..until);
            let rest = self.tables.messages().visit(rows, STEP_ROWS, |row, value| {
                has_advanced = true;
                let (position, reader) = (Position::of(row), &mut Reader(value));
                let head = Head::decode(Area::Timeline.at(position), reader)?;
                if self.group.settings.takes_tag(head.tag) {
                    match head.within(room, reader)? {
                        Ok(record) => {
                            room -= record.size();
                            records.push(record);
                        }
                        Err(size) => unread = Some((position, size)),
                    }
                }
                Ok(records.len() < wanted && unread.is_none())
            })?;
            reply.count_scan(records.len(), wanted, rest.is_some());
            self.group.cursor = unread.map(|it| it.0).or(rest.map(Position::of)).unwrap_or(until);
            for record in records {
                let position = record.location.position;
                let key_hash =
                    || Some(self.common.hashing.key(record.message.content.key.as_ref()?));
                reply.awaits = self.group.ended_turns.commit_of(key_hash);
                if reply.awaits.is_some() {
                    (self.group.cursor, unread) = (position, None);
                    break;
                }
                self.take_first_attempt(record, reply)?;
                if reply.is_full() {
                    self.group.cursor = position.successor();
                    break;
                }
            }
            reply.too_large = unread.map(|(_, size)| size).filter(|size| *size > reply.room);
            wanted = reply.wanted().max(READ_AHEAD);
        }
        if has_advanced {
            self.group.save_progress(self.tables, self.timeline.id);
        }
        Ok(())
    }

    fn take_first_attempt(&mut self, record: Record, reply: &mut Reply) -> Result<()> {
        let position = record.location.position;
        if position < self.group.replay_until && self.has_delivery(position)? {
            return Ok(());
        }
        match self.take_turn(
            position,
            record.message.content.key.as_deref(),
            DeliveryRecord::default(),
        )? {
            Some(delivery) => self.hand_out(record, delivery, reply),
            None => Ok(()),
        }
    }

    fn hand_out(
        &mut self,
        record: Record,
        mut delivery: DeliveryRecord,
        reply: &mut Reply,
    ) -> Result<()> {
        if !delivery.never_expires && record.message.is_expired(self.now.millis()) {
            return self.make_dead(&record, delivery, DeadReason::Expired, self.now.millis());
        }
        delivery.attempt += u32::from(!std::mem::take(&mut delivery.repeats_attempt));
        delivery.nonce = Some(reply.nonce);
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

    fn next_event(&mut self) -> Result<Option<Millis>> {
        let ahead = self.group.cursor.max(self.timeline.scheduled_from())..Position::END;
        let first = self
            .tables
            .messages()
            .first(Table::Timeline.between(self.timeline.id, ahead), PEEK_ROWS)?;
        let overtaken = Some(self.timeline.overtaken_from).filter(|from| *from != Position::END);
        let first = first.map(|row| time_to_look(Position::of(row).ms, self.now.millis()));
        let due = first.into_iter().chain(overtaken.map(|position| position.ms));
        let due = due.chain(self.group.leases.interrupted.map(|(at, _)| at));
        Ok(due.chain(self.first_retry()?).chain(self.group.leases.first_end()).min())
    }
}

/// What one receive has gathered, and how much work it has done.
struct Reply {
    deliveries: Vec<Delivery>,
    large_bodies: Vec<(usize, Key, u32)>,
    max: usize,
    /// The bytes that it can still take.
    room: usize,
    /// The size of the message at which it stopped.
    too_large: Option<usize>,
    /// The commit that ends the turn before the message at which it stopped.
    awaits: Option<CommitNumber>,
    rows: usize,
    lease_until: Millis,
    nonce: u64,
}

impl Reply {
    fn wanted(&self) -> usize {
        self.max - self.deliveries.len()
    }

    fn is_full(&self) -> bool {
        self.wanted() == 0 || self.too_large.is_some() || self.awaits.is_some()
    }

    fn takes_more(&self) -> bool {
        !self.is_full() && self.rows < STEP_ROWS
    }

    /// A scan that stopped with less than it wanted has used up a whole step.
    fn count_scan(&mut self, found: usize, wanted: usize, stopped: bool) {
        self.rows += if stopped && found < wanted { STEP_ROWS } else { found };
    }
}
