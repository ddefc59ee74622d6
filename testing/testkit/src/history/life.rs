//! One message's part of a history.

use std::collections::HashSet;
use std::fmt;

use laterq_core::*;

use super::moments::Span;

/// All that happened, or may have happened, to a message that may have been stored.
pub struct Life<'a> {
    pub sent: &'a NewMessage,
    /// Known once the message is certain to have been stored.
    pub id: Option<&'a str>,
    /// The publishes first, then the reschedules.
    pub timings: Vec<Timing>,
    /// Reschedules that may have moved it.
    pub unknown_moves: usize,
    /// The shifts among those.
    pub unknown_shifts: Vec<(Span, NewDue)>,
    /// Cancels and replacements.
    pub removals: Vec<Removal>,
    pub reported_due: Vec<Span>,
    pub deliveries: Vec<Handed<'a>>,
    /// As the ending lists it: scheduled (`None`), or among a group's dead letters.
    pub listed: Vec<(Option<&'a str>, &'a Message)>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub span: Span,
    pub due_at: Millis,
    pub is_confirmed_move: bool,
    /// What a confirmed shift asked for.
    pub shift: Option<NewDue>,
}

pub struct Removal {
    pub span: Span,
    pub kind: RemovalKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RemovalKind {
    Cancelled,
    /// A confirmed `replace` of its key and tag, which removed it if it was scheduled then.
    Replacement,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Handed<'a> {
    pub span: Span,
    pub group: &'a str,
    pub delivery: &'a Delivery,
}

pub struct Settling<'a> {
    pub span: Span,
    pub how: &'a Settlement,
    /// `None` if unknown.
    pub accepted: Option<bool>,
}

impl Timing {
    pub fn unconfirmed(span: Span, due_at: Millis) -> Self {
        Self { span, due_at, is_confirmed_move: false, shift: None }
    }
}

impl<'a> Life<'a> {
    pub fn new(sent: &'a NewMessage) -> Self {
        let (id, timings, unknown_moves, unknown_shifts) = Default::default();
        let (removals, reported_due, deliveries, listed) = Default::default();
        Self {
            sent,
            id,
            timings,
            unknown_moves,
            unknown_shifts,
            removals,
            reported_due,
            deliveries,
            listed,
        }
    }

    /// A cancel, or with `to` a reschedule. It is confirmed if a due time was reported.
    pub fn note_amendment(&mut self, span: Span, to: Option<NewDue>, reported_at: Option<Millis>) {
        let confirmed = |due_at, shift| Timing { span, due_at, is_confirmed_move: true, shift };
        self.unknown_moves += usize::from(to.is_some() && reported_at.is_none());
        match (to, reported_at) {
            (None, Some(_)) => self.removals.push(Removal { span, kind: RemovalKind::Cancelled }),
            (None, None) => self.removals.push(Removal { span, kind: RemovalKind::Unknown }),
            (Some(NewDue::At(at)), Some(_)) => self.timings.push(confirmed(at, None)),
            (Some(NewDue::At(at)), None) => self.timings.push(Timing::unconfirmed(span, at)),
            (Some(shift), Some(at)) => self.timings.push(confirmed(at, Some(shift))),
            (Some(shift), None) => self.unknown_shifts.push((span, shift)),
        }
    }

    /// Adds the due times that any choice of the unknown shifts leads to. Each keeps the span of the
    /// call that it started from, since whatever replaces that time replaces this one.
    pub fn allow_for_unknown_shifts(&mut self) {
        let mut known: HashSet<_> = self.timings.iter().map(|it| (it.span, it.due_at)).collect();
        for &(span, shift) in &self.unknown_shifts {
            for index in 0..self.timings.len() {
                let from = self.timings[index];
                let due_at = shift.instead_of(from.due_at);
                if !span.is_before(from.span) && known.insert((from.span, due_at)) {
                    self.timings.push(Timing::unconfirmed(from.span, due_at));
                }
            }
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.removals.iter().any(|removal| removal.kind == RemovalKind::Cancelled)
    }

    pub fn is_listed(&self, dead_in: Option<&str>) -> bool {
        self.listed.iter().any(|(group, _)| *group == dead_in)
    }

    pub fn deliveries_to(&self, group: &str) -> impl Iterator<Item = Handed<'a>> {
        self.deliveries.iter().copied().filter(move |handed| handed.group == group)
    }
}

impl fmt::Display for Life<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = String::from_utf8_lossy(&self.sent.content.body.bytes);
        let (id, span) = (self.id.unwrap_or("a message"), self.timings[0].span);
        write!(formatter, "{id} (`{body:.24}`, sent in {span})")
    }
}
