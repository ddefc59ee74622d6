//! The items of a restore. They are input like any other, whatever server they claim to be from.
//!
//! What is stored outlives a lowered limit, so they are held only to the highest limits.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use laterq_core::{
    BodyKind, CENTURY_MS, Dumped, DumpedGroup, DumpedMessage, DumpedState, EVENT_ERROR_BYTES,
    Error, Event, EventKind, FirstAnswer, Limits, MAX_AUTHOR_BYTES, MAX_ID_BYTES, Millis, Progress,
    Result, Start, check_name, excerpt,
};
use serde_json::value::RawValue;

use super::consume::MAX_ERROR_BYTES;
use super::content::content;
use super::field::{duration, label, number};
use super::settings::group_settings;
use crate::engine::Engine;
use crate::webhook::webhook_key;

/// The years 0 to 9999.
const TIMES: RangeInclusive<Millis> = -62_167_219_200_000..=253_402_300_799_999;
const MAX_ATTEMPT: u32 = i32::MAX as u32;
const MAX_CHECKPOINT_NAME_BYTES: usize = 1024;

pub(crate) fn dumped(item: &Dumped, engine: &Engine) -> Result<()> {
    let limits = &Limits::HIGHEST;
    let (noun, name, checked) = match item {
        Dumped::Group(it) => ("group", &it.name, group(it, engine)),
        Dumped::DeletedGroup(name) => ("group", name, check_name("name", name)),
        Dumped::Checkpoint(name, _) => {
            ("checkpoint", name, label("name", Some(name), MAX_CHECKPOINT_NAME_BYTES))
        }
        Dumped::Message(it) => ("message", &it.message.id, message(it, limits)),
        Dumped::FirstAnswer(it) => ("dedup_id", &it.dedup_id, first_answer(it, limits)),
    };
    checked.map_err(|error| Error { detail: format!("{noun} {}: {error}", excerpt(name)), ..error })
}

fn group(
    DumpedGroup { name, settings, starts_at, .. }: &DumpedGroup,
    engine: &Engine,
) -> Result<()> {
    check_name("name", name)?;
    // A start or a secret that an earlier release accepted stays good.
    group_settings(settings.clone(), Some(settings), &Limits::HIGHEST)?;
    if let Start::At(at) = settings.start {
        time("start", at)?;
    }
    if let Some(webhook) = &settings.webhook {
        engine.check_webhook_url(&webhook.url)?;
        webhook_key(&webhook.secret)?;
        if let Some((secret, until)) = &webhook.old_secret {
            webhook_key(secret).and_then(|_| time("old_secret_until", *until))?;
        }
    }
    text("pause_reason", settings.pause_reason.as_deref(), MAX_ERROR_BYTES)?;
    starts_at.map_or(Ok(()), |at| time("starts_at", at))
}

fn message(dumped: &DumpedMessage, limits: &Limits) -> Result<()> {
    let DumpedMessage { message, state, chain_began_at, events, progress } = dumped;
    id(&message.id)?;
    content(&message.content, limits)?;
    label("publisher", message.content.publisher.as_deref(), MAX_AUTHOR_BYTES)?;
    time("created_at", message.created_at)?;
    time("due_at", message.due_at)?;
    time("chain_began_at", *chain_began_at)?;
    message.expires_after_ms.map(|ms| duration("expires_after", ms, 1..=CENTURY_MS)).transpose()?;
    match *state {
        DumpedState::Scheduled => {}
        DumpedState::Due { joined_at: at } | DumpedState::Cancelled { at } => time("state", at)?,
    }
    // Replies hold a JSON body as it is. A cancelled record has lost its body.
    let body = &message.content.body;
    let is_gone = body.bytes.is_empty() && matches!(state, DumpedState::Cancelled { .. });
    if body.kind == BodyKind::Json && !is_gone {
        serde_json::from_slice::<&RawValue>(&body.bytes)
            .map_err(|_| Error::invalid("body: is not the JSON that it claims to be"))?;
    }
    if !progress.is_empty() && !matches!(state, DumpedState::Due { .. }) {
        return Err(Error::invalid("progress: only a due message has any"));
    }
    let mut groups = HashSet::new();
    for (group, progress) in progress {
        check_name("group", group).and_then(|()| group_progress(progress))?;
        if !groups.insert(group) {
            return Err(Error::invalid(format!("progress: group `{group}` appears twice")));
        }
    }
    events.iter().try_for_each(event)
}

fn group_progress(progress: &Progress) -> Result<()> {
    let (at, error) = match progress {
        Progress::Open { repeat_at, next_attempt, error, .. } => {
            number("next_attempt", *next_attempt, 1..=MAX_ATTEMPT)?;
            (*repeat_at, error)
        }
        Progress::Dead { died_at, attempt, error, .. } => {
            number("attempt", *attempt, 0..=MAX_ATTEMPT)?;
            (Some(*died_at), error)
        }
        Progress::Done(_) => return Ok(()),
    };
    at.map_or(Ok(()), |at| time("progress", at))?;
    text("error", error.as_deref(), MAX_ERROR_BYTES)
}

fn event(Event { at, kind, by, group, attempt, error }: &Event) -> Result<()> {
    let fits = match kind {
        EventKind::Published => false,
        EventKind::Rescheduled | EventKind::Cancelled => group.is_none(),
        _ => group.is_some(),
    };
    if !fits {
        return Err(Error::invalid("history: has an event that no store keeps"));
    }
    time("history.at", *at)?;
    label("history.by", by.as_deref(), MAX_AUTHOR_BYTES)?;
    group.as_ref().map_or(Ok(()), |group| check_name("history.group", group))?;
    number("history.attempt", attempt.unwrap_or(0), 0..=MAX_ATTEMPT)?;
    text("history.error", error.as_deref(), EVENT_ERROR_BYTES)
}

fn first_answer(answer: &FirstAnswer, limits: &Limits) -> Result<()> {
    label("key", answer.key.as_deref(), limits.key_bytes)?;
    label("tag", answer.tag.as_deref(), limits.tag_bytes)?;
    label("dedup_id", Some(&answer.dedup_id), limits.key_bytes)?;
    time("created_at", answer.created_at)?;
    time("due_at", answer.due_at)?;
    id(&answer.id)
}

fn id(id: &str) -> Result<()> {
    label("id", Some(id), MAX_ID_BYTES)?;
    let is_url_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    match id.bytes().all(is_url_safe) && id.bytes().any(|byte| byte != b'.') {
        true => Ok(()),
        false => Err(Error::invalid("id: cannot stand in a URL")),
    }
}

fn time(field: &str, at: Millis) -> Result<()> {
    number(field, at, TIMES).map(drop)
}

/// Unlike a label, it may be empty.
fn text(field: &str, text: Option<&str>, max_bytes: usize) -> Result<()> {
    label(field, text.filter(|text| !text.is_empty()), max_bytes)
}
