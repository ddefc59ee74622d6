//! What travels over a link. Values are MessagePack with their fields' names, so that nodes of two
//! releases understand each other during an upgrade.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use laterq_core::{Error, Now, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::handshake::Stream;

/// Above what the largest settings allow a request or a reply.
const MOST_FRAME_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToLeader {
    Call {
        id: u64,
        method: String,
        arguments: Bytes,
    },
    /// Its caller has gone.
    Abandon {
        id: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToFollower {
    /// Without a `reply`, the call was not begun, and may be made again.
    Reply { id: u64, now: Now, reply: Option<Result<Bytes>> },
    /// One a line.
    Wakes(String),
}

pub(crate) struct Reader(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

pub(crate) struct Writer(FramedWrite<WriteHalf<Stream>, LengthDelimitedCodec>);

pub(crate) fn split(stream: Stream) -> (Reader, Writer) {
    let codec = || LengthDelimitedCodec::builder().max_frame_length(MOST_FRAME_BYTES).new_codec();
    let (read, write) = tokio::io::split(stream);
    (Reader(FramedRead::new(read, codec())), Writer(FramedWrite::new(write, codec())))
}

impl Reader {
    /// `None` once the link has ended, for whatever reason.
    pub async fn next<T: for<'a> Deserialize<'a>>(&mut self) -> Option<T> {
        decode(&self.0.next().await?.ok()?).ok()
    }
}

impl Writer {
    /// Says whether the link still works.
    pub async fn send<T: Serialize>(&mut self, messages: impl Iterator<Item = T>) -> bool {
        for message in messages {
            if self.0.feed(encode(&message)).await.is_err() {
                return false;
            }
        }
        SinkExt::<Bytes>::flush(&mut self.0).await.is_ok()
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    rmp_serde::to_vec_named(value).expect("it is plain data").into()
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|_| not_understood())
}

pub(crate) fn not_understood() -> Error {
    Error::unavailable("the nodes do not understand each other; run the same release on all")
}
