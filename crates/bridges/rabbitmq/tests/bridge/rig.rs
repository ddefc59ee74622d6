//! An AMQP client for what the suite's text headers cannot say.

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind};
use laterq_bridge_conformance::{Config, Fixture, Node, PATIENCE, eventually, unique};
use laterq_services::shared_url;
use tokio::time::timeout;

use crate::Rabbit;

pub const ROUTING_KEY: &str = "order.timeout";

pub struct Rig {
    pub config: Config,
    pub intake: String,
    pub target: String,
    pub url: String,
    channel: Channel,
}

impl Rig {
    /// With the migration page's block number `block`, on the shared broker.
    pub async fn new(block: usize) -> Self {
        Self::on(&shared_url(Rabbit::SHARED_URL).unwrap(), block).await
    }

    pub async fn on(url: &str, block: usize) -> Self {
        let connection = Connection::connect(url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        let (intake, target) = (unique("in"), unique("out"));
        let config = Config::from_page(Rabbit::PAGE, block).with("url", url);
        let config = config.with("intake", &*intake).with("target", &*target);
        Self { config, intake, target, url: url.to_owned(), channel }
    }

    pub async fn start(&self) -> Node {
        let node = Node::start::<Rabbit>(&self.config).await;
        node.intake_is_up().await;
        node
    }

    pub async fn declare_queue(&self, name: &str, arguments: FieldTable) {
        let options = QueueDeclareOptions::durable();
        self.channel.queue_declare(name.into(), options, arguments).await.unwrap();
    }

    pub async fn declare_internal_exchange(&self, name: &str) {
        let options = ExchangeDeclareOptions { internal: true, ..Default::default() };
        let kind = ExchangeKind::Direct;
        self.channel.exchange_declare(name.into(), kind, options, table([])).await.unwrap();
    }

    /// A further queue behind the target.
    pub async fn declare_copy(&self, key: &str) -> Inbox {
        let (queue, options) = (unique("copy"), Default::default());
        self.declare_queue(&queue, table([])).await;
        let [name, exchange, key] = [&queue, &self.target, key].map(Into::into);
        self.channel.queue_bind(name, exchange, key, options, table([])).await.unwrap();
        self.consume(&queue).await
    }

    /// Waits until the intake's queue has this many messages that no consumer holds.
    pub async fn await_ready(&self, count: u32) {
        let look = || async {
            let options = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue = self.channel.queue_declare(self.intake.as_str().into(), options, table([]));
            (queue.await.unwrap().message_count() == count).then_some(())
        };
        eventually("the queue's length", look).await;
    }

    /// A direct exchange, and a queue of its name that is bound with [`ROUTING_KEY`].
    pub async fn declare_target(&self, arguments: FieldTable) -> Inbox {
        let (name, none) = (|| self.target.as_str().into(), FieldTable::default);
        let kind = ExchangeKind::Direct;
        self.channel.exchange_declare(name(), kind, Default::default(), none()).await.unwrap();
        self.declare_queue(&self.target, arguments).await;
        let key = ROUTING_KEY.into();
        self.channel.queue_bind(name(), name(), key, Default::default(), none()).await.unwrap();
        self.consume(&self.target).await
    }

    pub async fn consume(&self, queue: &str) -> Inbox {
        let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
        Inbox(self.channel.basic_consume(queue.into(), "".into(), options, none).await.unwrap())
    }

    /// To the intake's exchange.
    pub async fn send(&self, body: &str, properties: BasicProperties) {
        self.publish(&self.intake, ROUTING_KEY, body, properties).await;
    }

    pub async fn publish(
        &self,
        exchange: &str,
        key: &str,
        body: &str,
        properties: BasicProperties,
    ) {
        let (exchange, key, options) = (exchange.into(), key.into(), Default::default());
        let sent = self.channel.basic_publish(exchange, key, options, body.as_bytes(), properties);
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }
}

pub struct Inbox(Consumer);

impl Inbox {
    /// The next delivery, which must have this body. It is not acknowledged.
    pub async fn expect(&mut self, body: &str) -> Delivery {
        let delivery = timeout(PATIENCE, self.0.next()).await.expect(body).unwrap().unwrap();
        assert_eq!(String::from_utf8_lossy(&delivery.data), body);
        delivery
    }
}

pub fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let entries = entries.into_iter().map(|(name, value)| (name.into(), value));
    entries.collect::<std::collections::BTreeMap<_, _>>().into()
}

pub fn headers<const N: usize>(entries: [(&str, AMQPValue); N]) -> BasicProperties {
    BasicProperties::default().with_headers(table(entries))
}

pub fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

pub fn header<'a>(delivery: &'a Delivery, name: &str) -> &'a AMQPValue {
    &delivery.properties.headers().as_ref().unwrap().inner()[name]
}
