//! Recalling a message, and creating a topic.

use data_encoding::BASE64URL;
use laterq_core::{ChangeOutcome, ErrorKind, Published, SelectBy, Selection};
use laterq_engine::{Caller, Engine};

use crate::answer::Answer;
use crate::names;
use crate::refusal::{Refusal, Result};
use crate::wire::{Reply, Request};

/// `topic` is spelled as clients do. They read the broker's name from it.
pub(crate) fn recall_handle(
    topic: &str,
    broker: &str,
    Published { id, due_at, .. }: &Published,
) -> String {
    BASE64URL.encode(format!("v1 {topic} {broker} {due_at} {id}").as_bytes())
}

pub(crate) fn recall(engine: &Engine, caller: &Caller, request: &Request) -> Result<Answer> {
    let recalled =
        recall_by(engine, caller, request.text("topic")?, request.text("recallHandle")?)?;
    Ok(Answer::later(async { Ok(Reply::ok().with("msgId", recalled.await?)) }))
}

/// Cancels the message whose send was answered with this handle, and gives its id.
pub(crate) fn recall_by(
    engine: &Engine,
    caller: &Caller,
    spelled: &str,
    handle: &str,
) -> Result<impl Future<Output = Result<String>> + Send + use<>> {
    let topic = engine.topic(caller, names::topic(spelled)?)?;
    let handle = BASE64URL.decode(handle.as_bytes()).ok();
    let handle = handle.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let id = match handle.splitn(5, ' ').collect::<Vec<_>>()[..] {
        ["v1", of_topic, _, _, id] if of_topic == spelled => id.to_owned(),
        _ => return Err(Refusal::invalid("recallHandle: is not from a send to this topic")),
    };
    Ok(async move {
        let selection = Selection { by: SelectBy::Ids(vec![id.clone()]), tag: None };
        let report = topic.cancel(selection, false).await?;
        match report.messages.first().map(|change| change.outcome) {
            None => Err(Refusal::invalid("recallHandle: its message is no longer stored")),
            Some(ChangeOutcome::TooLate) => {
                Err(Refusal::invalid("recallHandle: its message is already due"))
            }
            Some(_) => Ok(id),
        }
    })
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
