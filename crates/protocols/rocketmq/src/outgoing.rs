//! Answering requests in any order, and bounding how many a connection has unanswered.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use laterq_core::excerpt;
use laterq_engine::{Charge, Engine, Priority, no_room_for_reply};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::incoming::STRIDE_BYTES;
use crate::log::LogLimit;
use crate::refusal::{Refusal, Result};
use crate::wire::{Head, Reply, Request};

/// A request holds a permit for each [`PERMIT_BYTES`] of it until its reply is written. A connection
/// that has none left is not read, which slows a one-way sender instead of dropping its messages.
pub(crate) const MAX_IN_FLIGHT: usize = 8192;
const PERMIT_BYTES: usize = 4 << 10;
/// An unanswered request apart from what it carries, or a short reply.
const REQUEST_BYTES: usize = 2 << 10;
/// The charge for a connection covers so many requests. In a full budget the others wait for those.
const FREE_REQUESTS: usize = 2;

pub(crate) fn channel(engine: Engine, log: Arc<LogLimit>, peer: SocketAddr) -> (Outbox, Frames) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let [permits, free] =
        [MAX_IN_FLIGHT, FREE_REQUESTS].map(|count| Arc::new(Semaphore::new(count)));
    let queue = Arc::new(Queue { sender, engine, log, peer });
    (Outbox { queue, permits, free }, Frames(receiver))
}

pub(crate) struct Outbox {
    queue: Arc<Queue>,
    permits: Arc<Semaphore>,
    free: Arc<Semaphore>,
}

impl Outbox {
    /// Waits until the connection may have a request of `size` bytes more.
    pub async fn admit(&self, request: &Request, size: usize) -> io::Result<Responder> {
        // Half of the permits are for waiting pulls.
        let count = size.div_ceil(PERMIT_BYTES).clamp(1, MAX_IN_FLIGHT / 2) as u32;
        let _permit =
            self.permits.clone().acquire_many_owned(count).await.map_err(io::Error::other)?;
        let _charge = self.queue.engine.budget().take(REQUEST_BYTES, Priority::Ordinary);
        let _free = match _charge {
            Some(_) => None,
            None => Some(self.free.clone().acquire_owned().await.map_err(io::Error::other)?),
        };
        let named = |names: [&str; 2]| {
            names.into_iter().find_map(|name| request.optional_text(name)).map(excerpt)
        };
        Ok(Responder {
            head: request.head,
            topic: named(["topic", "b"]),
            group: named(["consumerGroup", "group"]),
            queue: self.queue.clone(),
            room: Room { _permit, _charge, _free },
        })
    }

    pub fn is_idle(&self) -> bool {
        self.permits.available_permits() == MAX_IN_FLIGHT
    }

    /// It writes in the format of `request`.
    pub fn notifier(&self, request: &Request) -> Notifier {
        Notifier { head: request.head, queue: Arc::downgrade(&self.queue) }
    }
}

/// The way to send one-way requests to the client. It does not keep the connection open.
#[derive(Clone)]
pub(crate) struct Notifier {
    head: Head,
    queue: Weak<Queue>,
}

impl Notifier {
    /// False if the client is gone, or there is no room.
    pub fn send(&self, code: i32, content: Reply) -> bool {
        let Some(queue) = self.queue.upgrade() else { return false };
        let (start, body) = (self.head.notify(code, &content), content.body);
        let charge = queue.engine.charge_reply(REQUEST_BYTES + start.len() + body.len(), None);
        charge.is_some() && queue.sender.send(Frame { start, body, _held: (None, charge) }).is_ok()
    }
}

/// The way to answer one request.
pub(crate) struct Responder {
    head: Head,
    topic: Option<String>,
    group: Option<String>,
    queue: Arc<Queue>,
    room: Room,
}

impl Responder {
    pub fn send(self, outcome: Result<Reply>) {
        self.send_charged(outcome, None);
    }

    /// `charge` is held until the reply is written. Without one, a long reply is charged here.
    pub fn send_charged(self, outcome: Result<Reply>, mut charge: Option<Charge>) {
        let outcome = outcome.and_then(|reply| {
            if charge.is_none() && reply.body.len() > REQUEST_BYTES / 2 {
                let taken = self.queue.engine.charge_reply(reply.body.len(), None);
                charge = Some(taken.ok_or_else(no_room_for_reply)?);
            }
            Ok(reply)
        });
        if let Err(refusal) = &outcome {
            self.log(refusal);
        }
        if !self.head.is_one_way() {
            let reply = outcome.unwrap_or_else(Reply::from);
            let start = self.head.answer(&reply);
            self.push(start, reply.body, charge);
        }
    }

    /// Answers with success, and then sends a one-way request.
    pub fn send_and_notify(self, code: i32, fields: Vec<(&'static str, String)>) {
        let mut frames = self.head.notify(code, &Reply { fields, ..Reply::ok() });
        if !self.head.is_one_way() {
            frames.splice(..0, self.head.answer(&Reply::ok()));
        }
        self.push(frames, Bytes::new(), None);
    }

    fn log(&self, Refusal { status, detail }: &Refusal) {
        let (code, Self { topic, group, queue, .. }) = (self.head.code, self);
        if queue.log.admits((code, status), (topic, group, detail)) {
            tracing::warn!(
                peer = %queue.peer,
                code,
                topic = topic.as_ref().map(tracing::field::display),
                group = group.as_ref().map(tracing::field::display),
                cause = detail,
                "refused a RocketMQ request"
            );
        }
    }

    fn push(self, start: Vec<u8>, body: Bytes, charge: Option<Charge>) {
        // If the writer is gone, so is the client.
        _ = self.queue.sender.send(Frame { start, body, _held: (Some(self.room), charge) });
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
    engine: Engine,
    log: Arc<LogLimit>,
    peer: SocketAddr,
}

/// What a request holds until its reply is written.
struct Room {
    _permit: OwnedSemaphorePermit,
    _charge: Option<Charge>,
    _free: Option<OwnedSemaphorePermit>,
}

struct Frame {
    start: Vec<u8>,
    body: Bytes,
    _held: (Option<Room>, Option<Charge>),
}
