//! What the drivers of the message brokers have in common.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use laterq_loadgen::{Connection, Key, Outgoing, unix_micros};
use laterq_services::tools;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

/// A broker that pushes needs a moment to show that it has nothing.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const RECOUNT_PAUSE: Duration = Duration::from_millis(200);

/// Makes [`AckRouted`] connections.
pub struct AckRouter<C>(Rc<RefCell<Weak<Mutex<C>>>>);

/// For a broker that takes an ack only where it delivered the message. A connection that has never
/// received acks through the one that last did.
pub struct AckRouted<C> {
    own: Rc<Mutex<C>>,
    has_received: bool,
    last_receiver: Rc<RefCell<Weak<Mutex<C>>>>,
}

impl<C> AckRouter<C> {
    pub fn new() -> Self {
        Self(Rc::default())
    }

    pub fn route(&self, connection: C) -> AckRouted<C> {
        let own = Rc::new(Mutex::new(connection));
        AckRouted { own, has_received: false, last_receiver: self.0.clone() }
    }
}

impl<C: Connection> Connection for AckRouted<C> {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        self.own.lock().await.publish(batch).await
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        self.own.lock().await.cancel(keys).await
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        self.has_received = true;
        self.last_receiver.replace(Rc::downgrade(&self.own));
        self.own.lock().await.receive(max, wait, each).await
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let receiver = match self.has_received {
            true => self.own.clone(),
            false => self.last_receiver.borrow().upgrade().context("nothing was received")?,
        };
        receiver.lock().await.ack(receipts).await
    }
}

/// Reads a count that trails the broker's work until it stands still.
pub async fn settled(count: impl AsyncFn() -> Result<u64>) -> Result<u64> {
    let mut last = count().await?;
    loop {
        tokio::time::sleep(RECOUNT_PAUSE).await;
        if std::mem::replace(&mut last, count().await?) == last {
            return Ok(last);
        }
    }
}

/// For a broker that takes a delay and not a time.
pub fn delay_ms(message: &Outgoing<'_>) -> u64 {
    (message.due_ms - unix_micros() / 1000).max(1) as u64
}

/// The key and then the body, for a broker from which a key is hard to read back.
pub fn keyed_body(message: &Outgoing<'_>) -> Vec<u8> {
    [message.key.as_bytes(), message.body].concat()
}

pub fn split_keyed_body(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    bytes.split_at_checked(size_of::<Key>()).context("a message has no key")
}

pub async fn dial(port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Where a peer's Java sources are.
pub fn folder_of(peer: &str) -> PathBuf {
    tools::root().join("bench/src/peers").join(peer)
}

/// With the optimising compiler, and the collector that has the shortest pauses by default.
pub fn java() -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:+UseG1GC", "-XX:-UsePerfData"]);
    java
}

/// The version in `group:artifact:version`.
pub fn artifact_version(artifact: &str) -> &str {
    artifact.rsplit(':').next().unwrap_or_default()
}
