use laterq_api::{Publish, encode_body};
use laterq_core::{Body, BodyKind};
use serde::Serialize;

use crate::builder::builder;
use crate::{Error, IfExists, Moment, Result, Span};

builder! {
    /// A message to send. With no delay or due time it is due at once.
    ///
    /// ```
    /// # use laterq_client::Message;
    /// let timeout = Message::text("close A-1001").key("A-1001").tag("timeout").delay("30m");
    /// ```
    #[derive(Default)]
    pub struct Message(Publish) {
        /// The business key, such as an order number, by which it is found and cancelled.
        key: Into<String>,
        /// A label that groups filter on.
        tag: Into<String>,
        /// What an ordered group orders by, instead of the key.
        order_key: Into<String>,
        /// Whose work this is. A group serves tenants in turn.
        tenant: Into<String>,
        /// From 0, the default, to 9. Among due messages, a higher one goes first.
        priority = u8,
        /// Due this long after the server receives it.
        delay: Into<Span>,
        /// Due after one of the server's fixed delays, from 1 to 18.
        delay_level = u8,
        /// Due at this time.
        due_at: Into<Moment>,
        /// The IANA zone of a [`due_at`](Self::due_at) that is text without an offset.
        time_zone: Into<String>,
        /// Moves the due time later by a random part of this, to flatten a burst.
        spread: Into<Span>,
        /// Dead-lettered instead of delivered from this long after its due time.
        expires_after: Into<Span>,
        /// What to do when a scheduled message has the same key and tag.
        if_exists = IfExists,
        /// With [`IfExists::Replace`]: due at the latest this long after the first one replaced was sent.
        max_wait: Into<Span>,
        /// Makes a retry safe: a repeat within the topic's window stores nothing.
        dedup_id: Into<String>,
    }
}

impl Message {
    /// A message whose body is text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::with_body(&Body::text(text))
    }

    /// A message whose body is `value` as JSON. A `serde_json::value::RawValue` is kept as it is.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let json = serde_json::value::to_raw_value(value)
            .map_err(|error| Error::invalid(format!("body: {error}")))?;
        Ok(Self(Publish { body: Some(json), ..Publish::default() }))
    }

    /// A message whose body is bytes.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::with_body(&Body { kind: BodyKind::Binary, bytes: bytes.into().into() })
    }

    /// Sets a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.0.headers.retain(|(earlier, _)| *earlier != name);
        self.0.headers.push((name, value.into()));
        self
    }

    fn with_body(body: &Body) -> Self {
        let (body, body_base64) = encode_body(body);
        Self(Publish { body, body_base64, ..Publish::default() })
    }
}
