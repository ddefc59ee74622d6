//! What can be found wrong with the items of a restore without a look at the topic.

use std::collections::BTreeSet;

use laterq_core::{
    Dumped, DumpedMessage, DumpedState, Error, MAX_ID_BYTES, MAX_PRIORITY, Millis, Progress,
    Result, check_name, excerpt,
};

use super::size_of_item;
use crate::queue::rows::Position;

/// Returns their size.
pub(crate) fn check_items(items: &[Dumped]) -> Result<usize> {
    for item in items {
        match item {
            Dumped::Group(group) => check_name("group", &group.name)?,
            Dumped::DeletedGroup(name) => check_name("group", name)?,
            Dumped::Checkpoint(..) => {}
            Dumped::Message(dumped) => check_message(dumped)?,
            Dumped::FirstAnswer(first) => check_id(&first.id)?,
        }
    }
    Ok(items.iter().map(size_of_item).sum())
}

pub(super) fn refusal(id: &str, cause: &str) -> Error {
    Error::invalid(format!("message {}: {cause}", excerpt(id)))
}

fn check_message(dumped: &DumpedMessage) -> Result<()> {
    let DumpedMessage { message, state, events, progress, .. } = dumped;
    check_id(&message.id)?;
    let (is_due, at) = match *state {
        DumpedState::Scheduled => (false, message.due_at),
        DumpedState::Due { joined_at } => (true, joined_at),
        DumpedState::Cancelled { at } => (false, at),
    };
    let repeats = progress.iter().filter_map(|(_, progress)| match progress {
        Progress::Open { repeat_at, .. } => *repeat_at,
        _ => None,
    });
    let is_time = |at: Millis| (0..Position::END.ms).contains(&at);
    let lacks_attempt =
        |it: &Progress| matches!(it, Progress::Open { next_attempt: 0 | u32::MAX, .. });
    let mut groups = BTreeSet::new();

    let cause = if !repeats.chain([at, message.due_at]).all(is_time) {
        "one of its times lies outside the calendar"
    } else if message.content.priority > MAX_PRIORITY {
        "its priority is too high"
    } else if !is_due && (!progress.is_empty() || events.iter().any(|it| it.group.is_some())) {
        "only a due message can have a progress or an event of a group"
    } else if !progress.iter().all(|(name, _)| groups.insert(name)) {
        "it has the progress of one group twice"
    } else if progress.iter().any(|(_, progress)| lacks_attempt(progress)) {
        "its next attempt is out of range"
    } else {
        return Ok(());
    };
    Err(refusal(&message.id, cause))
}

fn check_id(id: &str) -> Result<()> {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    if (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_safe) {
        return Ok(());
    }
    Err(refusal(id, &format!("an id is 1 to {MAX_ID_BYTES} of A-Z a-z 0-9 - . _ ~")))
}
