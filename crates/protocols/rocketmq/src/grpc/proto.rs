//! The fields of RocketMQ's messages that laterq reads or writes. Only their numbers are RocketMQ's.
//!
//! A choice between fields is declared as optional ones, which is the same on the wire.

use std::collections::BTreeMap;

use bytes::Bytes;
use laterq_core::{Millis, SECOND_MS};

const NANOS_PER_MS: i64 = 1_000_000;

impl Time {
    pub fn from_millis(ms: Millis) -> Self {
        Self {
            seconds: ms.div_euclid(SECOND_MS),
            nanos: (ms.rem_euclid(SECOND_MS) * NANOS_PER_MS) as i32,
        }
    }

    /// Rounded up, so that nothing is early.
    pub fn millis(self) -> Millis {
        let part = (i64::from(self.nanos) + NANOS_PER_MS - 1).div_euclid(NANOS_PER_MS);
        self.seconds.saturating_mul(SECOND_MS).saturating_add(part)
    }
}

/// It opens every reply.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Status {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
}

/// A reply that has only a status. Any refusal can be sent as one.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Outcome {
    #[prost(message, required, tag = 1)]
    pub status: Status,
}

/// A time since 1970, or a duration.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Time {
    #[prost(int64, tag = 1)]
    pub seconds: i64,
    #[prost(int32, tag = 2)]
    pub nanos: i32,
}

/// Of a topic or a group. Like RocketMQ, laterq only echoes the namespace.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Name {
    #[prost(string, tag = 1)]
    pub namespace: String,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Filter {
    #[prost(int32, tag = 1)]
    pub kind: i32,
    #[prost(string, tag = 2)]
    pub expression: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Message {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(btree_map = "string, string", tag = 2)]
    pub properties: BTreeMap<String, String>,
    #[prost(message, required, boxed, tag = 3)]
    pub system: Box<System>,
    #[prost(bytes = "bytes", tag = 4)]
    pub body: Bytes,
}

/// The properties of a message that RocketMQ defines.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct System {
    #[prost(string, optional, tag = 1)]
    pub tag: Option<String>,
    #[prost(string, repeated, tag = 2)]
    pub keys: Vec<String>,
    #[prost(string, tag = 3)]
    pub id: String,
    #[prost(message, optional, tag = 4)]
    pub digest: Option<Digest>,
    #[prost(int32, tag = 5)]
    pub encoding: i32,
    #[prost(int32, tag = 6)]
    pub kind: i32,
    #[prost(message, optional, tag = 7)]
    pub born_at: Option<Time>,
    #[prost(string, tag = 8)]
    pub born_host: String,
    #[prost(message, optional, tag = 9)]
    pub stored_at: Option<Time>,
    #[prost(string, tag = 10)]
    pub store_host: String,
    #[prost(message, optional, tag = 11)]
    pub due_at: Option<Time>,
    #[prost(string, optional, tag = 12)]
    pub handle: Option<String>,
    #[prost(int32, tag = 13)]
    pub queue: i32,
    #[prost(int32, optional, tag = 16)]
    pub attempt: Option<i32>,
    #[prost(string, optional, tag = 17)]
    pub message_group: Option<String>,
    #[prost(string, optional, tag = 18)]
    pub trace_context: Option<String>,
    #[prost(message, optional, tag = 19)]
    pub first_check: Option<Time>,
    #[prost(string, optional, tag = 21)]
    pub lite_topic: Option<String>,
    #[prost(int32, optional, tag = 22)]
    pub priority: Option<i32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Digest {
    #[prost(int32, tag = 1)]
    pub kind: i32,
    #[prost(string, tag = 2)]
    pub hex: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Queue {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(int32, tag = 2)]
    pub id: i32,
    #[prost(int32, tag = 3)]
    pub permission: i32,
    #[prost(message, required, tag = 4)]
    pub broker: Broker,
    #[prost(int32, repeated, tag = 5)]
    pub message_kinds: Vec<i32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Broker {
    #[prost(string, tag = 1)]
    pub name: String,
    /// Encoded, as the client gave them.
    #[prost(bytes = "bytes", tag = 3)]
    pub endpoints: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct RouteRequest {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(bytes = "bytes", tag = 2)]
    pub endpoints: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct RouteReply {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(message, repeated, tag = 2)]
    pub queues: Vec<Queue>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct AssignmentRequest {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(message, required, tag = 2)]
    pub group: Name,
    #[prost(bytes = "bytes", tag = 3)]
    pub endpoints: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct AssignmentReply {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(message, repeated, tag = 2)]
    pub assignments: Vec<Assignment>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Assignment {
    #[prost(message, required, tag = 1)]
    pub queue: Queue,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct SendRequest {
    #[prost(message, repeated, tag = 1)]
    pub messages: Vec<Message>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct SendReply {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(message, repeated, tag = 2)]
    pub entries: Vec<Sent>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Sent {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(string, tag = 2)]
    pub id: String,
    #[prost(string, tag = 3)]
    pub transaction_id: String,
    #[prost(string, tag = 5)]
    pub recall_handle: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct EndRequest {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(string, tag = 3)]
    pub transaction_id: String,
    #[prost(int32, tag = 4)]
    pub resolution: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct RecallRequest {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(string, tag = 2)]
    pub handle: String,
}

/// With the id of a recalled message, or the handle of a changed lease.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct TextReply {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(string, tag = 2)]
    pub text: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct ReceiveRequest {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(message, required, tag = 2)]
    pub source: Source,
    #[prost(message, required, tag = 3)]
    pub filter: Filter,
    #[prost(int32, tag = 4)]
    pub max: i32,
    #[prost(message, optional, tag = 5)]
    pub invisible: Option<Time>,
    #[prost(bool, tag = 6)]
    pub renews: bool,
    #[prost(message, optional, tag = 7)]
    pub wait: Option<Time>,
    #[prost(string, tag = 8)]
    pub attempt_id: String,
}

/// All that matters of the [`Queue`] that a consumer names.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Source {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
}

/// One of the stream of replies to a receive.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Received {
    #[prost(message, optional, tag = 2)]
    pub message: Option<Message>,
    #[prost(message, optional, tag = 3)]
    pub sent_at: Option<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct AckRequest {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(message, required, tag = 2)]
    pub topic: Name,
    #[prost(message, repeated, tag = 3)]
    pub entries: Vec<Ack>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct AckReply {
    #[prost(message, required, tag = 1)]
    pub status: Status,
    #[prost(message, repeated, tag = 2)]
    pub entries: Vec<Acked>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Ack {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub handle: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Acked {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub handle: String,
    #[prost(message, required, tag = 3)]
    pub status: Status,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct ChangeRequest {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(message, required, tag = 2)]
    pub topic: Name,
    #[prost(string, tag = 3)]
    pub handle: String,
    #[prost(message, required, tag = 4)]
    pub invisible: Time,
}

/// It makes a dead letter.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct GiveUpRequest {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(message, required, tag = 2)]
    pub topic: Name,
    #[prost(string, tag = 3)]
    pub handle: String,
}

/// Either side of the telemetry stream sends these.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Command {
    #[prost(message, optional, tag = 1)]
    pub status: Option<Status>,
    #[prost(message, optional, tag = 2)]
    pub settings: Option<Settings>,
    #[prost(message, optional, tag = 5)]
    pub check: Option<Check>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Check {
    #[prost(message, required, tag = 1)]
    pub message: Message,
    #[prost(string, tag = 2)]
    pub transaction_id: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Settings {
    #[prost(int32, optional, tag = 1)]
    pub client_kind: Option<i32>,
    #[prost(message, optional, tag = 3)]
    pub retries: Option<Retries>,
    #[prost(message, optional, tag = 5)]
    pub publishing: Option<Publishing>,
    #[prost(message, optional, tag = 6)]
    pub subscribing: Option<Subscribing>,
    #[prost(message, optional, tag = 8)]
    pub metrics: Option<Metrics>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Publishing {
    #[prost(message, repeated, tag = 1)]
    pub topics: Vec<Name>,
    #[prost(int32, tag = 2)]
    pub max_body_bytes: i32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Subscribing {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(message, repeated, tag = 2)]
    pub subscriptions: Vec<Subscription>,
    #[prost(int32, optional, tag = 4)]
    pub batch_size: Option<i32>,
    #[prost(message, optional, tag = 5)]
    pub wait: Option<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Subscription {
    #[prost(message, required, tag = 1)]
    pub topic: Name,
    #[prost(message, required, tag = 2)]
    pub filter: Filter,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Retries {
    #[prost(int32, tag = 1)]
    pub max_attempts: i32,
    #[prost(message, optional, tag = 2)]
    pub exponential: Option<Exponential>,
    #[prost(message, optional, tag = 3)]
    pub ladder: Option<Ladder>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Exponential {
    #[prost(message, required, tag = 1)]
    pub first: Time,
    #[prost(message, required, tag = 2)]
    pub longest: Time,
    #[prost(float, tag = 3)]
    pub factor: f32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Ladder {
    #[prost(message, repeated, tag = 1)]
    pub steps: Vec<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Metrics {
    #[prost(bool, tag = 1)]
    pub is_on: bool,
}
