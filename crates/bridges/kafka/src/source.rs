//! The intake topic, whose partitions the nodes share as a consumer group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use laterq_relay::{Arrival, BATCH_BYTES, BATCH_MESSAGES, Outage, Refusal, Source};
use rdkafka::consumer::{Consumer, MessageStream, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::{Instant, sleep};

use crate::connection::{Detached, Reports};
use crate::convention;
use crate::dead_letters::DeadLetters;
use crate::options::Setup;
use crate::record::Fetched;

/// How long a topic that the broker creates on first use may take to appear.
const APPEAR_LIMIT: Duration = Duration::from_secs(5);
const APPEAR_PAUSE: Duration = Duration::from_millis(100);

pub struct Intake {
    setup: Arc<Setup>,
    /// `None` once closed.
    consumer: Option<Detached<StreamConsumer<Reports>>>,
    dead_letters: DeadLetters,
    /// The records behind the last batch.
    batch: Vec<Fetched>,
    /// By partition, where reading goes on after the last batch.
    next_offsets: BTreeMap<i32, i64>,
}

impl Intake {
    pub async fn open(setup: Arc<Setup>) -> Result<Self, Outage> {
        let dead_letters = DeadLetters::open(setup.clone()).await?;
        let began = Instant::now();
        while let Some(code) = dead_letters.producer.topic_error().await? {
            if began.elapsed() > APPEAR_LIMIT {
                return Err(Outage(format!(
                    "intake: `{}`: {code}; create the topic, and let the bridge read it",
                    setup.intake
                )));
            }
            sleep(APPEAR_PAUSE).await;
        }
        let reports = dead_letters.producer.reports().clone();
        let consumer: StreamConsumer<_> = setup.consumer().create_with_context(reports)?;
        let consumer = Detached::new(consumer);
        consumer.subscribe(&[&setup.intake])?;
        let (batch, next_offsets) = Default::default();
        Ok(Self { setup, consumer: Some(consumer), dead_letters, batch, next_offsets })
    }

    async fn poll(&self) -> Result<Vec<Fetched>, Outage> {
        let mut stream = self.consumer()?.stream();
        let first = tokio::select! {
            biased;
            first = next_record(&mut stream) => first?,
            outage = self.dead_letters.producer.lost() => return Err(outage),
        };
        let mut bytes = first.record.size();
        let mut records = vec![first];
        while records.len() < BATCH_MESSAGES
            && bytes < BATCH_BYTES
            && let Some(fetched) = next_record(&mut stream).now_or_never().transpose()?
        {
            bytes += fetched.record.size();
            records.push(fetched);
        }
        Ok(records)
    }

    fn consumer(&self) -> Result<&StreamConsumer<Reports>, Outage> {
        self.consumer.as_deref().ok_or_else(|| Outage::new("the consumer is closed"))
    }
}

#[async_trait]
impl Source for Intake {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let mut records = self.poll().await?;
        let mut arrivals = Vec::with_capacity(records.len());
        self.next_offsets.clear();
        records.retain(|fetched| {
            self.next_offsets.insert(fetched.partition, fetched.offset.saturating_add(1));
            let arrival = convention::read(fetched, &self.setup.intake, &self.setup.rules);
            arrival.transpose().map(|arrival| arrivals.push(arrival)).is_some()
        });
        self.batch = records;
        Ok(arrivals)
    }

    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let batch = std::mem::take(&mut self.batch);
        let letters: Vec<_> = refusals.iter().map(|it| (&batch[it.index], &*it.reason)).collect();
        self.dead_letters.put(&letters).await?;

        let mut offsets = TopicPartitionList::new();
        for (&partition, &offset) in &self.next_offsets {
            offsets.add_partition_offset(&self.setup.intake, partition, Offset::Offset(offset))?;
        }
        // This fails for a partition that has moved to another node. That node reads the records
        // again, and their ids make them duplicates.
        _ = self.consumer()?.store_offsets(&offsets);
        Ok(())
    }

    /// Commits, and leaves the group, so that another node takes over at once.
    async fn close(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            consumer.close().await;
        }
    }
}

async fn next_record(stream: &mut MessageStream<'_, Reports>) -> Result<Fetched, Outage> {
    loop {
        match stream.next().await.ok_or_else(|| Outage::new("the consumer has ended"))? {
            Ok(message) => return Ok(Fetched::copy_of(&message)),
            Err(error) if passes(&error) => {}
            Err(error) => return Err(Outage(format!("intake: {error}"))),
        }
    }
}

/// Whether librdkafka gets over this by itself. If no broker is left, [`Reports`] hears of it.
fn passes(error: &KafkaError) -> bool {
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
