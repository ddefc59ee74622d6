//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use laterq_engine::ConnectionCharge;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::exchange;
use crate::pace::{Pace, Paced};
use crate::port::Port;
use crate::read_buffer::{HEAD_BYTES, ReadBuffer};

/// Others may be waiting for a spare seat.
const SPARE_TIMEOUT: Duration = Duration::from_secs(2);
/// For the head of a request on a contested seat. A handshake gets ten times this.
const CONTESTED_TIMEOUT: Duration = Duration::from_millis(20);
/// A connection that is silent for longer is taken for HTTP.
const SHARER_TIMEOUT: Duration = Duration::from_millis(100);
const TOO_SLOW: &[u8] =
    b"HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    Regular,
    /// Beyond the bound on connections, or on memory: for one request, which may not wait.
    Spare,
    /// One of the last spare seats. Clients that dawdle must not keep a health check from them.
    Contested,
}

pub(crate) async fn converse(
    stream: TcpStream,
    port: Arc<Port>,
    seat: Seat,
    charge: Option<ConnectionCharge>,
    closing: watch::Receiver<()>,
) {
    _ = laterq_net::set_up_accepted(&stream);
    let mut patience = port.engine.capacity().client_timeout;
    if seat != Seat::Regular {
        patience = patience.min(SPARE_TIMEOUT);
    }
    if let Some(sharer) = &port.sharer
        && timeout(SHARER_TIMEOUT, sharer.claims(&stream)).await == Ok(true)
    {
        _ = timeout(patience, sharer.accept(stream, port.tls.clone())).await;
        return;
    }
    let conversation = Conversation { port: &port, seat, charge, patience, closing };
    match port.tls.clone() {
        // Boxed, so that plain connections do not carry its state.
        Some(tls) => Box::pin(conversation.over_tls(tls.into(), stream)).await,
        None => conversation.over(stream).await,
    }
}

struct Conversation<'a> {
    port: &'a Port,
    seat: Seat,
    charge: Option<ConnectionCharge>,
    patience: Duration,
    closing: watch::Receiver<()>,
}

impl Conversation<'_> {
    async fn over_tls(mut self, acceptor: TlsAcceptor, stream: TcpStream) {
        let patience =
            if self.seat == Seat::Contested { 10 * CONTESTED_TIMEOUT } else { self.patience };
        let shaken = tokio::select! {
            shaken = timeout(patience, acceptor.accept(stream)) => shaken,
            _ = self.closing.changed() => return,
        };
        match shaken.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => self.over(stream).await,
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        }
    }

    async fn over(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        let (pace, is_contested) = (&Pace::default(), self.seat == Seat::Contested);
        tokio::select! {
            biased;
            () = self.exchange(&mut stream, pace) => return,
            () = pace.without_head_after(CONTESTED_TIMEOUT), if is_contested => {}
        }
        _ = timeout(CONTESTED_TIMEOUT, stream.write_all(TOO_SLOW)).await;
    }

    /// When the client goes, hyper drops the request's future: that is how its poll takes nothing.
    async fn exchange(self, stream: impl AsyncRead + AsyncWrite + Unpin, pace: &Pace) {
        let Self { port, seat, charge, patience, mut closing } = self;
        let stream = Paced { stream: stream.take(0), pace, read_buffer: ReadBuffer::new(charge) };
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(exchange::answer(request, port, seat != Seat::Regular, pace).await)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .max_buf_size(HEAD_BYTES)
                // A reply that hyper copied would no longer count towards the budget.
                .writev(true)
                .keep_alive(seat == Seat::Regular)
                .serve_connection(TokioIo::new(stream), service)
        );
        let idle_timeout = match seat {
            Seat::Regular => port.engine.capacity().idle_timeout,
            Seat::Spare | Seat::Contested => patience,
        };
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            phase = pace.stalled(patience, idle_timeout) => {
                return tracing::debug!(?phase, "closing a connection whose client is too slow");
            }
            _ = closing.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "a connection ended badly");
        }
    }
}
