//! Taking a group's next messages for one consumer, however it will settle them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Delivery, ErrorKind, Receive, Settlement};
use laterq_engine::{Charge, Polled};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::group::{Group, Needs, View, receipts};
use super::replay::{Progress, REST, Replay};
use crate::delivery::{MAX_RECORDS_BYTES, TOO_MANY_PROPERTIES, to_record};
use crate::refusal::Result;
use crate::wire::{Record, properties};

/// For a call to the store to end, so that the leases that it took are not left to run out.
const ABANDON_GRACE: Duration = Duration::from_secs(1);
/// Before a replay that cannot go on is asked again.
const STALL: Duration = Duration::from_millis(250);

/// The name of the replay that deliveries come from, if they do.
pub(super) type Source = Option<Arc<str>>;

pub(super) struct Taking<'a> {
    pub group: &'a Group,
    pub needs: &'a Needs,
    pub view: &'a View,
    pub request: Receive,
    /// The one that the consumer names, which gets what a seek there replays.
    pub queue: Option<u8>,
    /// Once it is, nobody will read the reply.
    pub abandoned: &'a CancellationToken,
}

#[derive(Default)]
pub(super) struct Taken {
    pub deliveries: Vec<Delivery>,
    pub source: Source,
    /// What was reserved for their reply.
    pub charge: Option<Charge>,
}

impl Taking<'_> {
    /// It may find nothing before the deadline, if all that came was for others.
    pub async fn run(&self, deadline: Instant) -> Result<Taken> {
        let Self { group, needs, view, .. } = self;
        let (Polled { mut deliveries, charge }, replay) = self.receive(deadline).await?;
        let source = replay.map(|replay| replay.group.as_str().into());
        if replay.is_none_or(|replay| replay.queue.is_none()) {
            let sought_past =
                deliveries.extract_if(.., |it| view.subscribers.is_before_seek(&it.message));
            let sought_past = receipts(&source, sought_past.collect());
            group.settle(sought_past, &Settlement::Ack).await;
        }
        // A client drops a message with a tag that it did not subscribe to, and commits past it.
        let (own, others): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|it| needs.selector.takes(&it.message));
        if !others.is_empty()
            && let Err(refusal) =
                Box::pin(group.leave_to_others(needs, view, &source, others)).await
        {
            group.give_back(&source, own).await;
            return Err(refusal);
        }
        Ok(Taken { deliveries: own, source, charge })
    }

    /// What is replayed for this consumer comes before anything else.
    async fn receive(&self, mut deadline: Instant) -> Result<(Polled, Option<&Replay>)> {
        for replay in &self.view.subscribers.replays {
            let is_for_it = replay.serves(&self.needs.selector.tags)
                && replay.queue.zip(self.queue).is_none_or(|(sought, named)| sought == named);
            while is_for_it && !self.abandoned.is_cancelled() {
                match Box::pin(self.group.receive_replayed(replay, self.request)).await? {
                    Progress::Found(polled) => return Ok((polled, Some(replay))),
                    Progress::Finished => break,
                    _ if replay.is_parked => break,
                    Progress::Unfinished
                        if !self.view.settings.ordered || replay.queue.is_some() =>
                    {
                        deadline = deadline.min(Instant::now() + REST);
                        break;
                    }
                    _ if Instant::now() >= deadline => return Ok(Default::default()),
                    Progress::Behind => {}
                    Progress::Stalled | Progress::Unfinished => {
                        sleep_until(deadline.min(Instant::now() + STALL)).await;
                    }
                }
            }
        }
        Ok((self.poll(deadline).await?, None))
    }

    async fn poll(&self, deadline: Instant) -> Result<Polled> {
        if self.abandoned.is_cancelled() {
            return Ok(Polled::default());
        }
        let wait_ms = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let main = self.group.main()?;
        let mut poll = pin!(main.poll(self.request, wait_ms as i64));
        let received = match self.abandoned.run_until_cancelled(&mut poll).await {
            Some(received) => received,
            None => timeout(ABANDON_GRACE, poll).await.unwrap_or(Ok(Polled::default())),
        };
        if received.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            self.group.note_change();
        }
        Ok(received?)
    }
}

impl Group {
    /// Makes dead letters of what no client could read, and gives back what does not fit one reply.
    /// Each record has room for `spare` more bytes of properties.
    pub async fn keep_readable(
        &self,
        source: &Source,
        deliveries: Vec<Delivery>,
        store_host: SocketAddr,
        spare: usize,
    ) -> Vec<(Delivery, Record)> {
        let (mut records, mut surplus, mut bytes) = (Vec::new(), Vec::new(), 0);
        for delivery in deliveries {
            let record =
                to_record(&delivery.message, delivery.attempt, store_host).and_then(|it| {
                    let fits = it.properties.len() + spare <= properties::MAX_BYTES;
                    fits.then_some(it).ok_or(TOO_MANY_PROPERTIES)
                });
            match record {
                Ok(record) if surplus.is_empty() && bytes + record.size() <= MAX_RECORDS_BYTES => {
                    bytes += record.size() + spare;
                    records.push((delivery, record));
                }
                Ok(_) => surplus.push(delivery),
                Err(cause) => {
                    let dead =
                        Settlement::Nack { error: Some(cause.into()), delay_ms: None, dead: true };
                    self.settle(receipts(source, vec![delivery]), &dead).await;
                }
            }
        }
        self.give_back(source, surplus).await;
        records
    }

    pub async fn give_back(&self, source: &Source, unseen: Vec<Delivery>) {
        self.settle(receipts(source, unseen), &Settlement::Snooze { delay_ms: 0 }).await;
    }
}
