//! Noticing a client that trickles, stalls or never reads.
//!
//! Requests set no timers. They leave marks, which one slow timer per connection looks at.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU64};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, Take};
use tokio::time::sleep;

use crate::read_buffer::ReadBuffer;

/// Moving this much earns a client more time, as does getting to another phase.
const STRIDE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Head,
    Body,
    /// It is the server's turn.
    Work,
    Reply,
    Idle,
}

/// Only the connection's own task uses it, so loads and stores suffice.
#[derive(Default)]
pub(crate) struct Pace {
    phase: AtomicU8,
    progress: AtomicU64,
    /// What has been read of the next head. It is negative while a body is still to come.
    head_bytes: AtomicI64,
}

impl Pace {
    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
        self.advance(STRIDE_BYTES);
    }

    /// Whether the body is read or, after a refusal, thrown away, it does not stay in the buffer.
    pub fn expect_body(&self, bytes: u64) {
        self.head_bytes.store(-i64::try_from(bytes).unwrap_or(i64::MAX), Relaxed);
    }

    /// Resolves between one and one and a half timeouts after the client's last progress.
    pub async fn stalled(&self, client_timeout: Duration, idle_timeout: Duration) -> Phase {
        let tick = client_timeout.min(idle_timeout) / 2;
        let (mut mark, mut waited) = (0, Duration::ZERO);
        loop {
            sleep(tick).await;
            let (phase, progress) = (self.phase(), self.progress.load(Relaxed));
            if phase == Phase::Work || progress.wrapping_sub(mark) >= STRIDE_BYTES {
                (mark, waited) = (progress, Duration::ZERO);
                continue;
            }
            waited += tick;
            if waited >= if phase == Phase::Idle { idle_timeout } else { client_timeout } {
                return phase;
            }
        }
    }

    /// Resolves if the first request's head has not arrived by then.
    pub async fn without_head_after(&self, wait: Duration) {
        // Boxed, so that the many connections that need no such timer do not carry one.
        Box::pin(sleep(wait)).await;
        if self.phase() != Phase::Head {
            std::future::pending().await
        }
    }

    fn phase(&self) -> Phase {
        let phases = [Phase::Head, Phase::Body, Phase::Work, Phase::Reply, Phase::Idle];
        phases[usize::from(self.phase.load(Relaxed))]
    }

    fn pass(&self, from: Phase, to: Phase) {
        if self.phase() == from {
            self.enter(to);
        }
    }

    fn advance(&self, bytes: u64) {
        self.progress.store(self.progress.load(Relaxed).wrapping_add(bytes), Relaxed);
    }
}

/// A stream that reports to a [`Pace`].
pub(crate) struct Paced<'a, S> {
    pub stream: Take<S>,
    pub pace: &'a Pace,
    pub read_buffer: ReadBuffer,
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (before, most) = (buffer.filled().len(), self.read_buffer.longest_read());
        self.stream.set_limit(most as u64);
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let read = buffer.filled().len() - before;
        self.pace.pass(Phase::Idle, Phase::Head);
        self.pace.advance(read as u64);
        let head_bytes = self.pace.head_bytes.load(Relaxed) + read as i64;
        self.pace.head_bytes.store(head_bytes, Relaxed);
        self.read_buffer.count(read, head_bytes)?;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Paced<'_, S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // A streamed reply looks finished between its pieces.
        self.pace.pass(Phase::Idle, Phase::Reply);
        let written = ready!(Pin::new(self.stream.get_mut()).poll_write_vectored(context, slices))?;
        self.pace.advance(written as u64);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.get_ref().is_write_vectored()
    }

    /// hyper flushes once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(self.stream.get_mut()).poll_flush(context))?;
        self.pace.pass(Phase::Reply, Phase::Idle);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.stream.get_mut()).poll_shutdown(context)
    }
}
