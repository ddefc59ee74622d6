//! One connection, from its handshake to its end.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::pace::{Pace, Paced};
use crate::{Door, exchange};

/// A connection keeps its read buffer for life. It also bounds the head of a request.
const BUFFER_BYTES: usize = 32 << 10;
/// Others may be waiting for a spare seat.
const SPARE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    Regular,
    /// Beyond the bound on connections: for one request, which may not wait.
    Spare,
}

pub(crate) async fn converse(
    stream: TcpStream,
    door: Arc<Door>,
    seat: Seat,
    closing: watch::Receiver<()>,
) {
    _ = stream.set_nodelay(true);
    let mut patience = door.engine.capacity().client_timeout;
    if seat == Seat::Spare {
        patience = patience.min(SPARE_TIMEOUT);
    }
    let conversation = Conversation { door: &door, seat, patience, closing };
    match door.tls.clone() {
        // Boxed, so that plain connections do not carry its state.
        Some(tls) => Box::pin(conversation.over_tls(tls.into(), stream)).await,
        None => conversation.over(stream).await,
    }
}

struct Conversation<'a> {
    door: &'a Door,
    seat: Seat,
    patience: Duration,
    closing: watch::Receiver<()>,
}

impl Conversation<'_> {
    async fn over_tls(mut self, acceptor: TlsAcceptor, stream: TcpStream) {
        let shaken = tokio::select! {
            shaken = timeout(self.patience, acceptor.accept(stream)) => shaken,
            _ = self.closing.changed() => return,
        };
        match shaken.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => self.over(stream).await,
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        }
    }

    /// When the client goes, hyper drops the request's future: that is how its poll takes nothing.
    async fn over(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let Self { door, seat, patience, mut closing } = self;
        let pace = &Pace::default();
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(exchange::answer(request, door, seat, pace).await)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .max_buf_size(BUFFER_BYTES)
                // A reply that hyper copied would no longer count towards the budget.
                .writev(true)
                .keep_alive(seat == Seat::Regular)
                .serve_connection(TokioIo::new(Paced { stream, pace }), service)
        );
        let idle_timeout = match seat {
            Seat::Regular => door.engine.capacity().idle_timeout,
            Seat::Spare => patience,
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
