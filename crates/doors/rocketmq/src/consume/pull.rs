//! One pull: settling what its offsets prove, waiting for messages, and numbering them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Delivery, ErrorKind, Receive, SECOND_MS, Settlement};
use laterq_engine::{Charge, Priority, no_room_for_reply};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::delivery::{MAX_RECORDS_BYTES, to_record};
use super::group::Needs;
use super::window::{LEASE_MS, Lease, Turn, Window};
use crate::refusal::Result;
use crate::wire::{Record, Reply, status};

/// Well within the 30 s after which clients give up on a pull, and a window counts as silent.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(15);
/// Clients stop pulling at a fifth of this. It bounds one that never commits.
const MAX_LEASES: usize = 10_000;
/// For a call to the store to end, so that the leases that it took are not left to run out.
const ABANDON_GRACE: Duration = Duration::from_secs(1);
/// Before a message is offered again that only another consumer subscribes to.
const PASS_ON_MS: i64 = SECOND_MS;

pub(super) struct Pull {
    pub window: Arc<Window>,
    pub needs: Needs,
    /// As the client spells it.
    pub topic: String,
    pub queue: u8,
    pub offset: i64,
    pub max: usize,
    pub wait: Duration,
    pub store_host: SocketAddr,
    /// Once it is, nobody will read the reply.
    pub abandoned: CancellationToken,
}

impl Pull {
    pub async fn run(
        self,
        finished: Vec<Lease>,
        lost: Vec<Lease>,
    ) -> Result<(Reply, Option<Charge>)> {
        let asked_at = Instant::now();
        tokio::join!(self.window.ack(finished), self.window.hand_back(lost));
        let prepared = self.window.state.lock().prepared.clone();
        let is_ordered = match prepared {
            Some((needs, is_ordered)) if needs == self.needs => is_ordered,
            _ => self.window.group.prepare(&self.needs).await?.ordered,
        };
        self.window.state.lock().prepared = Some((self.needs.clone(), is_ordered));

        let deadline = (asked_at + self.wait).min(self.latest_return(is_ordered));
        let turn = match is_ordered {
            true => self.take_turn(deadline).await,
            false => None,
        };
        if (is_ordered && turn.is_none()) || self.window.state.lock().ledger.len() >= MAX_LEASES {
            self.abandoned.run_until_cancelled(sleep_until(deadline)).await;
            return Ok((nothing_new(self.offset), None));
        }
        let deliveries = self.receive(deadline).await?;
        let deliveries = self.keep_subscribed(deliveries).await?;
        let records = self.keep_readable(deliveries).await;
        self.hand_out(records, turn).await
    }

    /// A client commits with its next pull, or else only every 5 s. So while it holds leases, its
    /// pull is answered early, and later the longer nothing happens.
    fn latest_return(&self, is_ordered: bool) -> Instant {
        let state = self.window.state.lock();
        if state.ledger.len() == 0 {
            return Instant::now() + MAX_WAIT;
        }
        // In an ordered group, the next message of a key waits for that commit.
        let soonest = Duration::from_millis(if is_ordered { 2 } else { 50 });
        Instant::now() + (state.moved_at.elapsed() / 2).clamp(soonest, Duration::from_secs(1))
    }

    async fn take_turn(&self, deadline: Instant) -> Option<Turn> {
        let held = self.window.state.lock().turn.upgrade();
        if held.is_some() {
            return held;
        }
        let waiting = timeout_at(deadline, self.window.group.turn.clone().lock_owned());
        let turn = Arc::new(self.abandoned.run_until_cancelled(waiting).await?.ok()?);
        self.window.state.lock().turn = Arc::downgrade(&turn);
        Some(turn)
    }

    async fn receive(&self, deadline: Instant) -> Result<Vec<Delivery>> {
        if self.abandoned.is_cancelled() {
            return Ok(Vec::new());
        }
        let group = &self.window.group;
        let request = Receive { max: self.max, lease_ms: Some(LEASE_MS), create: false };
        let wait = deadline.saturating_duration_since(Instant::now());
        let mut poll = pin!(group.engine.poll(&group.topic, &group.name, request, wait));
        let received = match self.abandoned.run_until_cancelled(&mut poll).await {
            Some(received) => received,
            None => timeout(ABANDON_GRACE, poll).await.unwrap_or(Ok(Vec::new())),
        };
        if received.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            self.window.state.lock().prepared = None;
        }
        Ok(received?)
    }

    /// A client drops a message with a tag that it did not subscribe to, and commits past it.
    async fn keep_subscribed(&self, deliveries: Vec<Delivery>) -> Result<Vec<Delivery>> {
        let Some(tags) = &self.needs.tags else { return Ok(deliveries) };
        let (own, others): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|it| tags.takes(it.message.content.tag.as_deref()));
        if others.is_empty() {
            return Ok(own);
        }
        let group = &self.window.group;
        let settings = match group.prepare(&self.needs).await {
            Ok(settings) => settings,
            Err(refusal) => {
                self.window.state.lock().prepared = None;
                self.give_back(own.into_iter().chain(others).collect()).await;
                return Err(refusal);
            }
        };
        let (wanted, unwanted) = others
            .into_iter()
            .partition(|it| settings.takes_tag(it.message.content.tag.as_deref()));
        group.settle(receipts(wanted), &Settlement::Snooze { delay_ms: PASS_ON_MS }).await;
        group.settle(receipts(unwanted), &Settlement::Ack).await;
        Ok(own)
    }

    /// Makes dead letters of what no client could read, and gives back what does not fit one reply.
    async fn keep_readable(&self, deliveries: Vec<Delivery>) -> Vec<(Delivery, Record)> {
        let (mut records, mut surplus, mut bytes) = (Vec::new(), Vec::new(), 0);
        for delivery in deliveries {
            match to_record(&delivery, self.store_host) {
                Ok(record) if surplus.is_empty() && bytes + record.size() <= MAX_RECORDS_BYTES => {
                    bytes += record.size();
                    records.push((delivery, record));
                }
                Ok(_) => surplus.push(delivery),
                Err(cause) => {
                    let dead =
                        Settlement::Nack { error: Some(cause.into()), delay_ms: None, dead: true };
                    self.window.group.settle(vec![delivery.receipt], &dead).await;
                }
            }
        }
        self.give_back(surplus).await;
        records
    }

    async fn hand_out(
        &self,
        records: Vec<(Delivery, Record)>,
        turn: Option<Turn>,
    ) -> Result<(Reply, Option<Charge>)> {
        if records.is_empty() {
            return Ok((nothing_new(self.offset), None));
        }
        let size = records.iter().map(|(_, record)| record.size()).sum();
        let charge = self.window.group.engine.reply_budget().take(size, Priority::Ordinary);
        let first = charge.as_ref().and_then(|_| self.enter(&records, turn.as_ref()));
        let Some(first) = first else {
            self.give_back(records.into_iter().map(|(delivery, _)| delivery).collect()).await;
            return charge
                .map(|_| (nothing_new(self.offset), None))
                .ok_or(no_room_for_reply().into());
        };
        let mut body = Vec::with_capacity(size);
        for (offset, (_, record)) in (first..).zip(&records) {
            record.encode(&self.topic, self.queue, offset, self.window.ticket(offset), &mut body);
        }
        let reply = Reply { body: body.into(), ..continue_from(first + records.len() as i64) };
        Ok((reply, charge))
    }

    /// Puts the leases in the ledger and returns their first offset, unless the pull is abandoned.
    fn enter(&self, records: &[(Delivery, Record)], turn: Option<&Turn>) -> Option<i64> {
        let mut state = self.window.state.lock();
        if self.abandoned.is_cancelled() || self.window.closed.is_cancelled() {
            return None;
        }
        let (first, now) = (state.ledger.next(), Instant::now());
        state.moved_at = now;
        for (Delivery { message, attempt, receipt, .. }, _) in records {
            state.ledger.add(Lease {
                message_id: message.id.clone(),
                receipt: receipt.clone(),
                attempt: *attempt,
                taken_at: now,
                _turn: turn.filter(|_| message.content.key.is_none()).cloned(),
            });
        }
        Some(first)
    }

    async fn give_back(&self, unseen: Vec<Delivery>) {
        self.window.group.settle(receipts(unseen), &Settlement::Snooze { delay_ms: 0 }).await;
    }
}

/// It never moves the offset on: a client with nothing in hand would commit that.
pub(super) fn nothing_new(offset: i64) -> Reply {
    Reply { status: status::NOTHING_NEW, ..continue_from(offset) }
}

fn continue_from(offset: i64) -> Reply {
    Reply::ok()
        .with("nextBeginOffset", offset)
        .with("minOffset", 0)
        .with("maxOffset", offset)
        .with("suggestWhichBrokerId", 0)
}

fn receipts(deliveries: Vec<Delivery>) -> Vec<String> {
    deliveries.into_iter().map(|delivery| delivery.receipt).collect()
}
