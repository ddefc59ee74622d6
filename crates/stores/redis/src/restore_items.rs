//! The items of a dump as `lua/calls/restore.lua` reads them.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use laterq_core::*;

use crate::definition::Definition;
use crate::draft::dedup_field;
use crate::history::encode_events;
use crate::record::{Notes, Record, SERIAL_BYTES, put_short, put_sized};

const UNKNOWN_OUTCOME: u8 = u8::MAX;

code! {
    pub enum ItemKind {
        Message = "message",
        FirstAnswer = "first_answer",
    }
}

code! {
    pub enum ProgressKind {
        None = "none",
        Open = "open",
        Dead = "dead",
        Done = "done",
    }
}

/// The three arguments of an item.
pub struct Item {
    pub id: String,
    pub head: Vec<u8>,
    /// The record, or the field of a `dedup_id`.
    pub main: Vec<u8>,
    /// A body that is kept apart, or the id that was answered.
    pub rest: Bytes,
}

pub fn encode_answer(first: FirstAnswer) -> Item {
    let mut head = vec![ItemKind::FirstAnswer.number()];
    head.put_i64(first.created_at);
    head.put_i64(first.due_at);
    let main = dedup_field(&first.key, &first.tag, &first.dedup_id);
    Item { rest: first.id.clone().into(), id: first.id, head, main }
}

/// `hint` is the lowest serial that it should get.
pub fn encode_message(dumped: DumpedMessage, definition: &Definition, hint: u64) -> Item {
    let DumpedMessage { message, state, chain_began_at, events, progress } = dumped;
    let Message { id, mut content, created_at, due_at, expires_after_ms } = message;
    let (state, at) = match state {
        DumpedState::Scheduled => (MessageState::Scheduled, 0),
        DumpedState::Due { joined_at } => (MessageState::Due, joined_at),
        DumpedState::Cancelled { at } => (MessageState::Cancelled, at),
    };
    if state == MessageState::Cancelled {
        content.body = Body::default();
    }
    let mut head = vec![ItemKind::Message.number()];
    head.put_uint(hint, SERIAL_BYTES);
    head.put_u8(state.number());
    head.put_i64(at);

    let (mut own, mut groups) = (Vec::new(), BTreeMap::<&str, (Vec<_>, Option<_>)>::new());
    for event in &events {
        match &event.group {
            None => own.push(event),
            Some(name) if state == MessageState::Due && definition.groups.contains_key(name) => {
                groups.entry(name).or_default().0.push(event);
            }
            Some(_) => {}
        }
    }
    progress.iter().for_each(|(name, progress)| groups.entry(name).or_default().1 = Some(progress));
    for (name, (events, progress)) in groups {
        put_short(&mut head, name);
        put_sized(&mut head, encode_events(&events));
        put_progress(&mut head, progress);
    }

    let notes =
        Notes { chain_began_at, foreign_id: Some(id.clone()), events: encode_events(&own).into() };
    let new = NewMessage { content, created_at, due_at, expires_after_ms, ..NewMessage::default() };
    let (main, body_apart) = Record::encode(new, Some(&notes));
    Item { id, head, main, rest: body_apart.unwrap_or_default() }
}

/// Its kind, a time, an attempt, a code whose meaning the kind tells, and an error.
fn put_progress(head: &mut Vec<u8>, progress: Option<&Progress>) {
    let (kind, at, attempt, code, error) = match progress {
        None => (ProgressKind::None, None, 0, 0, &None),
        Some(Progress::Open { repeat_at, next_attempt, error, can_expire }) => {
            (ProgressKind::Open, *repeat_at, *next_attempt, u8::from(*can_expire), error)
        }
        Some(Progress::Dead { reason, died_at, attempt, error }) => {
            (ProgressKind::Dead, Some(*died_at), *attempt, reason.number(), error)
        }
        Some(Progress::Done(outcome)) => {
            (ProgressKind::Done, None, 0, outcome.map_or(UNKNOWN_OUTCOME, Code::number), &None)
        }
    };
    head.put_slice(&[kind.number(), at.is_some().into()]);
    head.put_i64(at.unwrap_or(0));
    head.put_u32(attempt);
    head.put_slice(&[code, error.is_some().into()]);
    put_sized(head, error.as_deref().unwrap_or_default());
}
