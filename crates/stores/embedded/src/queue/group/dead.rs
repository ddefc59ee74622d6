//! Dead letters. Their rows repeat the message's head, so that filters need not read the line.

use laterq_core::{DeadAction, DeadFilter, DeadLetter, DeadReason, DeadSelection, Millis};

use super::GroupOp;
use super::ticket::{Ticket, Wait};
use crate::codec::{Put, Reader};
use crate::fault::{Fault, Result};
use crate::queue::record::{Head, Record};
use crate::queue::rows::{Lane, Position, Table};
use crate::queue::{Outcome, Pager, STEP_ROWS, TopicOp};
use crate::tree::Effect;

const REASONS: [DeadReason; 3] = [DeadReason::Attempts, DeadReason::Rejected, DeadReason::Expired];

/// How far a redrive or a discard has come.
#[derive(Default)]
pub(crate) struct Resolving {
    pub done: u64,
    from: Position,
}

impl TopicOp<'_> {
    /// Takes one step, and says whether it was the last.
    pub fn resolve_dead(
        &mut self,
        group: &str,
        selection: &DeadSelection,
        action: DeadAction,
        resolving: &mut Resolving,
    ) -> Outcome<bool> {
        let (positions, rest) = match selection {
            DeadSelection::Ids(ids) => {
                let mut positions = Vec::new();
                for id in ids {
                    let place = self.find_id(id)?.map(|record| record.place);
                    positions
                        .extend(place.filter(|it| it.lane == Lane::Line).map(|it| it.position));
                }
                (positions, None)
            }
            DeadSelection::All(filter) => self.in_group(group, |group| {
                let mut positions = Vec::new();
                let rest =
                    group.visit_dead(resolving.from, STEP_ROWS / 4, |position, letter| {
                        positions.extend(filter.selects(&letter, action).then_some(position));
                        Ok(true)
                    })?;
                Ok((positions, rest))
            })?,
        };
        self.in_group(group, |group| {
            for position in positions {
                resolving.done += u64::from(group.resolve(position, action)?);
            }
            resolving.from = rest.unwrap_or(Position::END);
            Ok(rest.is_none())
        })
    }
}

impl GroupOp<'_> {
    /// Takes one step towards a page, and says whether it is ready.
    pub fn list_dead(&self, filter: &DeadFilter, pager: &mut Pager<DeadLetter>) -> Result<bool> {
        let rest = self.visit_dead(pager.start().position, STEP_ROWS, |position, letter| {
            if !filter.matches(&letter) {
                return Ok(true);
            }
            let Record { place, message, .. } =
                self.line.read(self.tables, Lane::Line.at(position))?;
            Ok(pager.offer(place, message.content.size(), DeadLetter { message, ..letter }))
        })?;
        Ok(pager.end_step(rest.map(|position| Lane::Line.at(position))))
    }

    pub(super) fn bury(
        &mut self,
        record: &Record,
        mut ticket: Ticket,
        reason: DeadReason,
        died_at: Millis,
    ) -> Result<()> {
        self.end_turn(&mut ticket)?;
        self.tables.put(
            Table::Dead.at(self.group.id, record.place.position),
            Effect::INSERT,
            |out| {
                out.push(REASONS.iter().take_while(|listed| **listed != reason).count() as u8);
                out.put_int(died_at);
                Ticket { nonce: None, ..ticket }.encode(out);
                record.encode_head(out);
            },
        );
        Ok(())
    }

    pub(super) fn dead(&self, position: Position) -> Result<Option<Grave>> {
        self.tables
            .get(Table::Dead.at(self.group.id, position), |reader| Grave::decode(position, reader))
    }

    pub(super) fn take_dead(&mut self, position: Position) -> Result<Option<Grave>> {
        let grave = self.dead(position)?;
        if grave.is_some() {
            self.tables.remove(Table::Dead.at(self.group.id, position));
        }
        Ok(grave)
    }

    fn resolve(&mut self, position: Position, action: DeadAction) -> Result<bool> {
        let Some(Grave { letter, never_expires }) = self.take_dead(position)? else {
            return Ok(false);
        };
        let ticket = Ticket { error: letter.error, ..Ticket::default() };
        let DeadAction::Redrive { spread_ms } = action else {
            let ticket = Ticket { attempt: letter.attempt, ..ticket };
            self.defer(position, ticket, Wait::Done { at: self.now.millis() });
            return Ok(true);
        };
        let never_expires = never_expires || letter.reason == DeadReason::Expired;
        let at = self.now.after(fastrand::i64(0..=spread_ms.max(0)));
        self.requeue(&letter.message, position, Ticket { never_expires, ..ticket }, at)?;
        Ok(true)
    }

    /// Shows `visitor` dead letters without their bodies, and returns where it stopped.
    fn visit_dead(
        &self,
        from: Position,
        budget: usize,
        mut visitor: impl FnMut(Position, DeadLetter) -> Result<bool>,
    ) -> Result<Option<Position>> {
        let rows = Table::Dead.between(self.group.id, from..Position::END);
        let rest = self.tables.state().visit(rows, budget, |row, value| {
            let position = Position::of(row);
            visitor(position, Grave::decode(position, &mut Reader(value))?.letter)
        })?;
        Ok(rest.map(Position::of))
    }
}

pub(super) struct Grave {
    /// With only the head of its message.
    pub letter: DeadLetter,
    never_expires: bool,
}

impl Grave {
    fn decode(position: Position, reader: &mut Reader) -> Result<Self> {
        let reason = *REASONS.get(usize::from(reader.byte()?)).ok_or_else(Fault::malformed)?;
        let (died_at, ticket) = (reader.int()?, Ticket::decode(reader)?);
        let Ticket { attempt, error, never_expires, .. } = ticket;
        let message = Head::decode(Lane::Line.at(position), reader)?.into_record().message;
        Ok(Self { letter: DeadLetter { message, reason, attempt, error, died_at }, never_expires })
    }
}
