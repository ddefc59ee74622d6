//! Due messages, sent to their topics.

use async_trait::async_trait;
use bytes::Bytes;
use laterq_relay::{Outage, Outcome, Outgoing, Target};
use rdkafka::error::RDKafkaErrorCode;

use crate::envelope;
use crate::options::Setup;
use crate::producer::{Answer, Pending, Producer};
use crate::record::Record;

pub struct Topics {
    producer: Producer,
    max_record_bytes: usize,
}

impl Topics {
    pub async fn open(setup: &Setup) -> Result<Self, Outage> {
        let known_topic =
            setup.target.as_deref().or(Some(&*setup.intake).filter(|it| !it.is_empty()));
        let producer = Producer::open(&setup.producer(), known_topic).await?;
        Ok(Self { producer, max_record_bytes: setup.max_record_bytes })
    }

    fn queue(&self, outgoing: &Outgoing) -> Result<Pending, Outcome> {
        let record = record(outgoing).ok_or_else(|| {
            Outcome::retry("its Kafka key and headers are in a later format; upgrade this node")
        })?;
        record.check_size(0, self.max_record_bytes).map_err(|error| Outcome::Reject { error })?;
        Ok(self.producer.send(&outgoing.target, &record))
    }

    /// Gives back, without an outcome, those that may only have shared a request with a bad record.
    async fn try_send<'a>(
        &self,
        batch: Vec<&'a mut Outgoing>,
    ) -> Result<Vec<&'a mut Outgoing>, Outage> {
        let queued: Vec<_> = batch.iter().map(|outgoing| self.queue(outgoing)).collect();
        let (is_alone, mut suspects, mut has_answered) = (batch.len() == 1, Vec::new(), false);
        for (outgoing, queued) in batch.into_iter().zip(queued) {
            let answer = match queued {
                Ok(pending) => self.producer.answer(pending).await?,
                Err(outcome) => {
                    outgoing.outcome = Some(outcome);
                    continue;
                }
            };
            // A timeout spends an attempt only if the cluster is there, and its partition is not.
            if answer == Answer::Failed(RDKafkaErrorCode::MessageTimedOut) && !has_answered {
                self.producer.topic_error().await?;
                has_answered = true;
            }
            match answer {
                Answer::Written => outgoing.outcome = Some(Outcome::Delivered),
                Answer::Unsure => {}
                Answer::Failed(code) if !is_alone && may_be_one_record(code) => {
                    suspects.push(outgoing);
                }
                Answer::Failed(code) => {
                    let error = format!("Kafka topic `{}`: {code}", outgoing.target);
                    outgoing.outcome = Some(Outcome::retry(error));
                }
            }
        }
        Ok(suspects)
    }
}

#[async_trait]
impl Target for Topics {
    /// A broker refuses all records of a request for one of them. Halving finds that one.
    async fn send(&mut self, batch: &mut [Outgoing]) -> Result<(), Outage> {
        let mut parts = vec![batch.iter_mut().collect::<Vec<_>>()];
        while let Some(part) = parts.pop() {
            let mut earlier = self.try_send(part).await?;
            let later = earlier.split_off(earlier.len() / 2);
            parts.extend([later, earlier].into_iter().filter(|part| !part.is_empty()));
        }
        Ok(())
    }

    async fn lost(&mut self) -> Outage {
        self.producer.lost().await
    }
}

fn may_be_one_record(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidMessage
            | Code::InvalidRecord
            | Code::InvalidDifferentRecord
    )
}

fn record(outgoing: &Outgoing) -> Option<Record> {
    let content = &outgoing.message.content;
    let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
    let header = |(name, value): (&str, &str)| (name.to_owned(), Some(bytes(value)));
    let mut record = if content.envelope.first() == Some(&envelope::OWNER) {
        Record::from_envelope(&content.envelope, &content.body.bytes)?
    } else {
        Record {
            key: content.key.as_deref().map(bytes),
            value: Some(content.body.bytes.clone()),
            headers: outgoing.text_headers().map(header).collect(),
        }
    };
    record.headers.extend(outgoing.own_headers().map(|(name, value)| header((name, value))));
    Some(record)
}
