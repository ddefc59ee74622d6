//! One message's part of a history.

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
    /// Cancels and replacements.
    pub removals: Vec<Removal>,
    pub reported_due: Vec<Span>,
    pub deliveries: Vec<Handed<'a>>,
    /// As the ending lists it: scheduled (`None`), or among a group's dead letters.
    pub listed: Vec<(Option<&'a str>, &'a Message)>,
}

pub struct Timing {
    pub span: Span,
    pub due_at: Millis,
    pub is_confirmed_move: bool,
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

impl<'a> Life<'a> {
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
