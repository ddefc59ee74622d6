//! Messages to publish.

use laterq_api::{self as api, Publish, ScheduleMessage};
use laterq_core::{Content, Error, IfExists, Limits, NewMessage, Now, Result, excerpt};

use super::due::{Due, When};
use super::{entries, label, optional_duration, too_large, within};

/// Checks a message and works out its due time, counting delays from `now`.
pub fn message(request: Publish, limits: &Limits, now: Now) -> Result<NewMessage> {
    let Publish { body, body_base64, key, tag, headers, .. } = request;
    let content = content(ScheduleMessage { body, body_base64, key, tag, headers }, limits)?;

    let Publish { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone, .. } = request;
    let due =
        When { delay, delay_ms, delay_level, due_at, due_at_ms, time_zone }.resolve(limits, now)?;
    let mut due = due.unwrap_or(Due::after(0, now));
    if let Some(spread) = &request.spread {
        due.spread(spread, limits)?;
    }

    let if_exists = request.if_exists.map_or(Ok(IfExists::Add), |word| word.known("if_exists"))?;
    if if_exists != IfExists::Add && content.key.is_none() {
        return Err(Error::invalid("if_exists: compares keys; give the message a `key`"));
    }
    label("dedup_id", request.dedup_id.as_deref(), limits.key_bytes)?;
    Ok(NewMessage {
        content,
        created_at: due.counted_from,
        due_at: due.at,
        expires_after_ms: optional_duration(
            "expires_after",
            request.expires_after,
            1..=limits.delay_ms,
        )?,
        if_exists,
        dedup_id: request.dedup_id,
    })
}

pub(crate) fn messages(
    requests: Vec<Publish>,
    limits: &Limits,
    now: Now,
) -> Result<Vec<NewMessage>> {
    if requests.is_empty() {
        return Err(Error::invalid("request: the array is empty; send at least one message"));
    }
    entries("request", requests.len(), limits)?;
    let mut messages = Vec::with_capacity(requests.len());
    for (index, request) in requests.into_iter().enumerate() {
        let checked = message(request, limits, now);
        messages.push(checked.map_err(|error| within(format_args!("[{index}]"), error))?);
    }
    Ok(messages)
}

pub(super) fn content(fields: ScheduleMessage, limits: &Limits) -> Result<Content> {
    let ScheduleMessage { body, body_base64, key, tag, headers } = fields;
    let body = api::decode_body(body, body_base64.as_deref())?;
    if body.bytes.len() > limits.body_bytes {
        return Err(too_large(format!(
            "body: is {} bytes, and the limit is {}; keep it elsewhere and send a reference",
            body.bytes.len(),
            limits.body_bytes
        )));
    }
    label("key", key.as_deref(), limits.key_bytes)?;
    label("tag", tag.as_deref(), limits.tag_bytes)?;
    if !headers.is_empty() {
        check_headers(&headers, limits)?;
    }
    Ok(Content { key, tag, headers, body, ..Content::default() })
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
