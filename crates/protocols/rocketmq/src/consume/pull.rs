//! One pull: settling what its offsets prove, waiting for messages, and numbering them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Delivery, ErrorKind, Receive, Settlement};
use laterq_engine::{Charge, Polled, no_room_for_reply};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::delivery::{MAX_RECORDS_BYTES, to_record};
use super::group::{Needs, Receipt, View, receipts};
use super::registry::no_room_for_consumer;
use super::replay::{Progress, REST};
use super::start::StartAt;
use super::subscription::Tags;
use super::window::{LEASE_BYTES, LEASE_MS, Lease, Turn, WINDOW_BYTES, Window};
use crate::refusal::Result;
use crate::status;
use crate::wire::{Record, Reply};

/// Well within the 30 s after which clients give up on a pull, and a window counts as silent.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(15);
/// Clients stop pulling at a fifth of this. It bounds one that never commits.
const MAX_LEASES: usize = 10_000;
/// For a call to the store to end, so that the leases that it took are not left to run out.
const ABANDON_GRACE: Duration = Duration::from_secs(1);
/// Before a replay that cannot go on is asked again.
const STALL: Duration = Duration::from_millis(250);

/// The name of the replay that deliveries come from, if they do.
type Source = Option<Arc<str>>;

pub(super) struct Pull {
    pub window: Arc<Window>,
    /// `None` until the client's first heartbeat on this connection.
    pub tags: Option<Tags>,
    pub version: Option<i64>,
    pub may_change_group: bool,
    pub start: StartAt,
    /// As the client spells it.
    pub topic: String,
    pub queue: u8,
    pub offset: i64,
    pub max: usize,
    pub wait: Duration,
    pub store_host: SocketAddr,
    /// Once it is, nobody will read the reply.
    pub abandoned: CancellationToken,
    pub _charge: Charge,
}

impl Pull {
    pub async fn run(
        self,
        finished: Vec<Lease>,
        lost: Vec<Lease>,
    ) -> Result<(Reply, Option<Charge>)> {
        let asked_at = Instant::now();
        tokio::join!(self.window.ack(finished), self.window.hand_back(lost));
        let (needs, view) = Box::pin(self.prepare()).await?;
        let is_ordered = view.settings.ordered;

        let deadline = (asked_at + self.wait).min(self.latest_return(is_ordered));
        let turn = match is_ordered {
            true => self.take_turn(deadline).await,
            false => None,
        };
        if (is_ordered && turn.is_none()) || self.window.state.lock().ledger.len() >= MAX_LEASES {
            self.abandoned.run_until_cancelled(sleep_until(deadline)).await;
            return Ok((nothing_new(self.offset), None));
        }
        // Otherwise it would take messages only to give them back.
        drop(self.window.group.registry.take(self.max * LEASE_BYTES)?);
        let (Polled { deliveries, charge }, source) = self.receive(&needs, &view, deadline).await?;
        let deliveries = self.keep_subscribed(&needs, &view, &source, deliveries).await?;
        let records = self.keep_readable(&source, deliveries).await;
        self.hand_out(&source, records, turn, charge).await
    }

    async fn prepare(&self) -> Result<(Needs, Arc<View>)> {
        let (group, Self { version, may_change_group, .. }) = (&self.window.group, self);
        let (earlier, is_orderly) = {
            let state = self.window.state.lock();
            (state.needs.clone().filter(|it| it.version == *version), state.is_orderly)
        };
        let tags = match self.tags.clone().or(earlier.map(|needs| needs.tags)) {
            Some(tags) => tags,
            None => group.recall_tags(*version).await?,
        };
        if !self.window.state.lock().charge.grow_to(WINDOW_BYTES + tags.size()) {
            return Err(no_room_for_consumer());
        }
        let needs =
            Needs { tags, version: *version, is_orderly, may_change_group: *may_change_group };
        let view = group.prepare(&needs, Some(self.start)).await?;
        self.window.state.lock().needs = Some(needs.clone());
        Ok((needs, view))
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

    /// What the group has skipped for this consumer's tags comes before anything else.
    async fn receive(
        &self,
        needs: &Needs,
        view: &View,
        mut deadline: Instant,
    ) -> Result<(Polled, Source)> {
        let request = Receive { lease_ms: Some(LEASE_MS), ..Receive::up_to(self.max) };
        for replay in view.subscribers.replays.iter().filter(|it| it.serves(&needs.tags)) {
            while !self.abandoned.is_cancelled() {
                match Box::pin(self.window.group.receive_replayed(replay, request)).await? {
                    Progress::Found(polled) => {
                        return Ok((polled, Some(replay.group.as_str().into())));
                    }
                    Progress::Finished => break,
                    _ if replay.is_parked => break,
                    Progress::Unfinished if !view.settings.ordered => {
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
        Ok((self.poll(request, deadline).await?, None))
    }

    async fn poll(&self, request: Receive, deadline: Instant) -> Result<Polled> {
        if self.abandoned.is_cancelled() {
            return Ok(Polled::default());
        }
        let group = &self.window.group;
        let wait_ms = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let main = group.main()?;
        let mut poll = pin!(main.poll(request, wait_ms as i64));
        let received = match self.abandoned.run_until_cancelled(&mut poll).await {
            Some(received) => received,
            None => timeout(ABANDON_GRACE, poll).await.unwrap_or(Ok(Polled::default())),
        };
        if received.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            group.note_change();
        }
        Ok(received?)
    }

    /// A client drops a message with a tag that it did not subscribe to, and commits past it.
    async fn keep_subscribed(
        &self,
        needs: &Needs,
        view: &View,
        source: &Source,
        deliveries: Vec<Delivery>,
    ) -> Result<Vec<Delivery>> {
        let (own, others): (Vec<_>, Vec<_>) = deliveries
            .into_iter()
            .partition(|it| needs.tags.takes(it.message.content.tag.as_deref()));
        if !others.is_empty()
            && let Err(refusal) =
                Box::pin(self.window.group.leave_to_others(needs, view, source, others)).await
        {
            self.give_back(source, own).await;
            return Err(refusal);
        }
        Ok(own)
    }

    /// Makes dead letters of what no client could read, and gives back what does not fit one reply.
    async fn keep_readable(
        &self,
        source: &Source,
        deliveries: Vec<Delivery>,
    ) -> Vec<(Delivery, Record)> {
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
                    self.window.group.settle(receipts(source, vec![delivery]), &dead).await;
                }
            }
        }
        self.give_back(source, surplus).await;
        records
    }

    async fn hand_out(
        &self,
        source: &Source,
        records: Vec<(Delivery, Record)>,
        turn: Option<Turn>,
        reserved: Option<Charge>,
    ) -> Result<(Reply, Option<Charge>)> {
        if records.is_empty() {
            return Ok((nothing_new(self.offset), None));
        }
        let size = records.iter().map(|(_, record)| record.size()).sum();
        let charge = self.window.group.engine.charge_reply(size, reserved);
        let entered = match &charge {
            Some(_) => self.enter(source, &records, turn.as_ref()),
            None => Err(no_room_for_reply().into()),
        };
        let Ok(Some(first)) = entered else {
            let unseen = records.into_iter().map(|(delivery, _)| delivery).collect();
            self.give_back(source, unseen).await;
            return entered.map(|_| (nothing_new(self.offset), None));
        };
        let mut body = Vec::with_capacity(size);
        for (offset, (_, record)) in (first..).zip(&records) {
            record.encode(
                &self.topic,
                self.queue,
                offset,
                self.window.delivery_id(offset),
                &mut body,
            );
        }
        let reply = Reply { body: body.into(), ..continue_from(first + records.len() as i64) };
        Ok((reply, charge))
    }

    /// Puts the leases in the ledger and returns their first offset, unless the pull is abandoned.
    fn enter(
        &self,
        source: &Source,
        records: &[(Delivery, Record)],
        turn: Option<&Turn>,
    ) -> Result<Option<i64>> {
        let charge = Arc::new(self.window.group.registry.take(records.len() * LEASE_BYTES)?);
        let mut state = self.window.state.lock();
        if self.abandoned.is_cancelled() || self.window.closed.is_cancelled() {
            return Ok(None);
        }
        let (first, now) = (state.ledger.next(), Instant::now());
        state.moved_at = now;
        for (Delivery { message, attempt, receipt, .. }, _) in records {
            state.ledger.add(Lease {
                message_id: message.id.clone(),
                receipt: Receipt { replay: source.clone(), text: receipt.clone() },
                attempt: *attempt,
                taken_at: now,
                _turn: turn.filter(|_| message.content.key.is_none()).cloned(),
                _charge: charge.clone(),
            });
        }
        Ok(Some(first))
    }

    async fn give_back(&self, source: &Source, unseen: Vec<Delivery>) {
        self.window
            .group
            .settle(receipts(source, unseen), &Settlement::Snooze { delay_ms: 0 })
            .await;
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
