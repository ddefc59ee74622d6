//! The calls of `checkout`, through the `redis` crate, which pipelines those of concurrent callers.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use laterq_loadgen::{Connection, Key, LEASE_MS, Outgoing, unix_micros};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, Script, ScriptInvocation, Value};

use super::scripts;
use crate::peers::order::{DEDUP_WINDOW_MS, DedupIds, pack, unpack};
use crate::peers::polling::Polling;

/// Redis reads only so much from one connection between two syncs, so it gets a few.
const CONNECTIONS: usize = 4;

pub struct Caller {
    connection: MultiplexedConnection,
    shared: Rc<Shared>,
}

struct Shared {
    keys: [String; 3],
    dedup_prefix: String,
    dedup_ids: DedupIds,
    send: Script,
    cancel: Script,
    receive: Script,
    ack: Script,
}

pub async fn connect(address: &str, topic: &str, callers: usize) -> Result<Vec<Caller>> {
    let client = Client::open(format!("redis://{address}"))?;
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(Some(Duration::from_secs(120)))
        .set_pipeline_buffer_size(callers);
    let connect = |_| client.get_multiplexed_async_connection_with_config(&config);
    let connections = try_join_all((0..CONNECTIONS).map(connect)).await?;
    let [send, cancel, receive, ack] =
        [scripts::SEND, scripts::CANCEL, scripts::RECEIVE, scripts::ACK].map(Script::new);
    let (keys, dedup_prefix) = (scripts::keys(topic), format!("{{{topic}}}:dedup:"));
    let dedup_ids = DedupIds::new();
    let shared = Rc::new(Shared { keys, dedup_prefix, dedup_ids, send, cancel, receive, ack });
    let connections = connections.into_iter().cycle().take(callers);
    Ok(connections.map(|connection| Caller { connection, shared: shared.clone() }).collect())
}

impl Shared {
    fn call<'a>(&self, script: &'a Script) -> ScriptInvocation<'a> {
        script.key(&self.keys[..])
    }
}

impl Connection for Caller {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let Self { connection, shared } = self;
        for order in batch {
            let mut call = shared.call(&shared.send);
            call.key(format!("{}{}", shared.dedup_prefix, shared.dedup_ids.next()));
            call.arg((DEDUP_WINDOW_MS, order.due_ms, order.key.as_bytes(), pack(order)?));
            call.invoke_async::<()>(connection).await?;
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let Self { connection, shared } = self;
        let keys: Vec<_> = keys.iter().map(Key::as_bytes).collect();
        Ok(shared.call(&shared.cancel).arg(keys).invoke_async(connection).await?)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let Self { connection, shared } = self;
        let deadline_us = unix_micros() + wait.as_micros() as i64;
        let mut call = shared.call(&shared.receive);
        call.arg((max, LEASE_MS));
        loop {
            let reply: Value = call.invoke_async(connection).await?;
            let Value::Int(next_due_ms) = reply else {
                let (keys, values) = <(Vec<Vec<u8>>, Vec<Vec<u8>>)>::from_redis_value(reply)?;
                keys.iter()
                    .zip(&values)
                    .for_each(|(key, value)| each(key, unpack(key, value), key));
                return Ok(());
            };
            let next_due_ms = (next_due_ms >= 0).then_some(next_due_ms);
            if !Polling::THRIFTY.sleep(next_due_ms, deadline_us).await? {
                return Ok(());
            }
        }
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let Self { connection, shared } = self;
        Ok(shared.call(&shared.ack).arg(receipts).invoke_async(connection).await?)
    }
}
