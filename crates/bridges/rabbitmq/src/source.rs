//! Batches from the intake, and what becomes of their messages.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use laterq_relay::{Arrival, INTAKE_BYTES, Outage, Outcome, Refusal, Source, at_hand, header};
use tokio::time::{Instant, timeout};

use crate::connection::Dialer;
use crate::envelope::Envelope;
use crate::options::Intake;
use crate::overtaking::Overtaking;
use crate::publisher::Publisher;
use crate::subscriptions::Subscriptions;
use crate::{convention, probes};

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct QueueSource {
    dialer: Arc<Dialer>,
    intake: Arc<Intake>,
    subscriptions: Subscriptions,
    looked_at: Instant,
    /// Whether the broker stamps each message with its own time.
    has_stamps: bool,
    overtaking: Overtaking,
    batch: Vec<Delivery>,
    is_first_batch: bool,
    /// Opened for the first refusal.
    dead_letters: Option<Publisher>,
    /// The delivery tags of refusals that did not reach the dead letters, and why.
    unplaced: Vec<(u64, Outage)>,
}

impl QueueSource {
    pub async fn open(
        dialer: Arc<Dialer>,
        intake: Arc<Intake>,
        position: &str,
    ) -> Result<Self, Outage> {
        let has_stamps = probes::probe(&dialer, &intake.targets).await?;
        let mut source = Self {
            subscriptions: Subscriptions::open(&dialer, intake.clone()).await?,
            dialer,
            intake,
            looked_at: Instant::now(),
            has_stamps,
            overtaking: Overtaking::resume(position),
            batch: Vec::new(),
            is_first_batch: true,
            dead_letters: None,
            unplaced: Vec::new(),
        };
        source.look(true).await?;
        Ok(source)
    }

    async fn look(&mut self, is_idle: bool) -> Result<(), Outage> {
        self.overtaking.note_backlog(self.subscriptions.look(is_idle).await?);
        self.looked_at = Instant::now();
        Ok(())
    }

    /// Leaves the batch empty if nothing comes for a while.
    async fn fill_batch(&mut self) -> Result<(), Outage> {
        let Ok(first) = timeout(LOOK_EVERY, self.subscriptions.next()).await else { return Ok(()) };
        self.batch.push(first?);
        // The other half arrives while this one is written.
        let most = usize::from(self.intake.prefetch.div_ceil(2));
        let (mut bytes, is_first) = (self.batch[0].data.len(), take(&mut self.is_first_batch));
        while self.batch.len() < most && bytes < INTAKE_BYTES {
            let next = at_hand(self.subscriptions.next_of_the_same(), is_first).await;
            let Some(delivery) = next.transpose()? else { return Ok(()) };
            bytes += delivery.data.len();
            self.batch.push(delivery);
        }
        self.overtaking.note_backlog(true);
        Ok(())
    }

    async fn dead_letter(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let publisher = match &mut self.dead_letters {
            Some(publisher) if publisher.is_connected() => publisher,
            slot => slot.insert(
                Publisher::open(&self.dialer, "dead letters", &self.intake.dead_letter).await?,
            ),
        };
        let mut messages = Vec::new();
        for Refusal { index, reason } in refusals {
            let Delivery { routing_key, properties, data, .. } = &self.batch[*index];
            let outbound = |mut envelope: Envelope| {
                envelope.set(header::ERROR, reason);
                // A dead letter must not expire.
                if let Some(expiration) = envelope.expiration.take() {
                    envelope.set("x-original-expiration", expiration.as_str());
                }
                publisher.prepare(envelope, data)
            };
            // Properties that cannot be sent must not keep the body from its dead-letter queue.
            let whole = outbound(Envelope::new(routing_key.clone(), properties));
            messages.push(whole.or_else(|_| outbound(Envelope::default())).map_err(Outage)?);
        }
        publisher.publish(&self.intake.dead_letter, &mut messages).await?;
        match messages.into_iter().find_map(|it| it.outcome.filter(|it| *it != Outcome::Delivered))
        {
            Some(Outcome::Retry { error, .. } | Outcome::Reject { error }) => {
                Err(Outage(format!("a dead letter cannot be published: {error}")))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Source for QueueSource {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        self.fill_batch().await?;
        if self.looked_at.elapsed() >= LOOK_EVERY {
            self.look(self.batch.is_empty()).await?;
        }
        let read = |delivery: &Delivery| {
            let arrival = convention::arrival(delivery, &self.intake, self.has_stamps)?;
            self.overtaking.check(&arrival, *delivery.properties.priority()).map(|()| arrival)
        };
        Ok(self.batch.iter().map(read).collect())
    }

    fn position(&self, _taken: usize) -> String {
        self.overtaking.to_json()
    }

    /// A failure waits until the others are acknowledged: each reconnection would count towards
    /// their delivery limit.
    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        if let Err(outage) = self.dead_letter(refusals).await {
            let tags = refusals.iter().map(|refusal| self.batch[refusal.index].delivery_tag);
            self.unplaced.extend(tags.map(|tag| (tag, outage.clone())));
        }
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<(), Outage> {
        let (batch, mut unplaced) = (take(&mut self.batch), take(&mut self.unplaced));
        for (tag, _) in &unplaced {
            let channel = self.subscriptions.channel();
            channel.basic_reject(*tag, BasicRejectOptions { requeue: true }).await?;
        }
        let mut tags = batch.iter().map(|delivery| delivery.delivery_tag);
        if let Some(last) = tags.rfind(|tag| unplaced.iter().all(|(other, _)| other != tag)) {
            self.subscriptions
                .channel()
                .basic_ack(last, BasicAckOptions { multiple: true })
                .await?;
        }
        unplaced.pop().map_or(Ok(()), |(_, outage)| Err(outage))
    }

    async fn close(&mut self) {
        self.subscriptions.close().await;
    }
}
