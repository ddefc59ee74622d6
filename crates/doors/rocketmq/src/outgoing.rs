//! Answering requests in any order, and bounding how many a connection has unanswered.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use laterq_engine::Charge;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::incoming::STRIDE_BYTES;
use crate::refusal::Result;
use crate::wire::{Head, Reply};

/// A request holds a place for each [`PLACE_BYTES`] of it until its reply is written. A connection
/// that has none left is not read, which slows a one-way sender instead of dropping its messages.
pub(crate) const PLACES: usize = 8192;
const PLACE_BYTES: usize = 4 << 10;

pub(crate) fn channel() -> (Outbox, Frames) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let queue = Arc::new(Queue { sender, has_warned: AtomicBool::new(false) });
    (Outbox { queue, places: Arc::new(Semaphore::new(PLACES)) }, Frames(receiver))
}

pub(crate) struct Outbox {
    queue: Arc<Queue>,
    places: Arc<Semaphore>,
}

impl Outbox {
    /// Waits until the connection may have a request of `size` bytes more.
    pub async fn admit(&self, head: Head, size: usize) -> io::Result<Responder> {
        // Half of the places are for waiting pulls.
        let count = size.div_ceil(PLACE_BYTES).clamp(1, PLACES / 2) as u32;
        let place =
            self.places.clone().acquire_many_owned(count).await.map_err(io::Error::other)?;
        Ok(Responder { head, queue: self.queue.clone(), place })
    }

    pub fn is_idle(&self) -> bool {
        self.places.available_permits() == PLACES
    }
}

/// The way to answer one request.
pub(crate) struct Responder {
    head: Head,
    queue: Arc<Queue>,
    place: OwnedSemaphorePermit,
}

impl Responder {
    pub fn send(self, outcome: Result<Reply>) {
        self.send_charged(outcome, None);
    }

    /// `charge` is held until the reply is written.
    pub fn send_charged(self, outcome: Result<Reply>, charge: Option<Charge>) {
        if !self.head.is_one_way() {
            let reply = outcome.unwrap_or_else(Reply::from);
            let start = self.head.answer(&reply);
            self.push(start, reply.body, charge);
        } else if let Err(refusal) = outcome
            && !self.queue.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                code = self.head.code,
                cause = refusal.detail,
                "refused a one-way RocketMQ request; further ones on its connection are not logged"
            );
        }
    }

    /// Answers with success, and then sends a one-way request.
    pub fn send_and_notify(self, code: i32, fields: Vec<(&'static str, String)>) {
        let mut frames = self.head.notify(code, fields);
        if !self.head.is_one_way() {
            frames.splice(..0, self.head.answer(&Reply::ok()));
        }
        self.push(frames, Bytes::new(), None);
    }

    fn push(self, start: Vec<u8>, body: Bytes, charge: Option<Charge>) {
        // If the writer is gone, so is the client.
        _ = self.queue.sender.send(Frame { start, body, _held: (self.place, charge) });
    }
}

pub(crate) struct Frames(mpsc::UnboundedReceiver<Frame>);

impl Frames {
    /// Ends when the outbox and all its responders are gone.
    pub async fn write_to(
        mut self,
        writer: &mut (impl AsyncWrite + Unpin),
        patience: Duration,
    ) -> io::Result<()> {
        while let Some(frame) = self.0.recv().await {
            for stride in frame.start.chunks(STRIDE_BYTES).chain(frame.body.chunks(STRIDE_BYTES)) {
                timeout(patience, writer.write_all(stride)).await??;
            }
            if self.0.is_empty() {
                timeout(patience, writer.flush()).await??;
            }
        }
        Ok(())
    }
}

struct Queue {
    sender: mpsc::UnboundedSender<Frame>,
    has_warned: AtomicBool,
}

struct Frame {
    start: Vec<u8>,
    body: Bytes,
    _held: (OwnedSemaphorePermit, Option<Charge>),
}
