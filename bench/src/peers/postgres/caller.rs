//! The calls of `checkout`: one prepared statement each, on a pool of connections.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use laterq_loadgen::{Connection, Key, Outgoing, Queue, unix_micros};
use tokio_postgres::Statement;

use super::{PostgresConnection, PostgresQueue, on_table};
use crate::peers::order::{DEDUP_WINDOW_MS, DedupIds, pack, unpack};

/// The senders' calls are pipelined on these, so none is idle while a caller waits.
const POOL: usize = 32;

/// The index on `expires` is for the job that deletes old ids, of which a run is too short to have any.
const CREATE: &str = r#"
CREATE TABLE IF NOT EXISTS dedup (id text COLLATE "C" PRIMARY KEY, expires bigint NOT NULL);
CREATE INDEX IF NOT EXISTS dedup_expires ON dedup USING brin (expires)"#;
const SEND: &str = "
WITH fresh AS (
  INSERT INTO dedup VALUES ($1, $2::bigint + $3::bigint)
  ON CONFLICT (id) DO UPDATE SET expires = excluded.expires WHERE dedup.expires <= $2
  RETURNING 1)
INSERT INTO TOPIC SELECT $4::bytea, $5::bigint, false, $6::bytea FROM fresh";
const CANCEL: &str = "DELETE FROM TOPIC WHERE key = $1 AND NOT leased";

#[derive(Clone)]
pub struct Caller {
    connection: Rc<PostgresConnection>,
    send: Statement,
    cancel: Statement,
    dedup_ids: Rc<DedupIds>,
}

/// Each consumer has a connection of its own, so that it waits behind no sender.
pub async fn connect(
    queue: PostgresQueue,
    topic: &str,
    senders: usize,
    consumers: usize,
) -> Result<Vec<Caller>> {
    super::connect(&queue.url).await?.batch_execute(CREATE).await?;
    let dedup_ids = Rc::new(DedupIds::new());
    let open = async |_| {
        let connection = Rc::new(queue.connect(topic).await?);
        // Planning would cost more than running so small a statement.
        connection.client.batch_execute("SET plan_cache_mode = force_generic_plan").await?;
        let send = connection.client.prepare(&on_table(SEND, topic)).await?;
        let cancel = connection.client.prepare(&on_table(CANCEL, topic)).await?;
        anyhow::Ok(Caller { connection, send, cancel, dedup_ids: dedup_ids.clone() })
    };
    let pool = try_join_all((0..POOL).map(&open)).await?;
    let consumers = try_join_all((0..consumers).map(&open)).await?;
    Ok(pool.into_iter().cycle().take(senders).chain(consumers).collect())
}

impl Connection for Caller {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        for order in batch {
            let (id, now_ms) = (self.dedup_ids.next(), unix_micros() / 1000);
            let (key, value) = (order.key.as_bytes(), pack(order)?);
            let client = &self.connection.client;
            client
                .execute(&self.send, &[&id, &now_ms, &DEDUP_WINDOW_MS, &key, &order.due_ms, &value])
                .await?;
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let mut cancelled = 0;
        for key in keys {
            cancelled += self.connection.client.execute(&self.cancel, &[&key.as_bytes()]).await?;
        }
        Ok(cancelled)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        self.connection
            .lease(max, wait, |key, value, receipt| each(key, unpack(key, value), receipt))
            .await
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        Ok(self.connection.client.execute(&self.connection.ack, &[&receipts]).await?)
    }
}
