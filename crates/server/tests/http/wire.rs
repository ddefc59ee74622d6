//! HTTP written by hand, for what a well-behaved client will not send.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use crate::support::{Broker, PATIENCE};

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub async fn connect(broker: &Broker) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        // So that what the test does not read stays with the server.
        socket.set_recv_buffer_size(64 << 10).unwrap();
        Self(BufReader::new(socket.connect(broker.address()).await.unwrap()))
    }

    /// Sends a POST with one more header, and `body` as it is.
    pub async fn post(broker: &Broker, path: &str, header: &str, body: &[u8]) -> Self {
        let mut wire = Self::connect(broker).await;
        wire.send(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n")).await;
        wire.send(body).await;
        wire
    }

    pub async fn post_whole(broker: &Broker, path: &str, body: &str) -> Self {
        Self::post(broker, path, &format!("Content-Length: {}", body.len()), body.as_bytes()).await
    }

    pub async fn get(broker: &Broker, path: &str) -> Self {
        let mut wire = Self::connect(broker).await;
        wire.send(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")).await;
        wire
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    pub async fn status(&mut self) -> u16 {
        let mut line = String::new();
        timeout(PATIENCE, self.0.read_line(&mut line)).await.unwrap().unwrap();
        line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Reads until the server closes the connection, and counts the bytes.
    pub async fn until_closed(self) -> usize {
        self.rest().await.len()
    }

    pub async fn rest(mut self) -> String {
        let mut rest = Vec::new();
        // A reset closes it too.
        _ = timeout(PATIENCE, self.0.read_to_end(&mut rest)).await.expect("it stayed open");
        String::from_utf8_lossy(&rest).into_owned()
    }

    /// Sends a byte now and then, until the server closes the connection.
    pub async fn trickle(mut self) {
        let refused = async {
            while self.0.write_all(b" ").await.is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(PATIENCE, refused).await.expect("it stayed open");
    }
}
