//! The socket and buffers under every driver, so that each costs the generator the same.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 64 << 10;

/// A TCP connection that carries one request and its reply at a time.
pub struct Wire {
    stream: TcpStream,
    /// Written by the driver, and emptied by [`Wire::exchange`].
    pub request: Vec<u8>,
    reply: Vec<u8>,
}

impl Wire {
    /// Connects to `HOST:PORT`.
    pub async fn connect(address: &str) -> Result<Self> {
        let connect = async { timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await? };
        let stream = connect.await.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, request: Vec::new(), reply: Vec::new() })
    }

    /// Sends the request, and reads until `complete` finds a whole reply in what has arrived.
    pub async fn exchange<T>(
        &mut self,
        mut complete: impl FnMut(&[u8]) -> Result<Option<T>>,
    ) -> Result<(T, &[u8])> {
        let exchange = async {
            self.stream.write_all(&self.request).await?;
            self.request.clear();
            self.reply.clear();
            loop {
                self.reply.reserve(READ_BYTES);
                let read = self.stream.read_buf(&mut self.reply).await?;
                ensure!(read > 0, "the server closed the connection");
                ensure!(self.reply.len() <= MAX_REPLY_BYTES, "the server's reply does not end");
                if let Some(found) = complete(&self.reply)? {
                    return Ok(found);
                }
            }
        };
        let found = timeout(REPLY_TIMEOUT, exchange)
            .await
            .with_context(|| format!("the server did not answer within {REPLY_TIMEOUT:?}"))??;
        Ok((found, &self.reply))
    }
}

/// Leaves out the buffers, since a request may hold a token.
impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wire").field("stream", &self.stream).finish_non_exhaustive()
    }
}
