//! Dead letters. Their rows repeat the message's head, so that filters need not read the timeline.

use laterq_core::{
    Code, DeadAction, DeadFilter, DeadLetter, DeadReason, DeadSelection, Event, EventKind, Millis,
};

use super::GroupOp;
use super::delivery::{DeliveryRecord, Wait};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::head::Head;
use crate::queue::record::Record;
use crate::queue::rows::{Area, Position, Table};
use crate::queue::{Outcome, Pager, STEP_ROWS, TopicOp};
use crate::tree::Effect;

/// How far a redrive or a discard has come.
#[derive(Default)]
pub(crate) struct Resolving {
    pub done: u64,
    ids_done: usize,
    from: Position,
}

impl TopicOp<'_> {
    /// Takes one step, and says whether it was the last.
    pub fn resolve_dead(
        &mut self,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
        resolving: &mut Resolving,
    ) -> Outcome<bool> {
        let ids = match selection {
            DeadSelection::Ids(ids) => ids,
            DeadSelection::All(filter) => {
                return self.in_group(group, |it| it.resolve_all(filter, action, by, resolving));
            }
        };
        // A group that is missing is reported also if no id leads to it.
        self.in_group(group, |_| Ok(()))?;
        for id in &ids[resolving.ids_done..] {
            if let Some(Record { location, .. }) =
                self.find_id(id)?.filter(|it| it.location.area == Area::Timeline)
            {
                resolving.done += u64::from(
                    self.in_group(group, |it| it.resolve(location.position, action, by))?,
                );
            }
            resolving.ids_done += 1;
            if self.tables.is_spent() {
                break;
            }
        }
        Ok(resolving.ids_done == ids.len())
    }
}

impl GroupOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn list_dead(&self, filter: &DeadFilter, pager: &mut Pager<DeadLetter>) -> Result<bool> {
        let rows = Table::Dead.between(self.group.id, pager.start().position..Position::END);
        let rest = self.tables.state().visit(rows, STEP_ROWS, |row, value| {
            let position = Position::of(row);
            let mut dead = DeadRow::decode(position, &mut Reader(value))?;
            self.complete_for(filter, position, &mut dead)?;
            let DeadRow { letter, delivery } = dead;
            if !filter.matches(&letter) {
                return Ok(!self.tables.is_spent());
            }
            let Record { location, message, .. } =
                self.timeline.read(self.tables, Area::Timeline.at(position))?;
            let letter = DeadLetter { message, error: self.read_error(delivery.error)?, ..letter };
            Ok(pager.offer(location, letter.size(), letter))
        })?;
        Ok(pager.end_step(rest.map(|row| Area::Timeline.at(Position::of(row)))))
    }

    pub(super) fn make_dead(
        &mut self,
        record: &Record,
        mut delivery: DeliveryRecord,
        reason: DeadReason,
        died_at: Millis,
    ) -> Result<()> {
        // An expired message would not go out after a crash either, so the next need not wait.
        match reason {
            DeadReason::Expired => self.start_next_turn(&mut delivery)?,
            _ => self.end_turn(&mut delivery)?,
        }
        let event = Event::new(EventKind::Dead, died_at, None);
        self.record(record.location.position, &mut delivery, event)?;
        self.put_dead(record, delivery, reason, died_at);
        Ok(())
    }

    pub(super) fn put_dead(
        &mut self,
        record: &Record,
        delivery: DeliveryRecord,
        reason: DeadReason,
        died_at: Millis,
    ) {
        self.tables.put(
            Table::Dead.at(self.group.id, record.location.position),
            Effect::INSERT,
            |out| {
                out.push(reason.number());
                out.put_int(died_at);
                DeliveryRecord { nonce: None, ..delivery }.encode(out);
                record.head().encode(out);
            },
        );
    }

    pub(super) fn dead(&self, position: Position) -> Result<Option<DeadRow>> {
        self.tables.get(Table::Dead.at(self.group.id, position), |reader| {
            DeadRow::decode(position, reader)
        })
    }

    pub(super) fn take_dead(&mut self, position: Position) -> Result<Option<DeadRow>> {
        let dead = self.dead(position)?;
        if dead.is_some() {
            self.tables.remove(Table::Dead.at(self.group.id, position));
        }
        Ok(dead)
    }

    /// Reads what a filter asks about, and the row lacks.
    fn complete_for(
        &self,
        filter: &DeadFilter,
        position: Position,
        dead: &mut DeadRow,
    ) -> Result<()> {
        if filter.error.is_some() {
            dead.letter.error = self.read_error(dead.delivery.error.clone())?;
        }
        if filter.tenant.is_some() {
            dead.letter.message.content.tenant =
                self.timeline.with_labels(self.tables, position, |it| it.tenant.map(Into::into))?;
        }
        Ok(())
    }

    fn resolve_all(
        &mut self,
        filter: &DeadFilter,
        action: DeadAction,
        by: Option<&str>,
        resolving: &mut Resolving,
    ) -> Result<bool> {
        let rows = Table::Dead.between(self.group.id, resolving.from..Position::END);
        let rest = self.each_row(rows, |op, row, reader| {
            let position = Position::of(row);
            let mut dead = DeadRow::decode(position, reader)?;
            op.complete_for(filter, position, &mut dead)?;
            if filter.selects(&dead.letter, action) {
                resolving.done += u64::from(op.resolve(position, action, by)?);
            }
            Ok(())
        })?;
        resolving.from = rest.map_or(Position::END, Position::of);
        Ok(rest.is_none())
    }

    fn resolve(
        &mut self,
        position: Position,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<bool> {
        let Some(DeadRow { letter, mut delivery }) = self.take_dead(position)? else {
            return Ok(false);
        };
        let kind = action.spread_ms().map_or(EventKind::Discarded, |_| EventKind::Redriven);
        self.record(position, &mut delivery, Event::new(kind, self.now.millis(), by))?;
        let DeliveryRecord { error, never_expires, has_events, lane, .. } = delivery;
        let delivery = DeliveryRecord { error, has_events, lane, ..DeliveryRecord::default() };
        let DeadAction::Redrive { spread_ms } = action else {
            let delivery = DeliveryRecord { attempt: letter.attempt, ..delivery };
            self.defer(position, delivery, Wait::Done { at: self.now.millis() });
            return Ok(true);
        };
        let never_expires = never_expires || letter.reason == DeadReason::Expired;
        let at = self.now.after(fastrand::i64(0..=spread_ms.max(0)));
        self.requeue(position, DeliveryRecord { never_expires, ..delivery }, at)?;
        Ok(true)
    }
}

pub(super) struct DeadRow {
    /// Without its error, and with only the head of its message.
    pub letter: DeadLetter,
    pub delivery: DeliveryRecord,
}

impl DeadRow {
    fn decode(position: Position, reader: &mut Reader) -> Result<Self> {
        let reason = DeadReason::from_number(reader.byte()?).ok_or_else(Fault::malformed)?;
        let (died_at, delivery) = (reader.int()?, DeliveryRecord::decode(reader)?);

        let message = Head::decode(Area::Timeline.at(position), reader)?.into_record().message;
        let letter =
            DeadLetter { message, reason, attempt: delivery.attempt, error: None, died_at };
        Ok(Self { letter, delivery })
    }
}
