//! laterq through the Rust client, which gathers what its tasks send into batches.

use std::time::Duration;

use anyhow::Result;
use laterq_client::{Client, Topic};
use laterq_loadgen::{Connection, Key, Laterq, LaterqConnection, Outgoing, Queue};

use super::{LaterqPeer, Peer, Started};

pub struct ClientPeer(pub LaterqPeer);

pub struct ClientQueue {
    client: Client,
    plain: Laterq,
}

/// Only publishing goes through the client.
pub struct ClientTask {
    topic: Topic,
    plain: LaterqConnection,
}

impl Peer for ClientPeer {
    type Queue = ClientQueue;

    fn version(&self) -> Result<String> {
        Ok(format!("{}, through one Rust client that all tasks share", self.0.version()?))
    }

    fn start(&self) -> Result<Started<ClientQueue>> {
        let Started { queue: plain, port, parts, postgres_url } = self.0.start()?;
        let client = Client::new(format!("http://127.0.0.1:{port}"))?;
        Ok(Started { queue: ClientQueue { client, plain }, port, parts, postgres_url })
    }

    fn memory_per_message(&self, body_bytes: u64) -> u64 {
        self.0.memory_per_message(body_bytes)
    }
}

impl Queue for ClientQueue {
    type Connection = ClientTask;

    async fn create(&self, topic: &str) -> Result<()> {
        self.plain.create(topic).await
    }

    async fn connect(&self, topic: &str) -> Result<ClientTask> {
        Ok(ClientTask { topic: self.client.topic(topic), plain: self.plain.connect(topic).await? })
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        self.plain.scheduled(topic).await
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        self.plain.delete(topic).await
    }
}

impl Connection for ClientTask {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        for message in batch {
            self.topic.send(message.to_message()?).await?;
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        self.plain.cancel(keys).await
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        self.plain.receive(max, wait, each).await
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        self.plain.ack(receipts).await
    }
}
