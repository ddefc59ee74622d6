//! An HTTP client for which a refusal, or no reply at all, is a result like any other.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// Longer than the longest poll.
const PATIENCE: Duration = Duration::from_secs(70);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// One connection, which is opened on first use and again after it has ended.
pub struct Client {
    address: SocketAddr,
    patience: Duration,
    stream: Option<TcpStream>,
}

pub struct Reply {
    /// Absent if the connection ended, or the client's patience did.
    pub status: Option<u16>,
    /// Until the reply arrived, which may be before all of the request was sent.
    pub took: Duration,
    pub body: Vec<u8>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, patience: PATIENCE, stream: None }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub async fn call(&mut self, method: &str, path: &str, body: &Value) -> Reply {
        self.send(&request(method, path, body), || ()).await
    }

    /// Calls `on_sent` once the kernel has taken the request's last byte.
    pub async fn send(&mut self, request: &[u8], on_sent: impl FnOnce()) -> Reply {
        let started = Instant::now();
        let mut reply = None;
        let exchange = async {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => TcpStream::connect(self.address).await?,
            };
            stream.set_nodelay(true)?;
            let (mut reader, mut writer) = stream.split();
            let write = async { writer.write_all(request).await.map(|()| on_sent()) };
            let read = async {
                let (head, body) = read_reply(&mut reader).await?;
                reply = Some(Reply { status: Some(head.status), took: started.elapsed(), body });
                anyhow::Ok(head.closes)
            };
            if let (Ok(()), Ok(false)) = tokio::join!(write, read) {
                self.stream = Some(stream);
            }
            anyhow::Ok(())
        };
        _ = timeout(self.patience, exchange).await;
        reply.unwrap_or_else(|| Reply::without_body(None, started.elapsed()))
    }
}

impl Reply {
    pub fn without_body(status: Option<u16>, took: Duration) -> Self {
        Self { status, took, body: Vec::new() }
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    /// The server has said that it changed nothing.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, Some(413 | 429 | 431))
    }

    /// The body of a success.
    pub fn json(&self) -> Result<Value> {
        let status = self.status.context("the server did not answer")?;
        let body = String::from_utf8_lossy(&self.body);
        ensure!(self.is_success(), "the server answered {status}: {body}");
        Ok(serde_json::from_str(&body)?)
    }
}

/// A whole request. A `null` stands for no body.
pub fn request(method: &str, path: &str, body: &Value) -> Vec<u8> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    (head(method, path, body.len()) + &body).into_bytes()
}

pub fn head(method: &str, path: &str, length: usize) -> String {
    format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

struct Head {
    status: u16,
    closes: bool,
    body: std::ops::Range<usize>,
}

async fn read_reply(reader: &mut (impl AsyncRead + Unpin)) -> Result<(Head, Vec<u8>)> {
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(1024);
        ensure!(reader.read_buf(&mut bytes).await? > 0, "the server closed the connection");
        ensure!(bytes.len() <= MAX_REPLY_BYTES, "the server's reply does not end");
        if let Some(head) = parse_head(&bytes)?.filter(|head| head.body.end <= bytes.len()) {
            bytes.drain(..head.body.start);
            return Ok((head, bytes));
        }
    }
}

fn parse_head(bytes: &[u8]) -> Result<Option<Head>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut reply = httparse::Response::new(&mut headers);
    let (httparse::Status::Complete(start), Some(status)) = (reply.parse(bytes)?, reply.code)
    else {
        return Ok(None);
    };
    let header = |name| Some(reply.headers.iter().find(|it| it.name == name)?.value);
    let length: usize = str::from_utf8(header("content-length").unwrap_or(b"0"))?.parse()?;
    let closes = header("connection") == Some(b"close");
    Ok(Some(Head { status, closes, body: start..start.saturating_add(length) }))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_refusal_counts_although_the_request_was_cut_off() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = Client::new(listener.local_addr().unwrap());
        let answer = async |reply: &[u8]| {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(reply).await.unwrap();
        };
        let (large, mut sent) = (vec![b' '; 64 << 20], false);
        let refusal = b"HTTP/1.1 429 No\r\ncontent-length: 2\r\n\r\n{}";
        let (reply, ()) = tokio::join!(client.send(&large, || sent = true), answer(refusal));
        assert_eq!((reply.status, &reply.body[..], sent), (Some(429), &b"{}"[..], false));

        let torn = &refusal[..refusal.len() - 1];
        let (reply, ()) = tokio::join!(client.send(b" ", || sent = true), answer(torn));
        assert_eq!((reply.status, sent), (None, true));
    }
}
