//! RocketMQ 5's gRPC protocol: one connection, and its calls side by side.
//!
//! Consumers pop, and a receipt handle is all that settling takes. So any call can go to any node.
//! A connection keeps only the leases that it renews, and the way back to its producers.

mod call;
mod failure;
mod fifo;
#[cfg(test)]
mod fuzz;
mod holding;
mod message;
mod proto;
mod receive;
mod send;
mod service;
mod telemetry;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use laterq_engine::{ConnectionCharge, Engine, Priority};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use fifo::FifoTopics;

use crate::access::Signatures;
use crate::consume::MAX_SILENCE;
use crate::port::Node;
use crate::session::Ends;

/// What a client may send before any of it is read, in all its calls together.
const WINDOW_BYTES: u32 = 128 << 10;
/// For a frame in each direction, and the tables of headers.
const BUFFER_BYTES: usize = 48 << 10;
const MAX_HEADER_BYTES: u32 = 8 << 10;
/// A client queues any further ones.
const MAX_CALLS: u32 = 1024;

/// What the calls of one connection share. Several clients may use it.
struct Connection {
    node: Arc<Node>,
    ends: Ends,
    signatures: Mutex<Signatures>,
    consumers: holding::Consumers,
    producers: telemetry::Producers,
    /// The id of the client whose settings were last refused, and why. The Java client then asks for
    /// its routes again, and shows only why that failed.
    refused: Mutex<Option<(String, proto::Status)>>,
    ended: CancellationToken,
}

impl Connection {
    fn engine(&self) -> &Engine {
        &self.node.port.engine
    }
}

/// Serves until the client closes, falls silent or breaks the framing.
pub(crate) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    ends: Ends,
    node: &Arc<Node>,
    charge: &mut ConnectionCharge,
) -> io::Result<()> {
    if !charge.add(WINDOW_BYTES as usize + BUFFER_BYTES, Priority::Ordinary) {
        return Err(io::Error::other("there is no room for a gRPC client; raise max_memory"));
    }
    let capacity = node.port.engine.capacity();
    let handshake = h2::server::Builder::new()
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_concurrent_streams(MAX_CALLS)
        .max_pending_accept_reset_streams(MAX_CALLS as usize)
        .handshake::<_, Bytes>(stream);
    let mut http = timeout(capacity.client_timeout, handshake).await?.map_err(to_io)?;
    let (signatures, consumers, producers, refused) = Default::default();
    let (node, ended) = (node.clone(), node.stopping.child_token());
    let connection =
        Arc::new(Connection { node, ends, signatures, consumers, producers, refused, ended });
    let (mut calls, mut called_at, mut is_closing) = (JoinSet::new(), Instant::now(), false);
    let outcome = loop {
        tokio::select! {
            biased;
            Some(_) = calls.join_next() => {}
            () = connection.ended.cancelled(), if !is_closing => {
                is_closing = true;
                http.graceful_shutdown();
            }
            accepted = http.accept() => match accepted {
                Some(Ok((request, respond))) => {
                    called_at = Instant::now();
                    let settles = service::settles(request.uri().path());
                    let settling = settles.then(|| connection.consumers.begin_settling()).flatten();
                    calls.spawn(service::serve(connection.clone(), request, respond, settling));
                }
                ended => break ended.transpose().map(drop).map_err(to_io),
            },
            // A client always has a stream open, so its heartbeats are what shows that it lives.
            () = sleep_until(called_at + capacity.idle_timeout.max(MAX_SILENCE)) => break Ok(()),
        }
    };
    drop(http);
    connection.ended.cancel();
    while calls.join_next().await.is_some() {}
    connection.consumers.finish().await;
    outcome
}

fn to_io(error: h2::Error) -> io::Error {
    match error.get_io() {
        Some(cause) => cause.kind().into(),
        None if error.is_remote() => io::Error::new(io::ErrorKind::ConnectionAborted, error),
        None => io::Error::other(format!("it did not keep to HTTP/2: {error}")),
    }
}
