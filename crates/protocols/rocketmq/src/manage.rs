//! Recalling a message, and creating a topic.

use data_encoding::BASE64URL;
use laterq_core::{ChangeOutcome, ErrorKind, SelectBy, Selection};
use laterq_engine::{Caller, Engine};

use crate::answer::Answer;
use crate::names;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request};

/// Cancels the message whose send was answered with this handle.
pub(crate) fn recall(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let spelled = request.text("topic")?;
    let topic = engine.topic(caller, names::topic(spelled)?)?;
    let handle = BASE64URL.decode(request.text("recallHandle")?.as_bytes()).ok();
    let handle = handle.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let id = match handle.splitn(5, ' ').collect::<Vec<_>>()[..] {
        ["v1", of_topic, _, _, id] if of_topic == spelled => id.to_owned(),
        _ => return Err(Refusal::invalid("recallHandle: is not from a send to this topic")),
    };
    Ok(Answer::later(async move {
        let selection = Selection { by: SelectBy::Ids(vec![id.clone()]), tag: None };
        let report = topic.cancel(selection, false).await?;
        match report.messages.first().map(|change| change.outcome) {
            None => Err(Refusal::invalid("recallHandle: its message is no longer stored")),
            Some(ChangeOutcome::TooLate) => {
                Err(Refusal::invalid("recallHandle: its message is already due"))
            }
            Some(_) => Ok(Reply::ok().with("msgId", id)),
        }
    }))
}

/// A topic that exists keeps its settings.
pub(crate) fn create_topic(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let topic = engine.topic(caller, names::topic(request.text("topic")?)?)?;
    Ok(Answer::later(async move {
        match topic.create().await {
            Err(error) if error.kind != ErrorKind::Stale => Err(error.into()),
            _ => Ok(Reply::ok()),
        }
    }))
}
