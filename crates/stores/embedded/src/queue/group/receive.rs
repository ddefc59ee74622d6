//! Handing out: repeats whose time has come, then the timeline up to the watermark.

use laterq_core::{GroupSettings, MAX_LEASES_PER_GROUP, Millis, RateLimiter, Receive, Received};

use super::GroupOp;
use super::delivery::DeliveryRecord;
use super::pending::retry_of;
use super::reply::Reply;
use super::sort::Sorting;
use crate::codec::Reader;
use crate::fault::Result;
use crate::log::CommitNumber;
use crate::queue::head::Head;
use crate::queue::horizon::{PEEK_ROWS, time_to_look};
use crate::queue::labels::Labels;
use crate::queue::record::Record;
use crate::queue::rows::{Area, Position, Table};
use crate::queue::{Outcome, STEP_ROWS, TopicOp, UnreadBodies};

/// Once messages turn out not to be handed out, they are read at least this many at a time.
const READ_AHEAD: usize = 256;

/// How far a receive has come.
#[derive(Default)]
pub(crate) struct Asking {
    /// Until then it may hand out nothing, for a later ask to hand out more.
    pub has_awaited: bool,
    sorting: Sorting,
}

#[derive(Default)]
pub(crate) struct Offer {
    pub received: Received,
    /// Nothing was handed out, but something is due once this commit is confirmed.
    pub awaits: Option<CommitNumber>,
    pub unread: Option<UnreadBodies>,
}

impl TopicOp<'_> {
    /// `None` means that another step is needed.
    pub fn receive(
        &mut self,
        group: &str,
        request: Receive,
        asking: &mut Asking,
    ) -> Outcome<Option<Offer>> {
        if request.create
            && !self.topic.groups.contains_key(group)
            && !self.is_deleted_group(group)?
        {
            let settings = GroupSettings::default();
            self.create_group(group, settings.start, settings)?;
        }
        self.in_group(group, |group| group.receive(request, asking))
    }
}

impl GroupOp<'_> {
    fn receive(&mut self, request: Receive, asking: &mut Asking) -> Result<Option<Offer>> {
        let ask_again = |next_at, awaits| {
            let received = Received { next_at, ..Received::default() };
            Ok(Some(Offer { received, awaits, unread: None }))
        };
        if self.group.paused {
            return Ok(Some(Offer::default()));
        }
        let (max, limit_ends_at) = self.allowance(request.max);
        let sorts = request.max > 0 && (self.sorts() || self.group.lanes.len() > 0);
        if max == 0 && !sorts {
            return ask_again(limit_ends_at, None);
        }
        let now = self.now.millis();
        let Confirmed { until, awaits, horizon_awaits } = self.confirmed()?;
        let timeout_awaits = self.group.ended_turns.unconfirmed_timeout(self.tables.durable());
        if let (false, first @ Some(_)) = (asking.has_awaited, horizon_awaits.max(timeout_awaits)) {
            return ask_again(Some(now), first);
        }
        if sorts && !self.sort_for_receive(until, &mut asking.sorting)? {
            return Ok(None);
        }
        if max == 0 {
            return ask_again(limit_ends_at, None);
        }

        let asked = self.now.after(request.lease_ms.unwrap_or(self.group.settings.lease_ms));
        let mut reply = Reply::new(max, request.room, self.group.settings.lease_end(now, asked));
        if sorts {
            self.take_from_lanes(&mut reply)?;
        }
        if !self.sorts() && self.group.lanes.len() == 0 {
            self.take_repeats(&mut reply)?;
            self.take_fresh(until, &mut reply)?;
        }

        if reply.deliveries.is_empty() {
            if let needs_room @ Some(_) = reply.too_large {
                let received = Received { next_at: Some(now), needs_room, ..Received::default() };
                return Ok(Some(Offer { received, ..Offer::default() }));
            }
            let awaits = reply.awaits.or(awaits);
            let is_cut_short = reply.rows >= STEP_ROWS || asking.sorting.is_cut_short;
            let is_urgent = is_cut_short || awaits.is_some();
            return ask_again(if is_urgent { Some(now) } else { self.next_event()? }, awaits);
        }
        if let (Some(limiter), Some(_)) = (&mut self.group.limiter, self.group.settings.rate) {
            limiter.spend(reply.deliveries.len());
        }
        let unread = UnreadBodies::of(self.tables, reply.large_bodies, &mut reply.deliveries);
        let received = Received { deliveries: reply.deliveries, ..Received::default() };
        Ok(Some(Offer { received, awaits: None, unread }))
    }

    /// How many of the `wanted` messages the group's limits let out and, if none, when to ask again.
    fn allowance(&mut self, wanted: usize) -> (usize, Option<Millis>) {
        let max = wanted.min(MAX_LEASES_PER_GROUP.saturating_sub(self.group.leases.len()));
        match self.group.settings.rate {
            _ if max == 0 => (0, self.group.leases.first_end()),
            None => (max, None),
            Some(rate) => {
                let limiter = self.group.limiter.get_or_insert(RateLimiter::new(self.now));
                (max.min(limiter.allowance(rate, self.now)), Some(limiter.next_at(rate)))
            }
        }
    }

    /// What a crash could take back must not be seen: it might then be cancelled after all.
    pub(super) fn confirmed(&self) -> Result<Confirmed> {
        let due_until = self.timeline.due_until(&self.common.counters);
        let horizon = self.unconfirmed_horizon(due_until)?;
        let unconfirmed = self.timeline.first_unconfirmed(self.tables.durable()).into_iter();
        let first = unconfirmed.chain(horizon).filter(|it| it.1 < due_until).min_by_key(|it| it.1);
        Ok(Confirmed {
            until: first.map_or(due_until, |(_, position)| position),
            awaits: first.map(|(commit, _)| commit),
            horizon_awaits: horizon.map(|(commit, _)| commit),
        })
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
                    || Some(self.common.hashing.key(record.message.content.ordering_key()?));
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
        let key_hash = self.key_to_hold(Labels::of(&record.message.content));
        let Some(mut delivery) = self.take_turn(position, key_hash, DeliveryRecord::default())?
        else {
            return Ok(());
        };
        if position >= self.group.replay_until {
            self.group.taken += 1;
            delivery.ordinal = self.group.taken;
        }
        self.hand_out(record, delivery, reply)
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
        let due = due.chain(self.first_rest_end());
        Ok(due.chain(self.first_retry()?).chain(self.group.leases.first_end()).min())
    }
}

/// The part of the timeline that a group may go through.
pub(super) struct Confirmed {
    pub until: Position,
    /// The commit that lets it go further.
    awaits: Option<CommitNumber>,
    /// The commit that moves the horizon past a due message.
    horizon_awaits: Option<CommitNumber>,
}
