//! What an arrival asks for, by its `laterq_*` headers and its broker's conventions.

use std::mem::take;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use laterq_core::{
    Code, Content, IfExists, Limits, MAX_PRIORITY, Millis, NewMessage, Now, SECOND_MS, excerpt,
    format_duration,
};
use laterq_engine::schedules::Definition;
use laterq_engine::{CheckedMessage, Draft, When};

use crate::{Arrival, Bridge, Due, Recurring, Repeat, fingerprint, header};

/// Repeated names do not count towards the limit, but finding them takes quadratic time.
const MOST_HEADERS_READ: usize = 4 * laterq_core::MOST_HEADERS;

pub(super) struct Request {
    /// Its index in the batch.
    pub index: usize,
    /// A fingerprint of the source's id.
    pub source_id: Option<u64>,
    pub sent_at: Option<Millis>,
    pub is_redelivered: bool,
    /// It is known to have been written before.
    pub is_repeat: bool,
    pub action: Action,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are publishes")]
pub(super) enum Action {
    Publish(NewMessage, Option<Repeat>),
    Cancel(Cancel),
    /// With its name.
    Schedule(String, Box<Definition>),
}

pub(super) struct Cancel {
    pub key: String,
    pub tag: Option<String>,
    pub id: Option<String>,
}

impl Request {
    pub fn cancel(&self) -> Option<&Cancel> {
        if let Action::Cancel(cancel) = &self.action { Some(cancel) } else { None }
    }

    /// One request for each delivery. The last has the source's id, which says that all are written.
    pub fn with_copies(mut self) -> impl Iterator<Item = Self> {
        let series = match &self.action {
            Action::Publish(first, Some(repeat)) if repeat.times > 0 => {
                Some((first.clone(), *repeat, self.source_id.take()))
            }
            _ => None,
        };
        let Self { index, sent_at, is_redelivered, is_repeat, .. } = self;
        let copies = series.into_iter().flat_map(move |(first, repeat, source_id)| {
            (1..=repeat.times).map(move |number| {
                let copy = NewMessage {
                    due_at: first.due_at + repeat.period_ms * i64::from(number),
                    dedup_id: first.dedup_id.as_ref().map(|id| format!("{id}#{number}")),
                    // Or each copy would replace the one before, or give way to it.
                    if_exists: IfExists::Add,
                    max_wait_ms: None,
                    ..first.clone()
                };
                let source_id = source_id.filter(|_| number == repeat.times);
                let action = Action::Publish(copy, None);
                Self { index, source_id, sent_at, is_redelivered, is_repeat, action }
            })
        });
        [self].into_iter().chain(copies)
    }
}

/// `Err` is the reason to refuse it.
pub(super) fn read(
    arrival: Arrival,
    index: usize,
    bridge: &Bridge,
    limits: &Limits,
    now: Now,
) -> Result<Request, String> {
    Ok(Request {
        index,
        source_id: arrival.id.as_ref().map(|id| fingerprint([id])),
        sent_at: sent_at(&arrival, now),
        is_redelivered: arrival.is_redelivered,
        is_repeat: false,
        action: action(arrival, bridge, limits, now)?,
    })
}

/// By the store's clock, as well as that is known.
pub(super) fn sent_at(arrival: &Arrival, now: Now) -> Option<Millis> {
    arrival.sent_at.or(arrival.claimed_at).map(|at| on_store_clock(at, now).millis())
}

fn action(
    mut arrival: Arrival,
    bridge: &Bridge,
    limits: &Limits,
    now: Now,
) -> Result<Action, String> {
    let mut asked = Asked::from_headers(take(&mut arrival.headers))?;
    // Bridges that share a topic may see the same ids.
    let source_id = arrival.id.take().map(|id| format!("{}/{id}", bridge.settings.name));
    if arrival.cancels || asked.cancel.is_some() {
        return asked.into_cancel(arrival.key, source_id, limits, now).map(Action::Cancel);
    }
    let target = asked.target.take().or(arrival.target.take());
    if target.is_some() || bridge.settings.has_targets() {
        bridge.route(target.as_deref())?;
    }
    // Naming the bridge's own target says nothing, and would pin the message to it.
    if let Some(target) = target.filter(|name| bridge.settings.target.as_ref() != Some(name)) {
        asked.draft.content.headers.push((header::TARGET.into(), target));
    }
    check_size(&arrival, limits)?;

    let mut message = asked.into_message(&mut arrival, limits, now)?;
    message.dedup_id = message.dedup_id.or(source_id);
    if let Some(Recurring { name, rule, start_at }) = arrival.recurring.map(|it| *it) {
        let definition =
            Definition::new(rule, Content { envelope: Bytes::new(), ..message.content });
        return Ok(Action::Schedule(name, Box::new(Definition { start_at, ..definition })));
    }
    if let Some(repeat) = arrival.repeat {
        check_repeat(&message, repeat, limits)?;
    }
    Ok(Action::Publish(message, arrival.repeat))
}

/// What the headers say.
#[derive(Default)]
struct Asked {
    draft: Draft,
    if_exists: Option<String>,
    target: Option<String>,
    cancel: Option<String>,
}

impl Asked {
    fn from_headers(headers: Vec<(String, String)>) -> Result<Self, String> {
        if headers.len() > MOST_HEADERS_READ {
            return Err("headers: are too many; move some into the body".into());
        }
        let mut asked = Self::default();
        let draft = &mut asked.draft;
        for (name, value) in headers {
            match name.as_str() {
                header::DELAY => draft.when.delay = Some(value),
                header::DELAY_MS => draft.when.delay_ms = Some(millis(&name, &value)?),
                header::DUE_AT => draft.when.due_at = Some(value),
                header::DUE_AT_MS => draft.when.due_at_ms = Some(millis(&name, &value)?),
                header::EXPIRES_AFTER => draft.expires_after = Some(value),
                header::KEY => draft.content.key = Some(value),
                header::TAG => draft.content.tag = Some(value),
                header::ORDER_KEY => draft.content.order_key = Some(value),
                header::TENANT => draft.content.tenant = Some(value),
                header::PRIORITY => draft.content.priority = priority(&value)?,
                header::MAX_WAIT => draft.max_wait = Some(value),
                header::IF_EXISTS => asked.if_exists = Some(value),
                header::DEDUP_ID => draft.dedup_id = Some(value),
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
                _ => match draft.content.headers.iter_mut().find(|(earlier, _)| *earlier == name) {
                    Some(earlier) => earlier.1 = value,
                    None => draft.content.headers.push((name, value)),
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
        let Draft { content: Content { key, tag, .. }, dedup_id, .. } = self.draft;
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
        let content = Content { key, tag, ..Content::default() };
        let checked = Draft { content, dedup_id, ..Draft::default() }.check(limits, now);
        let checked = checked.map_err(|error| as_header(&error.detail))?.into_inner();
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
        let mut draft = self.draft;
        draft.content.key = draft.content.key.or(arrival.key.take());
        draft.content.body = take(&mut arrival.body);
        draft.content.envelope = take(&mut arrival.envelope);
        draft.if_exists = self.if_exists.map_or(Ok(arrival.if_exists), |word| {
            let (name, shown) = (header::IF_EXISTS, excerpt(&word));
            let unknown =
                || format!("{name}: {shown} is not known; write one of add, keep, replace");
            IfExists::from_word(&word).ok_or_else(unknown)
        })?;
        let has_time = draft.when != When::default();
        let native_field = match arrival.due.filter(|_| !has_time) {
            Some(Due::After { field, delay_ms }) => {
                draft.when.delay_ms = Some(delay_ms);
                Some(field)
            }
            Some(Due::At { field, at }) => {
                draft.when.due_at_ms = Some(at);
                Some(field)
            }
            None => None,
        };
        let is_relative = draft.when.delay.is_some() || draft.when.delay_ms.is_some();
        let sent_at = arrival.sent_at.filter(|&at| is_relative && at >= 0);
        let counted_from = sent_at.map_or(now, |at| on_store_clock(at, now));
        draft.check(limits, counted_from).map(CheckedMessage::into_inner).map_err(|error| {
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
    if moved <= now.millis() { Now::from_millis(moved.max(0)) } else { now }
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

fn priority(value: &str) -> Result<u8, String> {
    let (name, shown) = (header::PRIORITY, excerpt(value));
    value
        .trim()
        .parse()
        .map_err(|_| format!("{name}: {shown} is no priority; give 0 to {MAX_PRIORITY}"))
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
