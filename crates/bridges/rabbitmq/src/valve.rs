//! Bounding what a connection reads ahead. RabbitMQ limits a prefetch by messages only, and the
//! client reads all that arrives, so the limit on bytes sits between the client and its socket.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::Tokio;
use async_rs::traits::Reactor;
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::Stream;
use futures_util::task::AtomicWaker;
use laterq_relay::INTAKE_BYTES;

/// Dropping it breaks the connection, which could not read the answer to a goodbye.
pub(crate) struct Valve(Arc<Flow>);

#[derive(Debug, Default)]
struct Flow {
    is_limited: bool,
    /// Read from the socket, and not yet taken from the client.
    held: AtomicUsize,
    is_broken: AtomicBool,
    reader: AtomicWaker,
}

impl Valve {
    pub fn new() -> Self {
        Self(Arc::new(Flow { is_limited: true, ..Flow::default() }))
    }

    /// For a connection that only has to be broken when it is dropped.
    pub fn unlimited() -> Self {
        Self(Arc::default())
    }

    pub fn sockets(&self) -> Sockets {
        Sockets { tokio: Tokio::current(), flow: self.0.clone() }
    }

    pub fn taken(&self, bytes: usize) {
        _ = self.0.held.try_update(SeqCst, SeqCst, |held| Some(held.saturating_sub(bytes)));
        self.0.reader.wake();
    }

    /// The client has no whole message. This also forgets the bytes that were no part of a body.
    pub fn emptied(&self) {
        self.taken(usize::MAX);
    }
}

impl Drop for Valve {
    fn drop(&mut self) {
        self.0.is_broken.store(true, SeqCst);
        self.0.reader.wake();
    }
}

/// Gives the client its socket.
#[derive(Debug, Clone)]
pub(crate) struct Sockets {
    tokio: Tokio,
    flow: Arc<Flow>,
}

impl Sockets {
    pub fn unlimited() -> Self {
        Self { tokio: Tokio::current(), flow: Arc::default() }
    }
}

impl Reactor for Sockets {
    type TcpStream = Socket;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Socket, _>(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, length: Duration) -> Self::Sleep {
        self.tokio.sleep(length)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.tokio.interval(period)
    }

    fn tcp_connect_addr(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<Socket>> + Send + 'static {
        let (connecting, flow) = (self.tokio.tcp_connect_addr(address), self.flow.clone());
        async { Ok(Socket { stream: connecting.await?, flow }) }
    }
}

pub(crate) struct Socket {
    stream: <Tokio as Reactor>::TcpStream,
    flow: Arc<Flow>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, flow } = &mut *self;
        flow.reader.register(context.waker());
        if flow.is_broken.load(SeqCst) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        if flow.is_limited && flow.held.load(SeqCst) >= INTAKE_BYTES {
            return Poll::Pending;
        }
        let read = ready!(Pin::new(stream).poll_read(context, buffer))?;
        flow.held.fetch_add(read, SeqCst);
        Poll::Ready(Ok(read))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures_util::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn reading_stops_at_the_limit_until_something_is_taken() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let valve = Valve::new();
        let address = listener.local_addr().unwrap();
        let mut socket = valve.sockets().tcp_connect_addr(address).await.unwrap();
        let mut broker = listener.accept().await.unwrap().0;
        tokio::spawn(async move { broker.write_all(&vec![7; 2 * INTAKE_BYTES]).await });
        let mut read = async || {
            let mut buffer = [0; 4096];
            poll_fn(|context| Pin::new(&mut socket).poll_read(context, &mut buffer)).await
        };
        let mut total = 0;
        while total < INTAKE_BYTES {
            total += read().await.unwrap();
        }

        tokio::task::yield_now().await;
        assert!(read().now_or_never().is_none());
        valve.taken(4096);
        assert!(read().await.unwrap() > 0);
        drop(valve);
        assert!(read().await.is_err());
    }
}
