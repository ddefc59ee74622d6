//! HTTP written by hand, for what a well-behaved client will not send.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::{Broker, PATIENCE};

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    /// Sends a POST with one more header, and `body` as it is.
    pub async fn post(broker: &Broker, path: &str, header: &str, body: &[u8]) -> Self {
        let mut stream = TcpStream::connect(broker.address()).await.unwrap();
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n");
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.write_all(body).await.unwrap();
        Self(BufReader::new(stream))
    }

    pub async fn status(&mut self) -> u16 {
        let mut line = String::new();
        tokio::time::timeout(PATIENCE, self.0.read_line(&mut line)).await.unwrap().unwrap();
        line.split(' ').nth(1).unwrap().parse().unwrap()
    }
}
