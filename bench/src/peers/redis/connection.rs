//! The requests that are timed.

use std::time::Duration;

use anyhow::{Result, ensure};
use laterq_loadgen::{Connection, Key, LEASE_MS, Outgoing, Wire, unix_micros};

use super::resp::{self, Reply, Token, write_number, write_word};
use super::scripts;
use crate::peers::polling::Polling;

pub struct RedisConnection {
    wire: Wire,
    publish: Script,
    cancel: Script,
    receive: Script,
    ack: Script,
    polling: Polling,
}

/// The words of an `EVALSHA` that come before `ARGV`, ready to send.
struct Script {
    encoded: Vec<u8>,
    words: usize,
}

impl RedisConnection {
    pub async fn new(mut wire: Wire, topic: &str, polling: Polling) -> Result<Self> {
        Ok(Self {
            publish: Script::load(&mut wire, scripts::PUBLISH, topic).await?,
            cancel: Script::load(&mut wire, scripts::CANCEL, topic).await?,
            receive: Script::load(&mut wire, scripts::RECEIVE, topic).await?,
            ack: Script::load(&mut wire, scripts::ACK, topic).await?,
            wire,
            polling,
        })
    }
}

impl Connection for RedisConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let out = self.publish.begin(&mut self.wire, 4 * batch.len());
        for message in batch {
            write_number(out, message.due_ms);
            write_word(out, message.key.as_bytes());
        }
        for message in batch {
            write_word(out, message.key.as_bytes());
            write_word(out, message.body);
        }
        resp::send(&mut self.wire).await.map(drop)
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let out = self.cancel.begin(&mut self.wire, keys.len());
        keys.iter().for_each(|key| write_word(out, key.as_bytes()));
        Ok(resp::send(&mut self.wire).await?.integer()? as u64)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let deadline_us = unix_micros() + wait.as_micros() as i64;
        loop {
            let out = self.receive.begin(&mut self.wire, 2);
            write_number(out, max);
            write_number(out, LEASE_MS);
            let mut reply = resp::send(&mut self.wire).await?;
            let Token::Integer(next_due_ms) = reply.token()? else {
                return deliver(reply, each);
            };
            let next_due_ms = (next_due_ms >= 0).then_some(next_due_ms);
            if !self.polling.sleep(next_due_ms, deadline_us).await? {
                return Ok(());
            }
        }
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let out = self.ack.begin(&mut self.wire, receipts.len());
        receipts.iter().for_each(|key| write_word(out, key));
        Ok(resp::send(&mut self.wire).await?.integer()? as u64)
    }
}

impl Script {
    async fn load(wire: &mut Wire, source: &str, topic: &str) -> Result<Self> {
        let digest = resp::call(wire, &["SCRIPT", "LOAD", source]).await?.bytes()?;
        let [due, bodies, leases] = scripts::keys(topic).map(String::into_bytes);
        let words: [&[u8]; _] = [b"EVALSHA", digest, b"3", &due, &bodies, &leases];
        let mut encoded = Vec::new();
        words.iter().for_each(|word| write_word(&mut encoded, word));
        Ok(Self { encoded, words: words.len() })
    }

    /// Starts a call, and returns the buffer for its `arguments`.
    fn begin<'a>(&self, wire: &'a mut Wire, arguments: usize) -> &'a mut Vec<u8> {
        resp::write_count(&mut wire.request, self.words + arguments);
        wire.request.extend_from_slice(&self.encoded);
        &mut wire.request
    }
}

/// Reads an array of keys and an array of bodies side by side. A key is its own receipt.
fn deliver(mut keys: Reply<'_>, mut each: impl FnMut(&[u8], &[u8], &[u8])) -> Result<()> {
    let mut bodies = keys.clone();
    bodies.skip()?;
    let count = keys.array()?;
    ensure!(bodies.array()? == count, "Redis gave unequal numbers of keys and bodies");
    for _ in 0..count {
        let key = keys.bytes()?;
        each(key, bodies.bytes()?, key);
    }
    Ok(())
}
