//! Throughput on PostgreSQL while an unrelated transaction keeps vacuum from removing anything.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use laterq_loadgen::{Bodies, Connection, Key, Outgoing, Queue, unix_micros};

use crate::figures::{Figures, Outcome};
use crate::peers::{Peer, postgres};
use crate::server::Server;

const TOPIC: &str = "check";
const CONNECTIONS: usize = 4;
const BATCH: u64 = 100;
/// The transaction's time is reported in this many parts, and half of one comes before it.
const PARTS: u32 = 5;

pub async fn run(peer: &impl Peer, seconds: u64, folder: &Path) -> Result<Outcome> {
    let server = Server::start(peer, folder).await?;
    let measure = async {
        server.queue.create(TOPIC).await?;
        let connections = (0..CONNECTIONS).map(|_| server.queue.connect(TOPIC));
        let mut connections = try_join_all(connections).await?;
        let (traffic, mut figures) = (Traffic::new(), Figures::default());
        let part = Duration::from_secs(seconds) / PARTS;
        figures.add("rate before", "k/s", traffic.flow(&mut connections, part / 2).await? / 1e3);

        let bystander =
            postgres::connect(server.postgres_url.as_ref().context("no database")?).await?;
        bystander
            .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
            .await?;
        for index in 1..=PARTS {
            let name = format!("rate until {:.0?}", part * index);
            figures.add(&name, "k/s", traffic.flow(&mut connections, part).await? / 1e3);
        }
        bystander.batch_execute("COMMIT").await?;

        while traffic.consume(&mut connections[0]).await? > 0 {}
        let (published, acked) = (traffic.published.get(), traffic.acked.get());
        ensure!(published == acked, "{published} messages were published, and {acked} acked");
        Ok(Outcome::Measured(figures))
    };
    measure.await.map_err(|error| server.explain(error))
}

struct Traffic {
    bodies: Bodies,
    published: Cell<u64>,
    acked: Cell<u64>,
}

impl Traffic {
    fn new() -> Self {
        Self { bodies: Bodies::new(256), published: Cell::new(0), acked: Cell::new(0) }
    }

    /// Each connection publishes a batch that is due, receives one and acks it. Gives acks a second.
    async fn flow(&self, connections: &mut [impl Connection], length: Duration) -> Result<f64> {
        let (began, before) = (Instant::now(), self.acked.get());
        try_join_all(connections.iter_mut().map(async |connection| {
            while began.elapsed() < length {
                self.produce(connection).await?;
                self.consume(connection).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        Ok((self.acked.get() - before) as f64 / began.elapsed().as_secs_f64())
    }

    async fn produce(&self, connection: &mut impl Connection) -> Result<()> {
        let first = self.published.replace(self.published.get() + BATCH);
        let due_ms = unix_micros() / 1000;
        let message = |index| Outgoing { key: Key::of(index), body: self.bodies.of(index), due_ms };
        connection.publish(&(first..first + BATCH).map(message).collect::<Vec<_>>()).await
    }

    async fn consume(&self, connection: &mut impl Connection) -> Result<u64> {
        let mut receipts = Vec::new();
        let keep = |_: &[u8], _: &[u8], receipt: &[u8]| receipts.push(receipt.to_vec());
        connection.receive(BATCH as usize, Duration::from_secs(1), keep).await?;
        if receipts.is_empty() {
            return Ok(0);
        }
        let done = connection.ack(&receipts.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
        self.acked.set(self.acked.get() + done);
        Ok(done)
    }
}
