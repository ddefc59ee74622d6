//! How far each group has come with a message, from what `lua/lib/progress.lua` gives.

use bytes::Bytes;
use laterq_core::*;

use crate::errors::damaged;
use crate::history::decode_events;
use crate::record::Record;

/// A group's name, its state, its events, the outcome that no event tells, and what is open.
pub type Row = (String, u8, Bytes, Option<u8>, Option<Open>);

/// The latest attempt and the next, the error, the time of the state, whether it never expires, and
/// why it is dead.
type Open = (u32, u32, Option<String>, Option<Millis>, bool, Option<u8>);

pub struct Standings {
    /// By name.
    pub groups: Vec<Standing>,
    /// As in [`Traced`].
    pub events: Vec<Event>,
}

pub struct Standing {
    pub trace: GroupTrace,
    /// `None` until the group's cursor comes to the message.
    pub progress: Option<Progress>,
    /// Its latest ack or discard, even if a seek has put the cursor back.
    pub last_ending: Option<Outcome>,
}

impl Standings {
    pub fn read(record: &Record, mut rows: Vec<Row>) -> Result<Self> {
        rows.sort_by(|first, second| first.0.cmp(&second.0));
        let (mut groups, mut events) =
            (Vec::new(), decode_events(record.notes.events.clone(), None)?);
        for row in rows {
            let own = decode_events(row.2.clone(), Some(&row.0))?;
            let standing = Standing::read(row, Outcome::from_events(own.iter()));
            groups.push(standing.ok_or_else(|| damaged("a reply"))?);
            events.extend(own);
        }
        Ok(Self { groups, events })
    }
}

impl Standing {
    fn read((name, state, _, outcome, open): Row, last_ending: Option<Outcome>) -> Option<Self> {
        let state = DeliveryState::from_number(state)?;
        let mut trace = GroupTrace { name, state, attempt: None, error: None, outcome: None };
        let mut progress = None;
        if let Some((attempt, next_attempt, error, at, never_expires, reason)) = open {
            (trace.attempt, trace.error) = ((attempt > 0).then_some(attempt), error.clone());
            progress = Some(match reason {
                Some(reason) => {
                    let reason = DeadReason::from_number(reason)?;
                    Progress::Dead { reason, died_at: at?, attempt, error }
                }
                None => Progress::Open {
                    repeat_at: at,
                    next_attempt,
                    error,
                    can_expire: !never_expires,
                },
            });
        } else if state == DeliveryState::Done {
            trace.outcome = last_ending.or(outcome.and_then(Outcome::from_number));
            progress = Some(Progress::Done(trace.outcome));
        }
        Some(Self { trace, progress, last_ending })
    }
}
