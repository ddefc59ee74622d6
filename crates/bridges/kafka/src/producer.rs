//! Sending records, and telling whether the cluster is still there.

use std::time::Duration;

use laterq_relay::Outage;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use tokio::sync::oneshot;

use crate::connection::{Detached, Health, Reports};
use crate::record::Record;
use crate::topic::Topic;

/// A question cannot be withdrawn, and keeps its client alive. So the first ones are brief.
const FIRST_ANSWER_LIMITS_MS: [u64; 4] = [300, 1_500, 6_000, 15_000];
const LATER_ANSWER_LIMIT: Duration = Duration::from_secs(3);

/// What became of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Written,
    /// It must be sent again. When a request fails and the next for its partition succeeds,
    /// librdkafka reports both as delivered, the first without an offset. But a broker that has not
    /// seen the producer before takes any sequence number, so the first may be missing.
    Unsure,
    Failed(RDKafkaErrorCode),
}

pub struct Producer {
    client: Detached<ThreadedProducer<Context>>,
    reports: Reports,
    /// The one to ask about. Without it a broker describes all that it has.
    topic: Option<String>,
}

impl Producer {
    /// Returns once a broker has answered, which proves the address, TLS and the login.
    pub async fn open(config: &ClientConfig, topic: Option<&str>) -> Result<Self, Outage> {
        let reports = Reports::new();
        let client = Detached::new(config.create_with_context(Context(reports.clone()))?);
        let producer = Self { client, reports, topic: topic.map(str::to_owned) };
        tokio::select! {
            answer = producer.first_answer() => answer?,
            _ = producer.reports.trouble() => return Err(producer.reports.outage()),
        }
        Ok(producer)
    }

    pub fn reports(&self) -> &Reports {
        &self.reports
    }

    /// Why the broker does not serve the topic, if so.
    pub async fn topic_error(&self) -> Result<Option<RDKafkaErrorCode>, Outage> {
        self.ask(LATER_ANSWER_LIMIT).await
    }

    pub async fn describe(&self, topic: &str) -> Option<Topic> {
        let topic = topic.to_owned();
        let asked =
            self.client.call(move |it| Topic::describe(it.client(), &topic, LATER_ANSWER_LIMIT));
        asked.await.ok()?
    }

    /// Queues the record at once. Records for one partition keep their order.
    pub fn send(&self, topic: &str, record: &Record) -> Pending {
        let (sender, receiver) = oneshot::channel();
        let mut native = BaseRecord::<[u8], [u8], _>::with_opaque_to(topic, Box::new(sender));
        (native.key, native.payload) = (record.key.as_deref(), record.value.as_deref());
        let mut headers = OwnedHeaders::new_with_capacity(record.headers.len());
        for (name, value) in &record.headers {
            headers = headers.insert(Header { key: name, value: value.as_deref() });
        }
        if let Err((error, native)) = self.client.send(native.headers(headers)) {
            _ = native.delivery_opaque.send(failed(&error));
        }
        Pending(receiver)
    }

    /// Waits for the answer. A failure that the record is not to blame for is an outage.
    pub async fn answer(&self, Pending(mut receiver): Pending) -> Result<Answer, Outage> {
        let answer = match receiver.try_recv() {
            Ok(answer) => answer,
            Err(_) => tokio::select! {
                answer = receiver => answer?,
                outage = self.lost() => return Err(outage),
            },
        };
        match answer {
            Answer::Failed(
                code @ (RDKafkaErrorCode::Fatal
                | RDKafkaErrorCode::PurgeQueue
                | RDKafkaErrorCode::PurgeInflight
                | RDKafkaErrorCode::ClusterAuthorizationFailed),
            ) => Err(Outage(format!("the producer cannot go on: {code}"))),
            answer => Ok(answer),
        }
    }

    /// Returns when no broker answers any more. Cancel-safe.
    pub async fn lost(&self) -> Outage {
        while self.reports.trouble().await == Health::Doubtful {
            match self.ask(LATER_ANSWER_LIMIT).await {
                Ok(_) => self.reports.reassure(),
                Err(outage) => return outage,
            }
        }
        self.reports.outage()
    }

    async fn first_answer(&self) -> Result<(), Outage> {
        for limit_ms in FIRST_ANSWER_LIMITS_MS {
            if self.ask(Duration::from_millis(limit_ms)).await.is_ok() {
                return Ok(());
            }
        }
        Err(self.reports.outage())
    }

    async fn ask(&self, limit: Duration) -> Result<Option<RDKafkaErrorCode>, Outage> {
        let topic = self.topic.clone();
        let asked = self.client.call(move |producer| {
            let metadata = producer.client().fetch_metadata(topic.as_deref(), limit).ok()?;
            Some(metadata.topics().first().and_then(|topic| topic.error()).map(Into::into))
        });
        asked.await?.ok_or_else(|| self.reports.outage())
    }
}

pub struct Pending(oneshot::Receiver<Answer>);

struct Context(Reports);

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Box<oneshot::Sender<Answer>>;

    fn delivery(&self, result: &DeliveryResult<'_>, sender: Self::DeliveryOpaque) {
        _ = sender.send(match result {
            Ok(record) if record.offset() >= 0 => Answer::Written,
            Ok(_) => Answer::Unsure,
            Err((error, _)) => failed(error),
        });
    }
}

fn failed(error: &KafkaError) -> Answer {
    Answer::Failed(error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail))
}
