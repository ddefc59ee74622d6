//! The topic for records that the intake refuses.

use std::sync::Arc;
use std::time::Duration;

use laterq_relay::{Outage, header};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode::{self, MessageBatchTooLarge, MessageSizeTooLarge};

use crate::connection::{Detached, Reports};
use crate::options::Setup;
use crate::producer::{Answer, Pending, Producer};
use crate::record::{Fetched, Record};

const CREATE_LIMIT: Duration = Duration::from_secs(5);
/// Of partitions and of replicas.
const BROKER_DEFAULT: i32 = -1;

pub struct DeadLetters {
    /// It asks about the intake, so that no dead-letter topic appears before it is needed.
    pub producer: Producer,
    setup: Arc<Setup>,
    has_tried_to_create: bool,
}

impl DeadLetters {
    pub async fn open(setup: Arc<Setup>) -> Result<Self, Outage> {
        let mut config = setup.producer();
        // So that "too large" is said of one record.
        config.set("batch.num.messages", "1");
        let producer = Producer::open(&config, Some(&setup.intake)).await?;
        Ok(Self { producer, setup, has_tried_to_create: false })
    }

    /// Returns once the broker has each record with its reason.
    pub async fn put(&mut self, letters: &[(&Fetched, &str)]) -> Result<(), Outage> {
        if !self.has_tried_to_create {
            self.create_topic().await?;
            self.has_tried_to_create = true;
        }
        let queue = |&(fetched, reason): &(&Fetched, &str)| self.queue(&fetched.record, reason);
        let queued: Vec<_> = letters.iter().map(queue).collect();
        for (pending, &(fetched, reason)) in queued.into_iter().zip(letters) {
            let mut written = self.confirm(pending, &fetched.record, reason).await?;
            if matches!(written, Err(MessageSizeTooLarge | MessageBatchTooLarge)) {
                let (empty, Fetched { partition, offset, .. }) = (Record::default(), fetched);
                let pointer = format!(
                    "{reason}. The record is too large to copy; \
                     it is in `{}`, partition {partition}, offset {offset}",
                    self.setup.intake
                );
                written = self.confirm(self.queue(&empty, &pointer), &empty, &pointer).await?;
            }
            written.map_err(|code| {
                Outage(format!(
                    "dead_letter: `{}` does not take a refused record: {code}; \
                     create the topic, and let the bridge write to it",
                    self.setup.dead_letter
                ))
            })?;
        }
        Ok(())
    }

    fn queue(&self, record: &Record, reason: &str) -> Pending {
        let mut record = record.clone();
        record.set_header(header::ERROR, reason.to_owned());
        self.producer.send(&self.setup.dead_letter, &record)
    }

    async fn confirm(
        &self,
        mut pending: Pending,
        record: &Record,
        reason: &str,
    ) -> Result<Result<(), RDKafkaErrorCode>, Outage> {
        loop {
            match self.producer.answer(pending).await? {
                Answer::Written => return Ok(Ok(())),
                Answer::Unsure => pending = self.queue(record, reason),
                Answer::Failed(code) => return Ok(Err(code)),
            }
        }
    }

    /// Many clusters create no topic on first use, and a bad record would then block its partition.
    async fn create_topic(&self) -> Result<(), Outage> {
        let admin: AdminClient<_> = self.setup.client().create_with_context(Reports::new())?;
        let admin = Detached::new(admin);
        let replicas = TopicReplication::Fixed(BROKER_DEFAULT);
        let topic = NewTopic::new(&self.setup.dead_letter, BROKER_DEFAULT, replicas);
        let options = AdminOptions::new().request_timeout(Some(CREATE_LIMIT));
        // It usually exists. If it does not, and cannot be created, sending says so.
        _ = admin.create_topics([&topic], &options).await;
        Ok(())
    }
}
