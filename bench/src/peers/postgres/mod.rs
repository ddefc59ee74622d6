//! A delayed queue on PostgreSQL: a table per topic, and one prepared statement per batch.

mod caller;

use std::time::Duration;

use anyhow::Result;
use laterq_loadgen::{Connection, Key, LEASE_MS, Outgoing, Queue, unix_micros};
use laterq_services::Postgres;
use tokio_postgres::{Client, NoTls, Statement};

use super::polling::Polling;
use super::{Peer, Started};
use crate::options::Options;
use crate::server::{Named, Part};

/// laterq's store gets the same.
const SETTINGS: [&str; 5] = [
    "shared_buffers=2GB",
    "max_wal_size=16GB",
    "wal_buffers=64MB",
    "random_page_cost=1.1",
    "jit=off",
];

/// A lease moves `due` to its end, so one index serves first attempts and repeats.
const CREATE: &str = "
CREATE TABLE IF NOT EXISTS TOPIC (key bytea PRIMARY KEY, due bigint NOT NULL, leased boolean NOT NULL, body bytea);
CREATE INDEX ON TOPIC (due)";
const PUBLISH: &str = "
INSERT INTO TOPIC SELECT key, due, false, body
FROM unnest($1::bytea[], $2::bigint[], $3::bytea[]) AS batch (key, due, body)";
const CANCEL: &str = "DELETE FROM TOPIC WHERE key = ANY($1) AND NOT leased";
const RECEIVE: &str = "
UPDATE TOPIC SET due = $1::bigint + $2::bigint, leased = true
WHERE ctid = ANY(ARRAY(SELECT ctid FROM TOPIC WHERE due <= $1 ORDER BY due LIMIT $3 FOR UPDATE SKIP LOCKED))
RETURNING key, body";
const NEXT_DUE: &str = "SELECT min(due) FROM TOPIC";
const ACK: &str = "DELETE FROM TOPIC WHERE key = ANY($1)";

pub struct PostgresPeer {
    polling: Polling,
    has_standby: bool,
}

pub struct PostgresQueue {
    url: String,
    polling: Polling,
}

pub struct PostgresConnection {
    client: Client,
    polling: Polling,
    publish: Statement,
    cancel: Statement,
    receive: Statement,
    next_due: Statement,
    ack: Statement,
}

impl PostgresPeer {
    pub fn new(options: &Options) -> Self {
        Self { polling: Polling::new(options), has_standby: options.standby }
    }

    /// Such as `PostgreSQL 15.18`.
    pub fn name(&self) -> Result<String> {
        let server = Postgres::start(&[])?;
        let version = Postgres::sql(&server.url(), "SHOW server_version")?;
        let standby = if self.has_standby { " with a synchronous standby" } else { "" };
        Ok(format!("PostgreSQL {}{standby}", version.split(' ').next().unwrap_or_default()))
    }

    /// Adds the primary and any standby to `parts`, and gives the primary's port and URL.
    pub fn launch(&self, parts: &mut Vec<Box<dyn Part>>) -> Result<(u16, String)> {
        let primary = Postgres::start(&SETTINGS)?;
        let standby = self.has_standby.then(|| primary.add_synchronous_standby(&SETTINGS));
        let address = (primary.port(), primary.url());
        parts.push(Box::new(Named("PostgreSQL", primary)));
        if let Some(standby) = standby {
            parts.push(Box::new(Named("standby", standby?)));
        }
        Ok(address)
    }
}

impl Peer for PostgresPeer {
    type Queue = PostgresQueue;

    fn version(&self) -> Result<String> {
        Ok(format!(
            "{}: SKIP LOCKED in batches, synchronous commits; {}",
            self.name()?,
            self.polling
        ))
    }

    fn start(&self) -> Result<Started<PostgresQueue>> {
        let mut parts = Vec::new();
        let (port, url) = self.launch(&mut parts)?;
        let queue = PostgresQueue { url: url.clone(), polling: self.polling };
        Ok(Started { queue, port, postgres_url: Some(url), parts })
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        0
    }
}

impl Queue for PostgresQueue {
    type Connection = PostgresConnection;

    async fn create(&self, topic: &str) -> Result<()> {
        Ok(connect(&self.url).await?.batch_execute(&on_table(CREATE, topic)).await?)
    }

    async fn connect(&self, topic: &str) -> Result<PostgresConnection> {
        let client = connect(&self.url).await?;
        // The statistics of a queue are always stale, and a plan for an empty table scans it.
        client.batch_execute("SET enable_seqscan = off; SET enable_bitmapscan = off").await?;
        let prepare = async |text| client.prepare(&on_table(text, topic)).await;
        Ok(PostgresConnection {
            publish: prepare(PUBLISH).await?,
            cancel: prepare(CANCEL).await?,
            receive: prepare(RECEIVE).await?,
            next_due: prepare(NEXT_DUE).await?,
            ack: prepare(ACK).await?,
            polling: self.polling,
            client,
        })
    }

    async fn callers(
        &self,
        topic: &str,
        senders: usize,
        consumers: usize,
    ) -> Result<Vec<impl Connection>> {
        let queue = Self { url: self.url.clone(), polling: Polling::THRIFTY };
        caller::connect(queue, topic, senders, consumers).await
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        let count = on_table("SELECT count(*) FROM TOPIC WHERE NOT leased", topic);
        Ok(connect(&self.url).await?.query_one(&count, &[]).await?.get::<_, i64>(0) as u64)
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        let drop = on_table("DROP TABLE IF EXISTS TOPIC", topic);
        Ok(connect(&self.url).await?.batch_execute(&drop).await?)
    }
}

impl PostgresConnection {
    async fn lease(
        &self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let deadline_us = unix_micros() + wait.as_micros() as i64;
        loop {
            let (now_ms, max) = (unix_micros() / 1000, max as i64);
            let rows = self.client.query(&self.receive, &[&now_ms, &LEASE_MS, &max]).await?;
            if !rows.is_empty() {
                rows.iter().for_each(|row| each(row.get(0), row.get(1), row.get(0)));
                return Ok(());
            }
            let next_due_ms = self.client.query_one(&self.next_due, &[]).await?.get(0);
            if !self.polling.sleep(next_due_ms, deadline_us).await? {
                return Ok(());
            }
        }
    }
}

impl Connection for PostgresConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let keys: Vec<&[u8]> = batch.iter().map(|message| message.key.as_bytes()).collect();
        let due_times: Vec<_> = batch.iter().map(|message| message.due_ms).collect();
        let bodies: Vec<_> = batch.iter().map(|message| message.body).collect();
        self.client.execute(&self.publish, &[&keys, &due_times, &bodies]).await?;
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let keys: Vec<&[u8]> = keys.iter().map(Key::as_bytes).collect();
        Ok(self.client.execute(&self.cancel, &[&keys]).await?)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        self.lease(max, wait, each).await
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        Ok(self.client.execute(&self.ack, &[&receipts]).await?)
    }
}

pub async fn connect(url: &str) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The generator's topic names hold no quotes.
fn on_table(statement: &str, topic: &str) -> String {
    statement.replace("TOPIC", &format!("\"{topic}\""))
}
