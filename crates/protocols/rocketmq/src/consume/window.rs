//! One queue of one consumer: the leases that it holds, for as long as it shows signs of life.

use std::sync::{Arc, Weak};
use std::time::Duration;

use laterq_core::{Delivery, SECOND_MS, Settlement};
use laterq_engine::Charge;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::group::{Group, Needs, Receipt};
use super::ledger::Ledger;
use super::seek::Trail;
use super::take::Source;

/// How long the messages of a node that dies stay leased.
pub(crate) const LEASE_MS: i64 = 30 * SECOND_MS;
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(5);
/// Clients commit every 5 s for each queue that they have, also when they are too busy to pull.
pub(crate) const MAX_SILENCE: Duration = Duration::from_secs(30);

/// With its task and its share of the group.
pub(super) const WINDOW_BYTES: usize = 6 << 10;
/// An entry of the ledger, with its texts.
pub(crate) const LEASE_BYTES: usize = 320;

pub(super) type Turn = Arc<OwnedMutexGuard<()>>;

pub(super) struct Window {
    /// Random, so that delivery_ids from before a restart match no window.
    pub id: u32,
    pub group: Arc<Group>,
    pub closed: CancellationToken,
    pub state: Mutex<State>,
    pub parcel_came: Notify,
}

pub(super) struct State {
    pub ledger: Ledger<Lease>,
    /// Of the latest pull. The client has given up on any before it.
    pub pull: CancellationToken,
    pub heard_at: Instant,
    /// When a lease was last added or committed.
    pub moved_at: Instant,
    pub is_orderly: bool,
    /// As of the latest pull that the group was prepared for.
    pub needs: Option<Needs>,
    /// For the window and the tags of its `needs`.
    pub charge: Charge,
    pub turn: Weak<OwnedMutexGuard<()>>,
    pub parcel: Option<Parcel>,
    /// The client found no stored offset, and will tell its `consumeTimestamp` by a search.
    pub awaits_search: bool,
    /// Only for a client that can seek.
    pub trail: Option<Trail>,
}

/// The next message of this queue, which the pull of another queue has received.
pub(super) struct Parcel {
    pub delivery: Delivery,
    pub source: Source,
    pub _charge: Charge,
}

impl Parcel {
    fn receipt(&self) -> Receipt {
        Receipt { replay: self.source.clone(), text: self.delivery.receipt.clone() }
    }
}

pub(super) struct Lease {
    pub message_id: String,
    pub receipt: Receipt,
    pub attempt: u32,
    pub taken_at: Instant,
    /// Let go only once the lease is settled.
    pub _turn: Option<Turn>,
    /// For all leases of its pull.
    pub _charge: Arc<Charge>,
}

impl Window {
    pub fn new(
        id: u32,
        group: Arc<Group>,
        first_offset: i64,
        closed: CancellationToken,
        charge: Charge,
    ) -> Self {
        let state = State {
            ledger: Ledger::starting_at(first_offset),
            pull: CancellationToken::new(),
            heard_at: Instant::now(),
            moved_at: Instant::now(),
            is_orderly: false,
            needs: None,
            charge,
            turn: Weak::new(),
            parcel: None,
            awaits_search: false,
            trail: None,
        };
        Self { id, group, closed, state: Mutex::new(state), parcel_came: Notify::new() }
    }

    /// Renews the leases until the window is closed or falls silent, then gives them back.
    pub async fn keep(self: Arc<Self>) {
        while self.closed.run_until_cancelled(sleep(RENEW_EVERY)).await.is_some() {
            let aging: Vec<_> = {
                let state = self.state.lock();
                if state.heard_at.elapsed() > MAX_SILENCE {
                    self.closed.cancel();
                    break;
                }
                let aging = state.ledger.leases().filter(|it| it.taken_at.elapsed() > RENEW_EVERY);
                let aging = aging.map(|lease| lease.receipt.clone());
                aging.chain(state.parcel.as_ref().map(Parcel::receipt)).collect()
            };
            self.group.settle(aging, &Settlement::Extend { lease_ms: Some(LEASE_MS) }).await;
            // A consumer that is too busy to pull keeps its tags and its order. Its pulls show failures.
            let needs = self.state.lock().needs.clone();
            if let Some(needs) = needs {
                let preparing = timeout(RENEW_EVERY, Box::pin(self.group.prepare(&needs, None)));
                _ = self.closed.run_until_cancelled(preparing).await;
            }
        }
        let unfinished = self.state.lock().ledger.take_all();
        self.hand_back(unfinished).await;
        let parcel = self.state.lock().parcel.take();
        let unseen = Vec::from_iter(parcel.as_ref().map(Parcel::receipt));
        self.group.settle(unseen, &Settlement::Snooze { delay_ms: 0 }).await;
    }

    /// Keeps a delivery for this window's next pull, or returns it.
    pub fn accept(&self, delivery: Delivery, source: &Source) -> Option<Delivery> {
        let charge = self.group.registry.take(LEASE_BYTES + delivery.message.content.size());
        let mut state = self.state.lock();
        let is_open = state.is_orderly && state.parcel.is_none() && !self.closed.is_cancelled();
        let Some(_charge) = charge.ok().filter(|_| is_open) else { return Some(delivery) };
        state.parcel = Some(Parcel { delivery, source: source.clone(), _charge });
        self.parcel_came.notify_one();
        None
    }

    pub async fn ack(&self, finished: Vec<Lease>) {
        self.settle(finished, &Settlement::Ack).await;
    }

    /// It spends no attempt: most of what a client holds, its listener has not yet seen.
    pub async fn hand_back(&self, unfinished: Vec<Lease>) {
        self.settle(unfinished, &Settlement::Snooze { delay_ms: 0 }).await;
    }

    /// What a send-back names a message by: this window, and the low half of the offset.
    pub fn delivery_id(&self, offset: i64) -> i64 {
        i64::from(self.id) << 32 | offset & 0xffff_ffff
    }

    pub fn id_in(delivery_id: i64) -> u32 {
        (delivery_id >> 32) as u32
    }

    async fn settle(&self, mut leases: Vec<Lease>, settlement: &Settlement) {
        let receipts = leases.iter_mut().map(|lease| std::mem::take(&mut lease.receipt)).collect();
        self.group.settle(receipts, settlement).await;
    }
}

impl State {
    /// The latest offset that `delivery_id` can stand for.
    pub fn offset_of(&self, delivery_id: i64) -> i64 {
        let next = self.ledger.next();
        next - i64::from((next as u32).wrapping_sub(delivery_id as u32))
    }

    pub fn commit(&mut self, offset: i64) -> Vec<Lease> {
        let finished = self.ledger.commit(offset);
        self.heard_at = Instant::now();
        if !finished.is_empty() {
            self.moved_at = self.heard_at;
        }
        finished
    }
}
