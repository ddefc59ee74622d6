//! RocketMQ 5's timer messages. It takes none in a batch, so a batch is a run of pipelined sends.

mod remoting;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bytes::Buf;
use laterq_loadgen::{Connection, Key, Outgoing, Queue, unix_micros};
use laterq_services::rocketmq;
use tokio::sync::Mutex;

use self::remoting::{Remoting, take, take_sized};
use super::brokers::{self, SHORTEST_WAIT};
use super::{Peer, Started};

const PULL: u16 = 11;
const COMMIT_OFFSET: u16 = 15;
const CREATE_TOPIC: u16 = 17;
const MAX_OFFSET: u16 = 30;
const SEND: u16 = 310;
const RECALL: u16 = 370;
/// Every timer message and every recall passes through it.
const TIMER_TOPIC: &str = "rmq_sys_wheel_timer";
const GROUP: &str = "bench";

pub struct RocketMqPeer;

pub struct RocketMqQueue {
    port: u16,
    newest: RefCell<Rc<Topic>>,
}

pub struct RocketMqConnection {
    remoting: Remoting,
    topic: Rc<Topic>,
}

/// It has one queue, from which the connections take turns to pull.
#[derive(Default)]
struct Topic {
    name: String,
    timers_before: u64,
    next_offset: Mutex<u64>,
    /// A recall names the handle from the send and not a key, so users keep such a table.
    handles: RefCell<HashMap<Vec<u8>, String>>,
    recalled: Cell<u64>,
}

impl Peer for RocketMqPeer {
    type Queue = RocketMqQueue;

    fn version(&self) -> Result<String> {
        rocketmq::program()?;
        let version = brokers::artifact_version(rocketmq::BROKER);
        Ok(format!("RocketMQ {version}: timer messages to 100 ms, `SYNC_FLUSH`, pipelined sends"))
    }

    fn start(&self) -> Result<Started<RocketMqQueue>> {
        let mut java = brokers::java();
        java.arg("-Drocketmq.serialize.type=ROCKETMQ");
        let (port, daemon) = rocketmq::broker(java, include_str!("broker.conf"))?;
        let queue = RocketMqQueue { port, newest: RefCell::default() };
        Ok(Started { queue, port, parts: vec![Box::new(daemon)], postgres_url: None })
    }

    fn memory_per_message(&self, _body_bytes: u64) -> u64 {
        0
    }
}

impl RocketMqQueue {
    async fn length(&self, topic: &str) -> Result<u64> {
        let mut remoting = Remoting::connect(self.port).await?;
        let reply = remoting.call(MAX_OFFSET, &[("topic", topic), ("queueId", "0")]).await?;
        Ok(reply.field("offset")?.parse()?)
    }
}

impl Queue for RocketMqQueue {
    type Connection = RocketMqConnection;

    async fn create(&self, topic: &str) -> Result<()> {
        let fields = [
            ("topic", topic),
            ("defaultTopic", "TBW102"),
            ("readQueueNums", "1"),
            ("writeQueueNums", "1"),
            ("perm", "6"),
            ("topicFilterType", "SINGLE_TAG"),
            ("order", "false"),
        ];
        Remoting::connect(self.port).await?.call(CREATE_TOPIC, &fields).await?;
        let timers_before = brokers::settled(async || self.length(TIMER_TOPIC).await).await?;
        self.newest.replace(Rc::new(Topic {
            name: topic.into(),
            timers_before,
            ..Topic::default()
        }));
        Ok(())
    }

    async fn connect(&self, _topic: &str) -> Result<RocketMqConnection> {
        let topic = self.newest.borrow().clone();
        Ok(RocketMqConnection { remoting: Remoting::connect(self.port).await?, topic })
    }

    /// What went into the timer, less each recall with its message, less what came out.
    async fn scheduled(&self, name: &str) -> Result<u64> {
        let topic = self.newest.borrow().clone();
        brokers::settled(async || {
            let gone = topic.timers_before + 2 * topic.recalled.get() + self.length(name).await?;
            Ok(self.length(TIMER_TOPIC).await?.saturating_sub(gone))
        })
        .await
    }

    /// Deleting a topic would not remove its timers.
    async fn delete(&self, _topic: &str) -> Result<()> {
        Ok(())
    }
}

impl Connection for RocketMqConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let now_ms = (unix_micros() / 1000).to_string();
        for message in batch {
            let (key, due_ms) = (str::from_utf8(message.key.as_bytes())?, message.due_ms);
            let properties = format!("UNIQ_KEY\x01{key}\x02TIMER_DELIVER_MS\x01{due_ms}\x02");
            let fields = [
                ("a", GROUP),
                ("b", &self.topic.name),
                ("c", "TBW102"),
                ("d", "1"),
                ("e", "0"),
                ("f", "0"),
                ("g", &now_ms),
                ("h", "0"),
                ("i", &properties),
            ];
            self.remoting.queue(SEND, &fields, &brokers::keyed_body(message));
        }
        for (message, reply) in batch.iter().zip(self.remoting.exchange().await?) {
            // A message that is already due gets none.
            if let Ok(handle) = reply.field("recallHandle") {
                self.topic
                    .handles
                    .borrow_mut()
                    .insert(message.key.as_bytes().into(), handle.into());
            }
        }
        Ok(())
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        for key in keys {
            if let Some(handle) = self.topic.handles.borrow_mut().remove(key.as_bytes()) {
                let fields = [
                    ("producerGroup", GROUP),
                    ("topic", &self.topic.name),
                    ("recallHandle", &handle),
                ];
                self.remoting.queue(RECALL, &fields, b"");
            }
        }
        let replies = self.remoting.exchange().await?;
        let recalled = replies.iter().filter(|reply| !reply.is_too_late).count() as u64;
        self.topic.recalled.update(|before| before + recalled);
        Ok(recalled)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let turn = tokio::time::timeout(wait.max(SHORTEST_WAIT), self.topic.next_offset.lock());
        let Ok(mut next_offset) = turn.await else { return Ok(()) };
        let (has_subscription, may_wait) = (4, if wait.is_zero() { 0 } else { 2 });
        let fields = [
            ("consumerGroup", GROUP),
            ("topic", &self.topic.name),
            ("queueId", "0"),
            ("queueOffset", &next_offset.to_string()),
            ("maxMsgNums", &max.to_string()),
            ("sysFlag", &(has_subscription | may_wait).to_string()),
            ("commitOffset", "0"),
            ("suspendTimeoutMillis", &wait.as_millis().to_string()),
            ("subscription", "*"),
            ("subVersion", "0"),
            ("expressionType", "TAG"),
        ];
        let mut reply = self.remoting.call(PULL, &fields).await?;
        *next_offset = reply.field("nextBeginOffset")?.parse()?;
        // Each record's size counts its own four bytes.
        while let Ok(size) = reply.body.try_get_u32() {
            let mut record = take(&mut reply.body, (size as usize).saturating_sub(4))?;
            let offset = take(&mut record, 80)?.slice(16..24);
            let content = take_sized(&mut record)?;
            let (key, body) = brokers::split_keyed_body(&content)?;
            each(key, body, &offset);
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let Some(&last) = receipts.last() else { return Ok(0) };
        let fields = [
            ("consumerGroup", GROUP),
            ("topic", &self.topic.name),
            ("queueId", "0"),
            ("commitOffset", &(u64::from_be_bytes(last.try_into()?) + 1).to_string()),
        ];
        self.remoting.call(COMMIT_OFFSET, &fields).await?;
        Ok(receipts.len() as u64)
    }
}
