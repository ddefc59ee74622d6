//! What an arrival asks for, by its `laterq_*` headers and its broker's conventions.

use std::time::{SystemTime, UNIX_EPOCH};

use laterq_api::{Publish, ScheduleMessage, encode_body};
use laterq_core::{
    Content, IfExists, Limits, Millis, NewMessage, Now, SECOND_MS, check_name, excerpt,
    format_duration,
};
use laterq_engine::validate;

use super::cancels::Cancel;
use crate::{Arrival, Bridge, Due, Recurring, Repeat, header};

/// Repeated names do not count towards the limit, but finding them takes quadratic time.
const MOST_HEADERS_READ: usize = 4 * laterq_core::MOST_HEADERS;

pub(super) enum Request {
    Publish(NewMessage, Option<Repeat>),
    Cancel(Cancel),
    Schedule(Box<Recurring>),
}

/// `Err` is the reason to refuse it.
pub(super) fn read(
    mut arrival: Arrival,
    bridge: &Bridge,
    limits: &Limits,
    now: Now,
) -> Result<Request, String> {
    let mut asked = Asked::from_headers(std::mem::take(&mut arrival.headers))?;
    // Bridges that share a topic may see the same ids.
    let source_id = arrival.id.take().map(|id| format!("{}:{id}", bridge.settings.name));
    if arrival.cancels || asked.cancel.is_some() {
        return asked.into_cancel(arrival.key, source_id, limits, now).map(Request::Cancel);
    }
    let target = asked.target.take().or(arrival.target.take());
    if target.is_some() || bridge.settings.has_targets() {
        bridge.route(target.as_deref())?;
    }
    // Naming the bridge's own target says nothing, and would pin the message to it.
    if let Some(target) = target.filter(|name| bridge.settings.target.as_ref() != Some(name)) {
        asked.publish.headers.push((header::TARGET.into(), target));
    }
    check_size(&arrival, limits)?;

    let mut message = asked.into_message(&mut arrival, limits, now)?;
    message.dedup_id = message.dedup_id.or(source_id);
    message.content.body = arrival.body;
    message.content.envelope = arrival.envelope;
    if let Some(recurring) = arrival.recurring {
        return schedule(recurring, message.content).map(Request::Schedule);
    }
    if let Some(repeat) = arrival.repeat {
        check_repeat(&message, repeat, limits)?;
    }
    Ok(Request::Publish(message, arrival.repeat))
}

/// What the headers say.
#[derive(Default)]
struct Asked {
    publish: Publish,
    target: Option<String>,
    cancel: Option<String>,
}

impl Asked {
    fn from_headers(headers: Vec<(String, String)>) -> Result<Self, String> {
        if headers.len() > MOST_HEADERS_READ {
            return Err("headers: are too many; move some into the body".into());
        }
        let mut asked = Self::default();
        let publish = &mut asked.publish;
        for (name, value) in headers {
            match name.as_str() {
                header::DELAY => publish.delay = Some(value),
                header::DELAY_MS => publish.delay_ms = Some(millis(&name, &value)?),
                header::DUE_AT => publish.due_at = Some(value),
                header::DUE_AT_MS => publish.due_at_ms = Some(millis(&name, &value)?),
                header::EXPIRES_AFTER => publish.expires_after = Some(value),
                header::KEY => publish.key = Some(value),
                header::TAG => publish.tag = Some(value),
                header::IF_EXISTS => publish.if_exists = Some(value.as_str().into()),
                header::DEDUP_ID => publish.dedup_id = Some(value),
                header::TARGET => asked.target = Some(value),
                header::CANCEL => asked.cancel = Some(value),
                // A delivered or refused message may be sent in again as it is.
                header::ID | header::ERROR | "" => {}
                _ if header::is_own(&name) => {
                    return Err(format!(
                        "{}: is not a header that laterq knows; check its spelling",
                        excerpt(&name)
                    ));
                }
                _ => match publish.headers.iter_mut().find(|(earlier, _)| *earlier == name) {
                    Some(earlier) => earlier.1 = value,
                    None => publish.headers.push((name, value)),
                },
            }
        }
        Ok(asked)
    }

    fn into_cancel(
        self,
        own_key: Option<String>,
        source_id: Option<String>,
        limits: &Limits,
        now: Now,
    ) -> Result<Cancel, String> {
        let Publish { key, tag, dedup_id, .. } = self.publish;
        let key = match self.cancel.filter(|value| !matches!(value.as_str(), "" | "true")) {
            Some(named) if key.as_ref().is_some_and(|key| *key != named) => {
                return Err(format!(
                    "{}: {} differs from `{}`; give the key to cancel, or \"true\"",
                    header::CANCEL,
                    excerpt(&named),
                    header::KEY
                ));
            }
            named => named.or(key).or(own_key),
        };
        let labels = Publish { key, tag, dedup_id, ..Publish::default() };
        let checked = validate::message(labels, limits, now);
        let checked = checked.map_err(|error| as_header(&error.detail))?;
        let Content { key, tag, .. } = checked.content;
        let key =
            key.ok_or_else(|| format!("{}: names no key; give it as the value", header::CANCEL))?;
        Ok(Cancel { key, tag, id: checked.dedup_id.or(source_id) })
    }

    fn into_message(
        self,
        arrival: &mut Arrival,
        limits: &Limits,
        now: Now,
    ) -> Result<NewMessage, String> {
        let mut publish = self.publish;
        publish.key = publish.key.or(arrival.key.take());
        publish.if_exists = publish.if_exists.or(Some(arrival.if_exists.into()));
        let has_time = publish.delay.is_some()
            || publish.delay_ms.is_some()
            || publish.due_at.is_some()
            || publish.due_at_ms.is_some();
        let native_field = match arrival.due.filter(|_| !has_time) {
            Some(Due::After { field, delay_ms }) => {
                publish.delay_ms = Some(delay_ms);
                Some(field)
            }
            Some(Due::At { field, at }) => {
                publish.due_at_ms = Some(at);
                Some(field)
            }
            None => None,
        };
        let is_relative = publish.delay.is_some() || publish.delay_ms.is_some();
        let sent_at = arrival.sent_at.filter(|&at| is_relative && at >= 0);
        let counted_from = sent_at.map_or(now, |at| on_store_clock(at, now));
        validate::message(publish, limits, counted_from).map_err(|error| {
            match (error.detail.split_once(':'), native_field) {
                (Some(("delay_ms" | "due_at_ms", rest)), Some(field)) => format!("{field}:{rest}"),
                _ => as_header(&error.detail),
            }
        })
    }
}

/// A broker's time, moved as far as a test clock has been, and no later than `now`.
fn on_store_clock(at: Millis, now: Now) -> Now {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let ahead_ms = now.millis() - wall.as_millis() as i64;
    let moved = if ahead_ms.abs() > SECOND_MS { at.saturating_add(ahead_ms) } else { at };
    if moved <= now.millis() { Now::from_millis(moved) } else { now }
}

/// Makes a refusal name the header instead of the API's field.
fn as_header(detail: &str) -> String {
    if detail.starts_with("headers:") { detail.to_owned() } else { format!("laterq_{detail}") }
}

fn millis(name: &str, value: &str) -> Result<i64, String> {
    let refusal =
        |_| format!("{name}: {} is not a whole number; give milliseconds", excerpt(value));
    value.trim().parse().map_err(refusal)
}

fn check_size(arrival: &Arrival, limits: &Limits) -> Result<(), String> {
    // An envelope holds the headers with their types, and the broker's other properties.
    let sizes = [
        ("body", arrival.body.bytes.len(), limits.body_bytes, "max_body_size"),
        ("headers", arrival.envelope.len(), 2 * limits.header_bytes, "max_headers_size"),
    ];
    match sizes.into_iter().find(|(_, bytes, most, _)| bytes > most) {
        Some((field, bytes, most, setting)) => Err(format!(
            "{field}: {bytes} bytes are over the limit of {most}; send less, or raise {setting}"
        )),
        None => Ok(()),
    }
}

fn check_repeat(first: &NewMessage, repeat: Repeat, limits: &Limits) -> Result<(), String> {
    if first.if_exists == IfExists::Keep && repeat.times > 0 {
        return Err(format!("{}: \"keep\" cannot repeat; use \"replace\"", header::IF_EXISTS));
    }
    let room_ms = limits.delay_ms - (first.due_at - first.created_at).max(0);
    if (0..=room_ms).contains(&repeat.period_ms.saturating_mul(repeat.times.into())) {
        return Ok(());
    }
    let limit = format_duration(limits.delay_ms);
    Err(format!("repeat: the last copy must lie within {limit}; give fewer, or a shorter period"))
}

fn schedule(mut recurring: Box<Recurring>, content: Content) -> Result<Box<Recurring>, String> {
    check_name("schedule", &recurring.name).map_err(|error| error.detail)?;
    let (body, body_base64) = encode_body(&content.body);
    let Content { key, tag, headers, .. } = content;
    recurring.settings.message = Some(ScheduleMessage { body, body_base64, key, tag, headers });
    Ok(recurring)
}
