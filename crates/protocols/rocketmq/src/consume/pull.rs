//! One pull: settling what its offsets prove, waiting for messages, and numbering them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Content, Delivery, Receive};
use laterq_engine::{Charge, no_room_for_reply};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::group::{Needs, Receipt, View};
use super::registry::no_room_for_consumer;
use super::seek::{Seek, Trail};
use super::selector::Selector;
use super::start::StartAt;
use super::take::{Source, Taken, Taking};
use super::window::{LEASE_BYTES, LEASE_MS, Lease, Parcel, Turn, WINDOW_BYTES, Window};
use crate::queues::{ordering_queue, sent_queue};
use crate::refusal::{Refusal, Result};
use crate::status;
use crate::wire::{Record, Reply};

/// Well within the 30 s after which clients give up on a pull, and a window counts as silent.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(15);
/// Clients stop pulling at a fifth of this. It bounds one that never commits.
const MAX_LEASES: usize = 10_000;

/// What a pull asks for, however it is served.
pub(super) struct Asked {
    /// `None` until the client's first heartbeat on this connection.
    pub selector: Option<Selector>,
    /// As the client spells it.
    pub topic: String,
    pub queue: u8,
    pub offset: i64,
    pub max: usize,
    pub wait: Duration,
    pub store_host: SocketAddr,
    pub _charge: Charge,
}

pub(super) struct Pull {
    pub asked: Asked,
    pub window: Arc<Window>,
    /// For an orderly consumer, its windows at the topic's other queues.
    pub siblings: Vec<(u8, Arc<Window>)>,
    pub version: Option<i64>,
    pub may_change_group: bool,
    pub start: StartAt,
    pub seeks: Vec<Seek>,
    /// Once it is, nobody will read the reply.
    pub abandoned: CancellationToken,
}

/// What a pull of an ordered group has waited for.
enum Next {
    Turn(Turn),
    Parcel(Box<Parcel>),
    Nothing,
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
        let (group, is_ordered) = (&*self.window.group, view.settings.ordered);

        let deadline = (asked_at + self.asked.wait).min(self.latest_return(is_ordered));
        let turn = match self.wait_in_order(is_ordered, deadline).await {
            Some(Next::Nothing) => return Ok((nothing_new(self.asked.offset), None)),
            Some(Next::Parcel(parcel)) => {
                let Parcel { delivery, source, .. } = *parcel;
                return self
                    .hand_out(Taken { deliveries: vec![delivery], source, charge: None }, None)
                    .await;
            }
            Some(Next::Turn(turn)) => Some(turn),
            None => None,
        };
        if self.window.state.lock().ledger.len() >= MAX_LEASES {
            self.abandoned.run_until_cancelled(sleep_until(deadline)).await;
            let detail =
                format!("consumer: holds {MAX_LEASES} messages of this queue; commit them");
            return Err(Refusal::new(status::BUSY, detail));
        }
        // Otherwise it would take messages only to give them back.
        drop(group.registry.take(self.asked.max * LEASE_BYTES)?);
        let taking = Taking {
            group,
            needs: &needs,
            view: &view,
            request: Receive { lease_ms: Some(LEASE_MS), ..Receive::up_to(self.asked.max) },
            queue: Some(self.asked.queue),
            abandoned: &self.abandoned,
        };
        let mut taken = taking.run(deadline).await?;
        if is_ordered {
            let all = std::mem::take(&mut taken.deliveries).into_iter();
            taken.deliveries = all.filter_map(|it| self.pass_on(it, &taken.source)).collect();
        }
        self.hand_out(taken, turn).await
    }

    async fn prepare(&self) -> Result<(Needs, Arc<View>)> {
        let (group, Self { version, may_change_group, .. }) = (&self.window.group, self);
        let (earlier, is_orderly) = {
            let state = self.window.state.lock();
            (state.needs.clone().filter(|it| it.version == *version), state.is_orderly)
        };
        let selector = match self.asked.selector.clone().or(earlier.map(|needs| needs.selector)) {
            Some(selector) => selector,
            None => group.recall_selector(*version).await?,
        };
        let has_room = {
            let mut state = self.window.state.lock();
            let trail_bytes = state.trail.as_ref().map_or(0, Trail::size);
            state.charge.grow_to(WINDOW_BYTES + selector.size() + trail_bytes)
        };
        if !has_room {
            return Err(no_room_for_consumer());
        }
        let (version, may_change_group) = (*version, *may_change_group);
        let needs = Needs { selector, version, is_orderly, is_popping: false, may_change_group };
        let mut view = group.prepare(&needs, Some(self.start)).await?;
        for &seek in &self.seeks {
            group.seek(seek, &needs, &view.settings).await?;
            view = group.prepare(&needs, None).await?;
        }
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

    /// `None` if there is no order to keep.
    async fn wait_in_order(&self, is_ordered: bool, deadline: Instant) -> Option<Next> {
        loop {
            let (held, is_busy) = {
                let mut state = self.window.state.lock();
                if let Some(parcel) = state.parcel.take() {
                    return Some(Next::Parcel(parcel.into()));
                }
                // What it took now would be stuck behind a message that keeps failing.
                (state.turn.upgrade(), state.is_orderly && state.ledger.len() > 0)
            };
            if !is_ordered {
                return None;
            } else if let Some(turn) = held.filter(|_| !is_busy) {
                return Some(Next::Turn(turn));
            }
            tokio::select! {
                biased;
                () = self.abandoned.cancelled() => return Some(Next::Nothing),
                () = self.window.parcel_came.notified() => {}
                guard = self.window.group.turn.clone().lock_owned(), if !is_busy => {
                    return Some(Next::Turn(self.hold(guard)));
                }
                () = sleep_until(deadline) => return Some(Next::Nothing),
            }
        }
    }

    fn hold(&self, guard: OwnedMutexGuard<()>) -> Turn {
        let turn = Arc::new(guard);
        self.window.state.lock().turn = Arc::downgrade(&turn);
        turn
    }

    /// A client suspends a whole queue for a failure, so each message goes to the queue that it
    /// was sent to. It is returned if it stays here.
    fn pass_on(&self, delivery: Delivery, source: &Source) -> Option<Delivery> {
        let queue = ordering_queue(&delivery.message.content);
        match self.siblings.iter().find(|(id, _)| Some(*id) == queue) {
            Some((_, sibling)) => sibling.accept(delivery, source),
            None => Some(delivery),
        }
    }

    async fn hand_out(&self, taken: Taken, turn: Option<Turn>) -> Result<(Reply, Option<Charge>)> {
        let Taken { deliveries, source, charge: reserved } = taken;
        let (group, source, asked) = (&self.window.group, &source, &self.asked);
        let records = group.keep_readable(source, deliveries, asked.store_host, 0).await;
        if records.is_empty() {
            return Ok((nothing_new(asked.offset), None));
        }
        let size = records.iter().map(|(_, record)| record.size()).sum();
        let charge = group.engine.charge_reply(size, reserved);
        let entered = match &charge {
            Some(_) => self.enter(source, &records, turn.as_ref()),
            None => Err(no_room_for_reply().into()),
        };
        let Ok(Some(first)) = entered else {
            let unseen = records.into_iter().map(|(delivery, _)| delivery).collect();
            group.give_back(source, unseen).await;
            return entered.map(|_| (nothing_new(asked.offset), None));
        };
        let mut body = Vec::with_capacity(size);
        for (offset, (_, record)) in (first..).zip(&records) {
            record.encode(
                &asked.topic,
                asked.queue,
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
            let offset = state.ledger.add(Lease {
                message_id: message.id.clone(),
                receipt: Receipt { replay: source.clone(), text: receipt.clone() },
                attempt: *attempt,
                taken_at: now,
                _turn: turn.filter(|_| needs_turn(&message.content)).cloned(),
                _charge: charge.clone(),
            });
            state.trail.iter_mut().for_each(|trail| trail.note(offset, message));
        }
        Ok(Some(first))
    }
}

/// Whether the store's order by key is not all that it needs.
fn needs_turn(content: &Content) -> bool {
    content.order_key.is_none() && (content.key.is_none() || sent_queue(content).is_some())
}

/// It never moves the offset on: a client with nothing in hand would commit that.
pub(super) fn nothing_new(offset: i64) -> Reply {
    Reply { status: status::NOTHING_NEW, ..continue_from(offset) }
}

pub(super) fn continue_from(offset: i64) -> Reply {
    Reply::ok()
        .with("nextBeginOffset", offset)
        .with("minOffset", 0)
        .with("maxOffset", offset)
        .with("suggestWhichBrokerId", 0)
}
