//! The arguments of finding, changing and consuming messages.

use laterq_api as api;

use crate::builder::{builder, new_is_default, strings};
use crate::time::span_text;
use crate::{DeadReason, MessageState, Moment, Span};

builder! {
    /// The messages to cancel or reschedule.
    pub struct Selection(api::Cancel) {
        /// Only those with this tag.
        tag: Into<String>,
        /// Changes nothing. The report has the counts, and lists no message.
        dry_run = bool,
    }
}

impl Selection {
    /// Every message with this key.
    pub fn key(key: impl AsRef<str>) -> Self {
        Self::keys([key])
    }

    /// Every message with one of these keys.
    pub fn keys(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(api::Cancel { keys: Some(strings(keys)), ..Default::default() })
    }

    /// The message with this id.
    pub fn id(id: impl AsRef<str>) -> Self {
        Self::ids([id])
    }

    /// The messages with these ids.
    pub fn ids(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(api::Cancel { ids: Some(strings(ids)), ..Default::default() })
    }

    /// Every scheduled message that meets the conditions. The call takes as long as the backlog
    /// needs, whatever the client's timeout.
    pub fn matching(conditions: Where) -> Self {
        Self(api::Cancel { r#where: Some(conditions.0), ..Default::default() })
    }
}

builder! {
    /// Conditions that a message must all meet. The server refuses one without any.
    #[derive(Default)]
    pub struct Where(api::Where) {
        /// Its key starts with this.
        key_prefix: Into<String>,
        /// It has this tag.
        tag: Into<String>,
        /// It has this tenant.
        tenant: Into<String>,
        /// It is due at or after this time.
        from: Into<Moment>,
        /// It is due before this time.
        until: Into<Moment>,
    }
}

builder! {
    /// The time to reschedule to.
    pub struct Due(api::Reschedule) {
        /// The IANA zone of a time that is text without an offset.
        time_zone: Into<String>,
    }
}

impl Due {
    /// This long from now.
    pub fn after(delay: impl Into<Span>) -> Self {
        Self(api::Reschedule { delay: Some(span_text(delay)), ..Default::default() })
    }

    /// At this time.
    pub fn at(time: impl Into<Moment>) -> Self {
        Self(api::Reschedule { due_at: Some(time.into().into()), ..Default::default() })
    }

    /// This long after each message's own due time, or before it with a sign, as in `"-30m"`.
    ///
    /// A repeat moves the messages again, so do not retry the call after a failure of unknown outcome.
    pub fn shift(by: impl Into<Span>) -> Self {
        Self(api::Reschedule { shift: Some(span_text(by)), ..Default::default() })
    }

    /// After one of the server's fixed delays, from 1 to 18.
    pub fn level(level: u8) -> Self {
        Self(api::Reschedule { delay_level: Some(level.into()), ..Default::default() })
    }
}

builder! {
    /// The messages to list.
    #[derive(Default)]
    pub struct MessageFilter(api::MessageQuery) {
        /// Only this key. Its cancelled messages are listed too.
        key: Into<String>,
        /// Only keys that start with this.
        key_prefix: Into<String>,
        /// Only this tag.
        tag: Into<String>,
        /// Only this tenant.
        tenant: Into<String>,
        /// Only those that are scheduled, or only those that are due.
        state = MessageState,
        /// Due at or after this time.
        from: Into<Moment>,
        /// Due before this time.
        until: Into<Moment>,
    }
}

builder! {
    /// How to receive.
    #[derive(Default)]
    pub struct Receive(api::Receive) {
        /// The most messages to take; 1 by default.
        max = usize,
        /// How long to wait for a first message: 20 seconds by default, at most 60.
        wait: Into<Span>,
        /// Instead of the group's lease.
        lease: Into<Span>,
    }
}

builder! {
    /// How a delivery failed.
    #[derive(Default)]
    pub struct Nack(api::Nack) {
        /// Kept with the message, and with its dead letter.
        error: Into<String>,
        /// Instead of the group's backoff.
        delay: Into<Span>,
        /// No more attempts: the message becomes a dead letter.
        dead = bool,
    }
}

builder! {
    /// The dead letters to list, redrive or discard.
    #[derive(Default)]
    pub struct DeadFilter(api::DeadQuery) {
        /// Only this key.
        key: Into<String>,
        /// Only this tag.
        tag: Into<String>,
        /// Only those that died for this reason.
        reason = DeadReason,
        /// Only this tenant.
        tenant: Into<String>,
        /// Only those whose whole error is this. An empty one also takes those without any.
        error: Into<String>,
        /// Only those that died at or before this time, such as a summary's.
        died_by: Into<Moment>,
    }
}

builder! {
    /// The dead letters to redrive or discard.
    pub struct DeadSelection(api::Discard) {}
}

impl DeadSelection {
    /// Those with these ids.
    pub fn ids(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(api::Discard { ids: Some(strings(ids)), ..Default::default() })
    }

    /// All of them. A redrive leaves out the expired ones.
    pub fn all() -> Self {
        Self::matching(DeadFilter::new())
    }

    /// Those that `filter` lets through. A redrive takes expired ones only if it names that reason.
    pub fn matching(filter: DeadFilter) -> Self {
        Self(api::DeadSummaryQuery::from(filter.0).into())
    }
}

new_is_default!(MessageFilter, Receive, Nack, DeadFilter, Where);
