//! The calls of `checkout`, through the Rust client as an application makes them.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use laterq_client::{Content, Group, Message, Receive, Topic};
use serde_json::value::RawValue;

use crate::{Connection, Key, ORDER_TAG, Outgoing, is_order_intact, order_headers};

#[derive(Clone)]
pub struct Caller {
    pub topic: Topic,
    pub group: Group,
}

impl Outgoing<'_> {
    /// For the Rust client.
    pub fn to_message(&self) -> Result<Message> {
        Ok(Message::json(serde_json::from_slice::<&RawValue>(self.body)?)?
            .key(self.key.as_str())
            .due_at(UNIX_EPOCH + Duration::from_millis(self.due_ms as u64)))
    }
}

impl Connection for Caller {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        for order in batch {
            let mut message = order.to_message()?.tag(ORDER_TAG);
            for (name, value) in order_headers(order.key) {
                message = message.header(name, value);
            }
            self.topic.send(message).await?;
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        // It is also in time if nothing matched. An order that was missed so shows when it arrives.
        let mut in_time = 0;
        for key in keys {
            in_time += u64::from(self.topic.cancel_key(key.as_str(), None).await?);
        }
        Ok(in_time)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        for order in self.group.receive(Receive::new().max(max).wait(wait)).await? {
            let key = order.key.as_deref().unwrap_or_default().as_bytes();
            let is_intact = is_order_intact(key, order.tag.as_deref(), |name| order.header(name));
            let body = order.body.as_deref().filter(|_| is_intact).map_or("", RawValue::get);
            each(key, body.as_bytes(), order.receipt.as_bytes());
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let receipts = receipts.iter().map(|receipt| String::from_utf8_lossy(receipt));
        Ok(self.group.ack(receipts).await?.done)
    }
}
