//! The intake topic. Its reader takes all partitions, and goes on from the position that laterq
//! has stored. The consumer group only follows, for those who watch its lag.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use laterq_relay::{Arrival, BATCH_MESSAGES, INTAKE_BYTES, Outage, Refusal, Source};
use rdkafka::consumer::{Consumer, MessageStream, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::time::{Instant, sleep, sleep_until};

use crate::connection::{Detached, Reports};
use crate::convention;
use crate::dead_letters::DeadLetters;
use crate::options::Setup;
use crate::position::Position;
use crate::record::Fetched;
use crate::topic::Topic;

/// How long a topic that the broker creates on first use may take to appear.
const APPEAR_LIMIT: Duration = Duration::from_secs(5);
const APPEAR_PAUSE: Duration = Duration::from_millis(100);
/// For new partitions, and for a topic that has been made again.
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub struct Intake {
    setup: Arc<Setup>,
    topic: Topic,
    looked_at: Instant,
    /// `None` once closed.
    consumer: Option<Detached<StreamConsumer<Reports>>>,
    dead_letters: DeadLetters,
    /// The records behind the last batch.
    batch: Vec<Fetched>,
    before_batch: Position,
    /// Also past the records that ask for nothing.
    after_batch: Position,
}

impl Intake {
    pub async fn open(setup: Arc<Setup>, position: &str) -> Result<Self, Outage> {
        let dead_letters = DeadLetters::open(setup.clone()).await?;
        let topic = await_topic(&dead_letters, &setup.intake).await?;
        let reports = dead_letters.producer.reports().clone();
        let consumer: StreamConsumer<_> = setup.consumer().create_with_context(reports)?;
        let (consumer, position) = (Detached::new(consumer), Position::resume(position, &topic));
        consumer.assign(&position.assignment(&setup.intake, &topic)?)?;
        Ok(Self {
            setup,
            topic,
            looked_at: Instant::now(),
            consumer: Some(consumer),
            dead_letters,
            batch: Vec::new(),
            before_batch: position.clone(),
            after_batch: position,
        })
    }

    async fn poll(&self) -> Result<Vec<Fetched>, Outage> {
        let mut stream = self.consumer()?.stream();
        let first = tokio::select! {
            biased;
            first = next_record(&mut stream) => first?,
            outage = self.dead_letters.producer.lost() => return Err(outage),
            () = sleep_until(self.looked_at + LOOK_EVERY) => return Ok(Vec::new()),
        };
        let mut bytes = first.record.size();
        let mut records = vec![first];
        while records.len() < BATCH_MESSAGES
            && bytes < INTAKE_BYTES
            && let Some(fetched) = next_record(&mut stream).now_or_never().transpose()?
        {
            bytes += fetched.record.size();
            records.push(fetched);
        }
        Ok(records)
    }

    async fn check_topic(&mut self, records: &[Fetched]) -> Result<(), Outage> {
        let goes_back = records.iter().any(|it| self.after_batch.is_past(it.partition, it.offset));
        if !goes_back && self.looked_at.elapsed() < LOOK_EVERY {
            return Ok(());
        }
        let topic = self.dead_letters.producer.describe(&self.setup.intake).await;
        self.looked_at = Instant::now();
        if topic.map_or(goes_back, |topic| topic != self.topic) {
            return Err(Outage::new("intake: has been made again, or has more partitions"));
        }
        Ok(())
    }

    fn consumer(&self) -> Result<&StreamConsumer<Reports>, Outage> {
        self.consumer.as_deref().ok_or_else(|| Outage::new("the consumer is closed"))
    }
}

#[async_trait]
impl Source for Intake {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let mut records = self.poll().await?;
        self.check_topic(&records).await?;
        let mut arrivals = Vec::with_capacity(records.len());
        self.before_batch = self.after_batch.clone();
        records.retain(|fetched| {
            self.after_batch.advance(fetched.partition, fetched.offset);
            let arrival = convention::read(fetched, &self.setup.intake, &self.setup.rules);
            arrival.transpose().map(|arrival| arrivals.push(arrival)).is_some()
        });
        self.batch = records;
        Ok(arrivals)
    }

    fn position(&self, taken: usize) -> String {
        if taken >= self.batch.len() {
            return self.after_batch.to_json();
        }
        let mut position = self.before_batch.clone();
        self.batch[..taken].iter().for_each(|it| position.advance(it.partition, it.offset));
        position.to_json()
    }

    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let letters: Vec<_> =
            refusals.iter().map(|it| (&self.batch[it.index], &*it.reason)).collect();
        self.dead_letters.put(&letters).await
    }

    async fn acknowledge(&mut self) -> Result<(), Outage> {
        self.batch.clear();
        // Nothing depends on the group's offsets.
        _ = self.consumer()?.store_offsets(&self.after_batch.known(&self.setup.intake)?);
        Ok(())
    }

    /// Commits the group's offsets.
    async fn close(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            consumer.close().await;
        }
    }
}

async fn await_topic(dead_letters: &DeadLetters, name: &str) -> Result<Topic, Outage> {
    let began = Instant::now();
    loop {
        let cause = match dead_letters.producer.topic_error().await? {
            Some(code) => code.to_string(),
            None => match dead_letters.producer.describe(name).await {
                Some(topic) => return Ok(topic),
                None => "no broker describes it".into(),
            },
        };
        if began.elapsed() > APPEAR_LIMIT {
            let fix = "create the topic, and let the bridge read it";
            return Err(Outage(format!("intake: `{name}`: {cause}; {fix}")));
        }
        sleep(APPEAR_PAUSE).await;
    }
}

async fn next_record(stream: &mut MessageStream<'_, Reports>) -> Result<Fetched, Outage> {
    loop {
        match stream.next().await.ok_or_else(|| Outage::new("the consumer has ended"))? {
            Ok(message) => return Ok(Fetched::copy_of(&message)),
            Err(error) if is_transient(&error) => {}
            Err(error) => return Err(Outage(format!("intake: {error}"))),
        }
    }
}

/// Whether librdkafka gets over this by itself. If no broker is left, [`Reports`] hears of it.
fn is_transient(error: &KafkaError) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(
        error,
        KafkaError::MessageConsumption(
            Code::AllBrokersDown
                | Code::BrokerTransportFailure
                | Code::Resolve
                | Code::SSL
                | Code::OperationTimedOut
                | Code::PollExceeded
        )
    )
}
