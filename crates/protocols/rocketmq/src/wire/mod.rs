//! RocketMQ's formats and numbers. Nothing here does I/O. All integers are big-endian.

mod batch;
mod compression;
mod frame;
pub(crate) mod properties;
mod record;

pub(crate) use batch::{Entry, entries};
pub(crate) use compression::{IS_COMPRESSED, decompress};
#[cfg(test)]
pub(crate) use frame::Format;
pub(crate) use frame::{Head, MAX_JSON_BODY_BYTES, Reply, Request, Sizes};
pub(crate) use record::Record;

/// What a request asks for.
pub(crate) mod code {
    pub const SEND: i32 = 10;
    pub const PULL: i32 = 11;
    pub const QUERY_MESSAGE: i32 = 12;
    pub const QUERY_OFFSET: i32 = 14;
    pub const COMMIT_OFFSET: i32 = 15;
    pub const CREATE_TOPIC: i32 = 17;
    pub const SEARCH_OFFSET: i32 = 29;
    pub const MAX_OFFSET: i32 = 30;
    pub const MIN_OFFSET: i32 = 31;
    pub const EARLIEST_STORE_TIME: i32 = 32;
    pub const VIEW_MESSAGE: i32 = 33;
    pub const HEARTBEAT: i32 = 34;
    pub const UNREGISTER: i32 = 35;
    pub const SEND_BACK: i32 = 36;
    pub const END_TRANSACTION: i32 = 37;
    pub const MEMBERS: i32 = 38;
    /// This one and the next go to clients.
    pub const CHECK_TRANSACTION: i32 = 39;
    pub const REBALANCE: i32 = 40;
    pub const LOCK: i32 = 41;
    pub const UNLOCK: i32 = 42;
    pub const CHECK_SUBSCRIPTION: i32 = 46;
    pub const ROUTE: i32 = 105;
    pub const CLUSTER: i32 = 106;
    /// [`SEND`] with field names of one letter.
    pub const SEND_SHORT: i32 = 310;
    pub const SEND_BATCH: i32 = 320;
    pub const SEND_REPLY: i32 = 324;
    pub const SEND_REPLY_SHORT: i32 = 325;
    /// It goes to clients.
    pub const PASS_REPLY: i32 = 326;
    pub const LITE_PULL: i32 = 361;
    pub const RECALL: i32 = 370;
    pub const QUERY_ASSIGNMENT: i32 = 400;
    pub const SET_REQUEST_MODE: i32 = 401;
    pub const POP: i32 = 200_050;
    pub const ACK: i32 = 200_051;
    pub const CHANGE_INVISIBLE_TIME: i32 = 200_053;
}

/// Takes the next `length` bytes, if there are that many.
pub(crate) fn take(input: &mut bytes::Bytes, length: usize) -> Option<bytes::Bytes> {
    (length <= input.len()).then(|| input.split_to(length))
}

pub(crate) fn take_text(input: &mut bytes::Bytes, length: usize) -> Option<String> {
    String::from_utf8(take(input, length)?.into()).ok()
}
