//! The items of a dump as frames. Bodies and envelopes stay bytes, so they take no more room than
//! they are, and a message's other fields travel as core's extras.

use bytes::Bytes;
use laterq_api::Frame;
use laterq_core::{
    Checkpoint, Content, DeadReason, Dumped, DumpedGroup, DumpedMessage, DumpedState, Error,
    ErrorKind, Event, FirstAnswer, GroupSettings, Limits, Message, Millis, Outcome, Progress,
    Result,
};
use laterq_engine::Moved;
use serde::{Deserialize, Serialize};

/// What extras hold beside headers and labels, and what they add to each header.
const EXTRAS_SLACK_BYTES: usize = 256;
const HEADER_SLACK_BYTES: usize = 10;

pub(crate) fn write(out: &mut Vec<u8>, item: Moved) {
    let (item, bytes) = match item {
        Moved::Schedule { name, state } => (Item::Schedule(name), state),
        Moved::Dumped(Dumped::Message(message)) => return write_message(out, *message),
        Moved::Dumped(Dumped::Checkpoint(name, it)) => (Item::Checkpoint(name), it.state),
        Moved::Dumped(Dumped::DeletedGroup(name)) => (Item::DeletedGroup(name), Bytes::new()),
        Moved::Dumped(Dumped::FirstAnswer(answer)) => (Item::FirstAnswer(answer), Bytes::new()),
        Moved::Dumped(Dumped::Group(group)) => (Item::Group(*group), Bytes::new()),
    };
    Frame::write(out, &item, &[&bytes]);
}

pub(crate) fn read(Frame { json, bytes }: Frame<'_>) -> Result<Moved> {
    // Serde's own words could quote a secret.
    let item = serde_json::from_slice(json).map_err(|_| damaged())?;
    let state = || Bytes::copy_from_slice(bytes);
    Ok(Moved::Dumped(match item {
        Item::Schedule(name) => return Ok(Moved::Schedule { name, state: state() }),
        Item::Message(head) => Dumped::Message(Box::new(read_message(head, bytes)?)),
        Item::Checkpoint(name) => {
            Dumped::Checkpoint(name, Checkpoint { revision: 1, state: state() })
        }
        Item::DeletedGroup(name) => Dumped::DeletedGroup(name),
        Item::FirstAnswer(answer) => Dumped::FirstAnswer(answer),
        Item::Group(group) => Dumped::Group(Box::new(group)),
    }))
}

pub(crate) fn damaged() -> Error {
    Error::invalid("request: has an item that is damaged, or from another release of laterq")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "only one exists at a time")]
enum Item {
    Group(#[serde(with = "GroupForm")] DumpedGroup),
    DeletedGroup(String),
    Checkpoint(String),
    Message(MessageHead),
    FirstAnswer(#[serde(with = "FirstAnswerForm")] FirstAnswer),
    Schedule(String),
}

/// Its bytes are the extras without the envelope, the envelope, and the body.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MessageHead {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tag: Option<String>,
    /// When it was created, when it is due, and when its chain began.
    times: [Millis; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_after_ms: Option<i64>,
    #[serde(with = "StateForm")]
    state: DumpedState,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    events: Vec<Event>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    progress: Vec<GroupProgress>,
    /// Of the extras and of the envelope.
    lengths: [usize; 2],
}

#[derive(Serialize, Deserialize)]
struct GroupProgress(String, #[serde(with = "ProgressForm")] Progress);

fn write_message(out: &mut Vec<u8>, dumped: DumpedMessage) {
    let DumpedMessage { message, state, chain_began_at, events, progress } = dumped;
    let Message { id, mut content, created_at, due_at, expires_after_ms } = message;
    let (envelope, mut extras) = (std::mem::take(&mut content.envelope), Vec::new());
    content.write_extras(&mut extras);
    let head = MessageHead {
        id,
        key: content.key,
        tag: content.tag,
        times: [created_at, due_at, chain_began_at],
        expires_after_ms,
        state,
        events,
        progress: progress.into_iter().map(|(group, it)| GroupProgress(group, it)).collect(),
        lengths: [extras.len(), envelope.len()],
    };
    Frame::write(out, &Item::Message(head), &[&extras, &envelope, &content.body.bytes]);
}

fn read_message(head: MessageHead, mut bytes: &[u8]) -> Result<DumpedMessage> {
    let MessageHead { id, key, tag, expires_after_ms, state, events, progress, .. } = head;
    let [created_at, due_at, chain_began_at] = head.times;
    let [extras, envelope] = head.lengths.map(|length| bytes.split_off(..length));
    let (extras, envelope) = extras.zip(envelope).ok_or_else(damaged)?;
    // Before they are read, since tiny headers take many times their bytes in memory.
    let limits = Limits::HIGHEST;
    let headers_bytes = limits.header_bytes + limits.headers * HEADER_SLACK_BYTES;
    if extras.len() > headers_bytes + limits.key_bytes + limits.tag_bytes + EXTRAS_SLACK_BYTES {
        let detail = format!("message {}: headers: exceed the limits", laterq_core::excerpt(&id));
        return Err(Error::new(ErrorKind::TooLarge, detail));
    }
    let mut content = Content { key, tag, ..Content::default() };
    content.read_extras(extras).map_err(|_| damaged())?;
    content.envelope = Bytes::copy_from_slice(envelope);
    content.body.bytes = Bytes::copy_from_slice(bytes);
    Ok(DumpedMessage {
        message: Message { id, content, created_at, due_at, expires_after_ms },
        state,
        chain_began_at,
        events,
        progress: progress.into_iter().map(|GroupProgress(group, it)| (group, it)).collect(),
    })
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DumpedGroup", deny_unknown_fields)]
struct GroupForm {
    name: String,
    settings: GroupSettings,
    paused: bool,
    starts_at: Option<Millis>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FirstAnswer", deny_unknown_fields)]
struct FirstAnswerForm {
    key: Option<String>,
    tag: Option<String>,
    dedup_id: String,
    created_at: Millis,
    id: String,
    due_at: Millis,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DumpedState", rename_all = "snake_case", deny_unknown_fields)]
enum StateForm {
    Scheduled,
    Due { joined_at: Millis },
    Cancelled { at: Millis },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Progress", rename_all = "snake_case", deny_unknown_fields)]
enum ProgressForm {
    Open {
        repeat_at: Option<Millis>,
        next_attempt: u32,
        error: Option<String>,
        can_expire: bool,
    },
    Dead {
        #[serde(with = "ReasonForm")]
        reason: DeadReason,
        died_at: Millis,
        attempt: u32,
        error: Option<String>,
    },
    Done(Option<Outcome>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DeadReason", rename_all = "snake_case")]
enum ReasonForm {
    Attempts,
    Rejected,
    Expired,
}

#[cfg(test)]
mod tests {
    use laterq_core::{Body, BodyKind, EventKind};

    use super::*;

    fn items() -> Vec<Moved> {
        let content = Content {
            key: Some("订\0".into()),
            tenant: Some("shop".into()),
            headers: vec![("a".into(), String::new())],
            envelope: vec![0, 1, 2].into(),
            body: Body { kind: BodyKind::Binary, bytes: vec![255, b'\n'].into() },
            ..Content::default()
        };
        let (reason, error) = (DeadReason::Expired, Some("no".to_owned()));
        let message = DumpedMessage {
            message: Message {
                id: "7".into(),
                content,
                created_at: 1,
                due_at: 2,
                expires_after_ms: Some(3),
            },
            state: DumpedState::Due { joined_at: 4 },
            chain_began_at: 5,
            events: vec![Event::new(EventKind::Rescheduled, 6, Some("ops"))],
            progress: vec![
                ("a".into(), Progress::Dead { reason, died_at: 7, attempt: 8, error }),
                ("b".into(), Progress::Done(Some(Outcome::Acked))),
            ],
        };
        let checkpoint = Checkpoint { revision: 1, state: "position".into() };
        vec![
            Moved::Dumped(Dumped::Message(Box::new(message))),
            Moved::Dumped(Dumped::Checkpoint("bridge".into(), checkpoint)),
            Moved::Schedule { name: "daily".into(), state: "state".into() },
        ]
    }

    fn read_first(mut bytes: &[u8]) -> Result<Moved> {
        read(Frame::take(&mut bytes).ok_or_else(damaged)?)
    }

    #[test]
    fn items_come_back_unchanged_and_damage_never_panics() {
        for item in items() {
            let mut bytes = Vec::new();
            write(&mut bytes, item.clone());
            assert_eq!(read_first(&bytes), Ok(item));
            for at in 0..bytes.len() {
                assert!(read_first(&bytes[..at]).is_err());
                for byte in [0, b'9', 255] {
                    _ = read_first(&[&bytes[..at], &[byte], &bytes[at + 1..]].concat());
                }
            }
        }
    }
}
