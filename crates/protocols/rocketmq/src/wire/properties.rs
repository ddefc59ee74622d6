//! A message's properties: one text, in which byte 1 follows each name and byte 2 each value.

/// A record gives their length as a signed 16-bit number.
pub(crate) const MAX_BYTES: usize = i16::MAX as usize;

pub(crate) const TAGS: &str = "TAGS";
pub(crate) const KEYS: &str = "KEYS";
/// The client's id of a message, which `getMsgId()` returns.
pub(crate) const UNIQUE_KEY: &str = "UNIQ_KEY";
pub(crate) const DELAY_LEVEL: &str = "DELAY";
pub(crate) const DELAY_SECONDS: &str = "TIMER_DELAY_SEC";
pub(crate) const DELAY_MS: &str = "TIMER_DELAY_MS";
pub(crate) const DELIVER_AT_MS: &str = "TIMER_DELIVER_MS";
pub(crate) const TRACE_ON: &str = "TRACE_ON";
pub(crate) const REGION: &str = "MSG_REGION";
/// The queue that a producer named, where the order key may not tell it.
pub(crate) const QUEUE: &str = "REAL_QID";
/// The message group of a FIFO message.
pub(crate) const SHARDING_KEY: &str = "__SHARDINGKEY";
/// The name that a gRPC producer gives its machine.
pub(crate) const BORN_HOST: &str = "__BORNHOST";
pub(crate) const IS_HALF: &str = "TRAN_MSG";
pub(crate) const PRODUCER_GROUP: &str = "PGROUP";
pub(crate) const CHECK_COUNT: &str = "TRANSACTION_CHECK_TIMES";
/// These three tell of a dead letter.
pub(crate) const ORIGIN_TOPIC: &str = "RETRY_TOPIC";
pub(crate) const ORIGIN_ID: &str = "ORIGIN_MESSAGE_ID";
pub(crate) const EARLIER_FAILURES: &str = "RECONSUME_TIME";
/// These three are for request-reply.
pub(crate) const REPLY_TO: &str = "REPLY_TO_CLIENT";
pub(crate) const CORRELATION_ID: &str = "CORRELATION_ID";
pub(crate) const CLUSTER: &str = "CLUSTER";
/// What the ack of a POP consumer sends back.
pub(crate) const POP_HANDLE: &str = "POP_CK";
/// Ours: the message's id in the HTTP API.
pub(crate) const LATERQ_ID: &str = "LATERQ_ID";

/// Clients trace only what has a region and [`TRACE_ON`].
pub(crate) const TRACING: [(&str, &str); 2] = [(TRACE_ON, "true"), (REGION, "DefaultRegion")];

pub(crate) const SEPARATORS: [char; 2] = ['\u{1}', '\u{2}'];

/// Whose a property is, which decides where it is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// It is a header.
    Application,
    /// It rides in the envelope.
    Client,
    /// It is about one send or one delivery, and is not kept.
    Transient,
}

pub(crate) fn owner(name: &str) -> Owner {
    match name {
        TAGS | KEYS | UNIQUE_KEY | DELAY_LEVEL | DELAY_SECONDS | DELAY_MS | DELIVER_AT_MS
        | "WAIT" | "INSTANCE_ID" | "BUYER_ID" | BORN_HOST | ORIGIN_ID | PRODUCER_GROUP => {
            Owner::Client
        }
        TRACE_ON
        | LATERQ_ID
        | "MIN_OFFSET"
        | "MAX_OFFSET"
        | "CONSUME_START_TIME"
        | ORIGIN_TOPIC
        | EARLIER_FAILURES
        | "MAX_RECONSUME_TIMES"
        | "1ST_POP_TIME"
        | POP_HANDLE
        | REGION
        | QUEUE
        | CHECK_COUNT
        | IS_HALF => Owner::Transient,
        _ => Owner::Application,
    }
}

/// Whether a property is a delay that counts from the send.
pub(crate) fn is_timer(name: &str) -> bool {
    matches!(name, DELAY_SECONDS | DELAY_MS)
}

/// On RocketMQ, a received message that is sent on waits for its delay level again, but not for its
/// timer. A delivery puts a zero before the timer's number, which getters ignore and setters replace.
pub(crate) fn is_spent_timer(name: &str, value: &str) -> bool {
    is_timer(name) && value.len() > 1 && value.starts_with('0')
}

/// Like the clients, it skips a pair without a name or a value.
pub(crate) fn parse(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.split(SEPARATORS[1]).filter_map(|pair| pair.split_once(SEPARATORS[0]));
    pairs.filter(|(name, value)| !name.is_empty() && !value.is_empty())
}

pub(crate) fn find<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    parse(text).find(|&(name, _)| name == wanted).map(|(_, value)| value)
}

/// The format has no escapes, so a separator within a name or value becomes U+FFFD.
pub(crate) fn push(text: &mut String, name: &str, value: &str) {
    for (part, end) in [name, value].into_iter().zip(SEPARATORS) {
        match part.contains(SEPARATORS) {
            true => text.push_str(&part.replace(SEPARATORS, "\u{fffd}")),
            false => text.push_str(part),
        }
        text.push(end);
    }
}
