//! The messages of one call, read and written within the budget and the time that a client is given.
//!
//! Each has a byte that says whether it is compressed, and its length in four more.

use std::future::poll_fn;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::FutureExt;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use laterq_engine::{Charge, Engine, FREE_BYTES, Priority};
use prost::encoding::{self, DecodeContext, WireType};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::failure::{Result, code};
use super::proto::Status;
use crate::incoming::STRIDE_BYTES;
use crate::refusal::Refusal;

const PREFIX_BYTES: usize = 5;
/// A field of two bytes can take this much memory once it is decoded.
const FIELD_BYTES: usize = 256;
const MAX_FIELDS: usize = 1 << 16;

/// For each level of a message, the numbers of its fields that have lists inside.
pub(super) type Nesting = &'static [&'static [u32]];

pub(super) struct Reader<'a> {
    engine: &'a Engine,
    body: RecvStream,
    arrived: Bytes,
}

impl<'a> Reader<'a> {
    pub fn new(engine: &'a Engine, body: RecvStream) -> Self {
        Self { engine, body, arrived: Bytes::new() }
    }

    /// Waits for a message to begin; false if the client has sent its last.
    pub async fn has_more(&mut self) -> bool {
        while self.arrived.is_empty() {
            let Some(Ok(chunk)) = self.body.data().await else { return false };
            _ = self.body.flow_control().release_capacity(chunk.len());
            self.arrived = chunk;
        }
        true
    }

    /// The charges are for its bytes and its fields.
    pub async fn read<M: prost::Message + Default>(
        &mut self,
        nesting: Nesting,
        priority: Priority,
    ) -> Result<(M, [Charge; 2])> {
        let mut prefix = &self.take(PREFIX_BYTES, None).await?[..];
        let (is_compressed, length) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        let limit = self.engine.limits().request_bytes;
        if is_compressed {
            return Err(Refusal::not_served("compressed calls", "turn that off in gRPC").into());
        } else if length > limit {
            let detail = format!("request: is larger than {limit} bytes; send less at a time");
            return Err(Status::new(code::TOO_LARGE, detail));
        }
        let mut charge = self.engine.request_budget().open(length, priority);
        let bytes = self.take(length, Some(&mut charge)).await?;
        let size = (count_fields(&bytes, nesting)? * FIELD_BYTES).saturating_sub(FREE_BYTES);
        let fields = self.engine.budget().take(size, priority);
        let fields = fields.ok_or_else(Refusal::no_room_for_request)?;
        Ok((M::decode(Bytes::from(bytes)).map_err(damaged)?, [charge, fields]))
    }

    /// A stream that is dropped before its end is reset, and too many resets end the connection.
    pub async fn skip_rest(mut self) {
        let patience = self.engine.capacity().client_timeout;
        let skipping = async {
            while self.has_more().await {
                self.arrived.clear();
            }
        };
        _ = timeout(patience, skipping).await;
    }

    /// Only bytes that have arrived count, so that mere claims cannot shut others out.
    async fn take(&mut self, length: usize, mut charge: Option<&mut Charge>) -> Result<Vec<u8>> {
        let (mut bytes, patience) = (Vec::new(), self.engine.capacity().client_timeout);
        for start in (0..length).step_by(STRIDE_BYTES) {
            let (end, deadline) = (length.min(start + STRIDE_BYTES), Instant::now() + patience);
            while bytes.len() < end {
                if timeout_at(deadline, self.has_more()).await != Ok(true) {
                    return Err(damaged("it ends early, or comes too slowly"));
                }
                let part = self.arrived.split_to(self.arrived.len().min(end - bytes.len()));
                if charge.as_mut().is_some_and(|it| !it.grow_to(bytes.len() + part.len())) {
                    return Err(Refusal::no_room_for_request().into());
                }
                bytes.extend_from_slice(&part);
            }
        }
        Ok(bytes)
    }
}

/// It allocates nothing, and stops at [`MAX_FIELDS`].
pub(super) fn count_fields(mut input: &[u8], nesting: Nesting) -> Result<usize> {
    let mut count = 0;
    while !input.is_empty() {
        let (number, kind) = encoding::decode_key(&mut input).map_err(damaged)?;
        let mut field = input;
        encoding::skip_field(kind, number, &mut input, DecodeContext::default())
            .map_err(damaged)?;
        count += 1;
        if let [numbers, deeper @ ..] = nesting
            && kind == WireType::LengthDelimited
            && numbers.contains(&number)
        {
            let length = prost::decode_length_delimiter(&mut field).map_err(damaged)?;
            count += count_fields(&field[..length], deeper)?;
        }
        if count > MAX_FIELDS {
            let detail = format!("request: has over {MAX_FIELDS} fields; send less at a time");
            return Err(Status::new(code::TOO_LARGE, detail));
        }
    }
    Ok(count)
}

fn damaged(cause: impl std::fmt::Display) -> Status {
    Status::invalid(format!("request: is damaged: {cause}"))
}

/// Encoded messages, which hold their charge until the last byte is written.
#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    pub charge: Option<Charge>,
}

impl Frames {
    pub fn of(message: &impl prost::Message) -> Self {
        Self::default().and(message)
    }

    pub fn and(mut self, message: &impl prost::Message) -> Self {
        let length = message.encoded_len();
        self.bytes.reserve(PREFIX_BYTES + length);
        self.bytes.put_u8(0);
        self.bytes.put_u32(length as u32);
        message.encode(&mut self.bytes).expect("a vector grows");
        self
    }

    /// `None` if there is no room for them.
    pub fn charged(mut self, engine: &Engine) -> Option<Self> {
        self.charge = Some(engine.charge_reply(self.bytes.len(), self.charge.take())?);
        Some(self)
    }
}

struct Unwritten {
    frames: Frames,
    _written: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        &self.frames.bytes
    }
}

pub(super) struct Writer {
    /// `None` if the client has gone already.
    stream: Option<SendStream<Bytes>>,
    patience: Duration,
}

impl Writer {
    pub fn open(engine: &Engine, mut respond: SendResponse<Bytes>) -> Self {
        let mut head = Response::new(());
        head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        let patience = engine.capacity().client_timeout;
        Self { stream: respond.send_response(head, false).ok(), patience }
    }

    /// Ends the call if `last` is given. False if the client will not get the frames.
    pub async fn write(&mut self, frames: Frames, last: Option<&Status>) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        let (strides, (_written, written)) =
            (frames.bytes.len() / STRIDE_BYTES, oneshot::channel());
        let bytes = Bytes::from_owner(Unwritten { frames, _written });
        if bytes.is_empty() {
            drop(bytes);
        } else if stream.send_data(bytes, false).is_err() {
            return false;
        }
        if last.is_some_and(|status| stream.send_trailers(trailers(status)).is_err()) {
            return false;
        }
        if timeout(self.patience * (strides as u32 + 1), written).await.is_err() {
            stream.send_reset(Reason::CANCEL);
            return false;
        }
        poll_fn(|context| stream.poll_reset(context)).now_or_never().is_none()
    }
}

fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.grpc_code().into());
    if status.code != code::OK {
        let escaped = status.message.bytes().map(|byte| match byte {
            b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        });
        let text = String::from_iter(escaped).parse().expect("it is printable");
        trailers.insert("grpc-message", text);
    }
    trailers
}
