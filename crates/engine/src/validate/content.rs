//! Messages to publish.

use std::ops::Deref;

use laterq_core::{
    Content, Error, IF_EXISTS_NEEDS_KEY, IfExists, Limits, MAX_PRIORITY, NewMessage, Now, Result,
    excerpt, parse_duration,
};

use super::due::{Due, When};
use super::field::{duration, entries, label, number, too_large};

/// A message as its producer gives it, in any protocol. Durations are text, such as `30m`.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub content: Content,
    pub when: When,
    /// The due time moves later by a random part of this.
    pub spread: Option<String>,
    pub expires_after: Option<String>,
    pub if_exists: IfExists,
    pub max_wait: Option<String>,
    pub dedup_id: Option<String>,
}

/// Only [`Draft::check`] makes one.
#[derive(Debug)]
pub struct CheckedMessage(NewMessage);

impl Draft {
    /// Checks it and works out its due time, counting delays from `now`.
    pub fn check(self, limits: &Limits, now: Now) -> Result<CheckedMessage> {
        content(&self.content, limits)?;
        let mut due = self.when.resolve(limits, now)?.unwrap_or(Due::after(0, now));
        if let Some(spread) = &self.spread {
            due.spread(parse_duration("spread", spread)?, limits)?;
        }
        if self.if_exists != IfExists::Add && self.content.key.is_none() {
            return Err(Error::invalid(IF_EXISTS_NEEDS_KEY));
        }
        if self.max_wait.is_some() && self.if_exists != IfExists::Replace {
            return Err(Error::invalid(
                "max_wait: bounds a chain of replacements; add \"if_exists\": \"replace\"",
            ));
        }
        // Clients and `import` make ids of their own, whatever a server allows of keys.
        label("dedup_id", self.dedup_id.as_deref(), limits.key_bytes.max(64))?;
        let span = |field, text: Option<String>| {
            text.map(|text| duration(field, parse_duration(field, &text)?, 1..=limits.delay_ms))
                .transpose()
        };
        Ok(CheckedMessage(NewMessage {
            content: self.content,
            created_at: due.counted_from,
            due_at: due.at,
            expires_after_ms: span("expires_after", self.expires_after)?,
            if_exists: self.if_exists,
            dedup_id: self.dedup_id,
            max_wait_ms: span("max_wait", self.max_wait)?,
        }))
    }
}

impl CheckedMessage {
    pub fn into_inner(self) -> NewMessage {
        self.0
    }

    pub fn clear_order_key(&mut self) {
        self.0.content.order_key = None;
    }
}

impl Deref for CheckedMessage {
    type Target = NewMessage;

    fn deref(&self) -> &NewMessage {
        &self.0
    }
}

pub(crate) fn messages(
    drafts: impl ExactSizeIterator<Item = Result<Draft>>,
    limits: &Limits,
    now: Now,
) -> Result<Vec<CheckedMessage>> {
    if drafts.len() == 0 {
        return Err(Error::invalid("request: the array is empty; send at least one message"));
    }
    entries("request", drafts.len(), limits)?;
    let mut messages = Vec::with_capacity(drafts.len());
    for (index, draft) in drafts.enumerate() {
        let at_index = |error: Error| Error { detail: format!("[{index}].{error}"), ..error };
        messages.push(draft.and_then(|draft| draft.check(limits, now)).map_err(at_index)?);
    }
    Ok(messages)
}

pub(crate) fn content(content: &Content, limits: &Limits) -> Result<()> {
    let Content { key, tag, order_key, tenant, priority, headers, body, .. } = content;
    if body.bytes.len() > limits.body_bytes {
        return Err(too_large(format!(
            "body: is {} bytes, and the limit is {}; keep it elsewhere and send a reference",
            body.bytes.len(),
            limits.body_bytes
        )));
    }
    label("key", key.as_deref(), limits.key_bytes)?;
    label("tag", tag.as_deref(), limits.tag_bytes)?;
    label("order_key", order_key.as_deref(), limits.key_bytes)?;
    label("tenant", tenant.as_deref(), limits.tag_bytes)?;
    number("priority", *priority, 0..=MAX_PRIORITY)?;
    check_headers(headers, limits)
}

fn check_headers(headers: &[(String, String)], limits: &Limits) -> Result<()> {
    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if headers.len() > limits.headers {
        let most = limits.headers;
        return Err(too_large(format!("headers: are more than {most}; move some into the body")));
    }
    if bytes > limits.header_bytes {
        return Err(too_large(format!(
            "headers: are {bytes} bytes together, and the limit is {}; move some into the body",
            limits.header_bytes
        )));
    }
    for (index, (name, _)) in headers.iter().enumerate() {
        if name.is_empty() {
            return Err(Error::invalid("headers: one has an empty name; name it"));
        }
        if headers[..index].iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::invalid(format!(
                "headers: {} appears twice; keep one",
                excerpt(name)
            )));
        }
    }
    Ok(())
}
