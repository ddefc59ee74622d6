//! The format of [`StoredSchedule::state`]: a version byte, one line of JSON, then the body as is.

use bytes::Bytes;
use laterq_core::{Body, BodyKind, Content, Error, Millis, Result, StoredSchedule};
use serde::{Deserialize, Serialize};

use crate::condition::{Etag, fingerprint};
use crate::schedules::state::{Progress, State};
use crate::schedules::{Definition, Missed, Overlap, Rule};

const VERSION: u8 = 1;

/// Far beyond any real time, and small enough that sums and differences cannot overflow.
const MAX_TIME: u64 = 1 << 56;

/// The `next_at` of a schedule that is past its `end_at`. It would go on if the clock were put
/// back, and the loop watches the clock only while some schedule has a `next_at`.
const END_OF_TIME: Millis = 253_402_207_200_000;

impl Etag for Definition {
    fn etag(&self) -> String {
        fingerprint(&encode(self, &Progress::default()))
    }
}

pub(crate) fn to_stored(
    topic: String,
    name: String,
    revision: u64,
    state: &State,
) -> StoredSchedule {
    StoredSchedule {
        topic,
        name,
        revision,
        next_at: state.next_at().or((state.remaining() > 0).then_some(END_OF_TIME)),
        valid_from: state.progress.seen_at,
        state: encode(&state.definition, &state.progress),
    }
}

fn encode(definition: &Definition, progress: &Progress) -> Bytes {
    let Definition { rule, message, start_at, end_at, count, missed, overlap } = definition.clone();
    let Content { key, tag, order_key, tenant, priority, headers, body, envelope, .. } = message;
    let head = Head {
        rule,
        start_at,
        end_at,
        count,
        missed,
        overlap,
        key,
        tag,
        order_key,
        tenant,
        priority,
        headers,
        body_kind: body.kind,
        envelope: envelope.into(),
        progress: progress.clone(),
    };
    let json = serde_json::to_vec(&head).expect("strings and integers always serialise");
    [&[VERSION][..], &json, b"\n", &body.bytes].concat().into()
}

pub(crate) fn decode(stored: &StoredSchedule) -> Result<State> {
    parse(&stored.state).ok_or_else(|| {
        Error::unavailable(format!(
            "schedule `{}` of topic `{}` cannot be read by this version of laterq; \
             upgrade this server, or DELETE the schedule",
            stored.name, stored.topic
        ))
    })
}

#[derive(Serialize, Deserialize)]
struct Head {
    rule: Rule,
    start_at: Option<Millis>,
    end_at: Option<Millis>,
    count: Option<u64>,
    missed: Missed,
    #[serde(default, skip_serializing_if = "is_default")]
    overlap: Overlap,
    key: Option<String>,
    tag: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    order_key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    tenant: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    priority: u8,
    headers: Vec<(String, String)>,
    body_kind: BodyKind,
    envelope: Vec<u8>,
    progress: Progress,
}

/// What is left out keeps the bytes, and so the `ETag`, of a schedule that does not use it.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn parse(bytes: &Bytes) -> Option<State> {
    let json = bytes.strip_prefix(&[VERSION])?.split(|&byte| byte == b'\n').next()?;
    let head: Head = serde_json::from_slice(json).ok()?;
    if head.progress.times().chain(head.start_at).any(|time| time.unsigned_abs() > MAX_TIME) {
        return None;
    }
    let body = Body { kind: head.body_kind, bytes: bytes.slice_ref(bytes.get(json.len() + 2..)?) };
    let Head { key, tag, order_key, tenant, priority, headers, .. } = head;
    let (envelope, publisher) = (head.envelope.into(), None);
    let message =
        Content { key, tag, order_key, tenant, priority, publisher, headers, body, envelope };
    let Head { rule, start_at, end_at, count, missed, overlap, .. } = head;
    let definition = Definition { rule, message, start_at, end_at, count, missed, overlap };
    let mut state = State::resume(definition, head.progress).ok()?;
    state.follow_zone_rules();
    Some(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = b"\x01{\"rule\":{\"every\":{\"interval_ms\":100}},\"start_at\":50,\
        \"end_at\":null,\"count\":9,\"missed\":\"skip\",\"key\":\"a\\nb\",\"tag\":null,\
        \"headers\":[[\"h\",\"v\"]],\"body_kind\":\"binary\",\"envelope\":[],\"progress\":\
        {\"origin\":50,\"pending\":250,\"seen_at\":151,\"fired\":2,\"sent\":[[50,150]]}}\n\xff\n\0";

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let state = parse(&Bytes::from_static(VERSION_1)).unwrap();
        assert_eq!(state.definition.message.body.bytes, &b"\xff\n\0"[..]);
        assert_eq!(state.next_at(), Some(250));
        assert_eq!(encode(&state.definition, &state.progress), VERSION_1);
    }

    #[test]
    fn another_version_or_a_cut_head_is_not_read() {
        assert!(parse(&[&[2], &VERSION_1[1..]].concat().into()).is_none());
        for length in 0..VERSION_1.len() - 3 {
            assert!(parse(&Bytes::from_static(&VERSION_1[..length])).is_none());
        }
    }
}
