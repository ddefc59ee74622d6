//! Reading frames, within the budget and the time that a client is given.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use laterq_engine::Charge;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout, timeout_at};

use crate::wire::Sizes;

/// A client has its patience anew for each so many bytes.
pub(crate) const STRIDE_BYTES: usize = 1 << 20;

pub(crate) struct Incoming<R> {
    reader: BufReader<R>,
    patience: Duration,
}

impl<R: AsyncRead + Unpin> Incoming<R> {
    pub fn new(reader: R, patience: Duration) -> Self {
        Self { reader: BufReader::new(reader), patience }
    }

    /// Waits for a frame to begin; false if the client has closed. It is safe to drop.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        Ok(!self.reader.fill_buf().await?.is_empty())
    }

    pub async fn sizes(&mut self) -> io::Result<Sizes> {
        let prefix = timeout(self.patience, self.reader.read_u64()).await??;
        Sizes::decode(prefix).ok_or_else(|| io::Error::other("it did not send a RocketMQ frame"))
    }

    /// `None` if `charge` could not grow to `held` and these bytes. They are then skipped.
    ///
    /// Only bytes that have arrived count, so that mere claims cannot shut others out.
    pub async fn read(
        &mut self,
        length: usize,
        mut charge: Option<&mut Charge>,
        held: usize,
    ) -> io::Result<Option<Bytes>> {
        let mut kept = Some(Vec::<u8>::new());
        let keep = |chunk: &[u8]| {
            kept.take_if(|bytes| {
                let size = held + bytes.len() + chunk.len();
                charge.as_mut().is_some_and(|charge| !charge.grow_to(size))
            });
            kept.iter_mut().for_each(|bytes| bytes.extend_from_slice(chunk));
        };
        self.read_with(length, keep).await?;
        Ok(kept.map(Bytes::from))
    }

    pub async fn skip(&mut self, length: usize) -> io::Result<()> {
        self.read_with(length, |_| {}).await
    }

    async fn read_with(&mut self, length: usize, mut take: impl FnMut(&[u8])) -> io::Result<()> {
        for start in (0..length).step_by(STRIDE_BYTES) {
            let deadline = Instant::now() + self.patience;
            let mut left = STRIDE_BYTES.min(length - start);
            while left > 0 {
                let arrived = timeout_at(deadline, self.reader.fill_buf()).await??;
                let count = arrived.len().min(left);
                if count == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                take(&arrived[..count]);
                self.reader.consume(count);
                left -= count;
            }
        }
        Ok(())
    }
}
