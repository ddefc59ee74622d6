//! Handing out: repeats whose time has come, then the line up to the watermark.

use laterq_core::{
    DeadReason, Delivery, GroupSettings, MAX_LEASES_PER_GROUP, Millis, REPLY_BYTES, RateLimiter,
    Receive, Received,
};

use super::GroupOp;
use super::pending::retry_of;
use super::ticket::Ticket;
use crate::codec::Reader;
use crate::fault::{Fault, Result};
use crate::log::CommitNumber;
use crate::queue::record::{Head, Record};
use crate::queue::rows::{Lane, Position, Table};
use crate::queue::{Outcome, STEP_ROWS, TopicOp, token};

/// Once messages turn out not to be handed out, they are read at least this many at a time.
const READ_AHEAD: usize = 256;
/// Cancelled messages to pass when looking for the next due time; stopping only wakes early.
const PEEK_ROWS: usize = 256;

#[derive(Default)]
pub(crate) struct Offer {
    pub received: Received,
    /// Nothing was handed out, but something is due once this commit is confirmed.
    pub awaits: Option<CommitNumber>,
}

impl TopicOp<'_> {
    pub fn receive(&mut self, group: &str, request: Receive) -> Outcome<Offer> {
        let topic = &self.topic;
        if request.create
            && !topic.groups.contains_key(group)
            && !topic.deleted_groups.contains_key(group)
        {
            self.create_group(group, GroupSettings::default())?;
        }
        self.in_group(group, |group| group.receive(request))
    }
}

impl GroupOp<'_> {
    fn receive(&mut self, request: Receive) -> Result<Offer> {
        let ask_again = |next_at| Received { deliveries: Vec::new(), next_at };
        if self.group.paused {
            return Ok(Offer::default());
        }
        let mut max = request.max.min(MAX_LEASES_PER_GROUP.saturating_sub(self.group.leases.len()));
        if max == 0 {
            return Ok(Offer { received: ask_again(self.group.leases.first_end()), awaits: None });
        }
        if let Some(rate) = self.group.settings.rate {
            let limiter = self.group.limiter.get_or_insert(RateLimiter::new(self.now));
            max = max.min(limiter.allowance(rate, self.now));
            if max == 0 {
                return Ok(Offer {
                    received: ask_again(Some(limiter.next_at(rate))),
                    awaits: None,
                });
            }
        }

        let lease_until = self.now.after(request.lease_ms.unwrap_or(self.group.settings.lease_ms));
        let nonce = fastrand::u64(..);
        let mut basket =
            Basket { deliveries: Vec::new(), max, bytes: 0, rows: 0, lease_until, nonce };
        // What a crash could take back must not be seen: it might then be cancelled after all.
        let due_until = self.line.due_until(&self.common.counters);
        let unconfirmed = self.line.first_unconfirmed(self.tables.durable());
        let unconfirmed = unconfirmed.filter(|(_, position)| *position < due_until);
        self.take_repeats(&mut basket)?;
        self.take_fresh(unconfirmed.map_or(due_until, |(_, position)| position), &mut basket)?;

        if basket.deliveries.is_empty() {
            let awaits = unconfirmed.map(|(commit, _)| commit);
            let is_cut_short = basket.rows >= STEP_ROWS || awaits.is_some();
            let next_at = if is_cut_short { Some(self.now.millis()) } else { self.next_event()? };
            return Ok(Offer { received: ask_again(next_at), awaits });
        }
        if let (Some(limiter), Some(_)) = (&mut self.group.limiter, self.group.settings.rate) {
            limiter.spend(basket.deliveries.len());
        }
        Ok(Offer {
            received: Received { deliveries: basket.deliveries, next_at: None },
            awaits: None,
        })
    }

    fn take_repeats(&mut self, basket: &mut Basket) -> Result<()> {
        let now = self.now.millis();
        while basket.takes_more() && self.group.retries_from.0 <= now {
            let mut ready = Vec::new();
            let rest =
                self.tables.state().visit(self.retries_before(now + 1), STEP_ROWS, |row, _| {
                    ready.push(retry_of(row));
                    Ok(ready.len() < basket.room())
                })?;
            self.group.retries_from = rest.map_or((now + 1, Position::START), retry_of);
            basket.count_scan(ready.len(), basket.room(), rest.is_some());
            for (at, position) in ready {
                // Burying an expired message may have released an older one from behind its key.
                if basket.is_full() || self.group.retries_from < (at, position) {
                    self.group.retries_from = self.group.retries_from.min((at, position));
                    break;
                }
                let (_, ticket) = self.take_pending(position)?.ok_or_else(Fault::malformed)?;
                let record = self.line.read(self.tables, Lane::Line.at(position))?;
                self.hand_out(record, ticket, basket)?;
            }
            // Knowing when the next retry is, or that there is none, spares later receives the look.
            if rest.is_none() {
                self.first_retry()?;
            }
        }
        Ok(())
    }

    fn take_fresh(&mut self, until: Position, basket: &mut Basket) -> Result<()> {
        let (mut wanted, mut has_passed_any) = (basket.room(), false);
        while basket.takes_more() && self.group.cursor < until {
            let (mut records, mut bytes) = (Vec::new(), basket.bytes);
            let rows = Table::Line.between(self.line.id, self.group.cursor..until);
            let rest = self.tables.timeline().visit(rows, STEP_ROWS, |row, value| {
                has_passed_any = true;
                let reader = &mut Reader(value);
                let head = Head::decode(Lane::Line.at(Position::of(row)), reader)?;
                if self.group.settings.takes_tag(head.tag) {
                    records.push(head.with_rest(reader)?);
                    bytes += value.len();
                }
                Ok(records.len() < wanted && bytes < REPLY_BYTES)
            })?;
            basket.count_scan(records.len(), wanted, rest.is_some());
            self.group.cursor = rest.map_or(until, Position::of);
            for record in records {
                let position = record.place.position;
                self.pass(record, basket)?;
                if basket.is_full() {
                    self.group.cursor = position.successor();
                    break;
                }
            }
            wanted = basket.room().max(READ_AHEAD);
        }
        if has_passed_any {
            self.group.save_progress(self.tables, self.line.id);
        }
        Ok(())
    }

    fn pass(&mut self, record: Record, basket: &mut Basket) -> Result<()> {
        let position = record.place.position;
        if position < self.group.replay_until && self.has_ticket(position)? {
            return Ok(());
        }
        match self.take_turn(position, record.message.content.key.as_deref(), Ticket::default())? {
            Some(ticket) => self.hand_out(record, ticket, basket),
            None => Ok(()),
        }
    }

    fn hand_out(&mut self, record: Record, mut ticket: Ticket, basket: &mut Basket) -> Result<()> {
        if !ticket.never_expires && record.message.is_expired(self.now.millis()) {
            return self.bury(&record, ticket, DeadReason::Expired, self.now.millis());
        }
        ticket.attempt += u32::from(!std::mem::take(&mut ticket.repeats_attempt));
        ticket.nonce = Some(basket.nonce);
        let Record { place, message, .. } = record;
        basket.bytes += message.content.size();
        basket.deliveries.push(Delivery {
            message,
            attempt: ticket.attempt,
            receipt: token::receipt(place.position, basket.nonce),
            lease_until: basket.lease_until,
        });
        self.lease(place.position, ticket, basket.lease_until);
        Ok(())
    }

    fn next_event(&mut self) -> Result<Option<Millis>> {
        let ahead = self.group.cursor.max(self.line.scheduled_from())..Position::END;
        let first =
            self.tables.timeline().first(Table::Line.between(self.line.id, ahead), PEEK_ROWS)?;
        let aside = Some(self.line.aside_from).filter(|from| *from != Position::END);
        let due = first.map(Position::of).into_iter().chain(aside).map(|position| position.ms);
        Ok(due.chain(self.first_retry()?).chain(self.group.leases.first_end()).min())
    }
}

/// What one receive has gathered, and how much work it has done.
struct Basket {
    deliveries: Vec<Delivery>,
    max: usize,
    bytes: usize,
    rows: usize,
    lease_until: Millis,
    nonce: u64,
}

impl Basket {
    fn room(&self) -> usize {
        self.max - self.deliveries.len()
    }

    fn is_full(&self) -> bool {
        self.room() == 0 || self.bytes >= REPLY_BYTES
    }

    fn takes_more(&self) -> bool {
        !self.is_full() && self.rows < STEP_ROWS
    }

    /// A scan that stopped with less than it wanted has used up a whole step.
    fn count_scan(&mut self, found: usize, wanted: usize, stopped: bool) {
        self.rows += if stopped && found < wanted { STEP_ROWS } else { found };
    }
}
