//! A laterq group as this node's RocketMQ consumers use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use laterq_core::{Delivery, GroupSettings, Millis, SECOND_MS, Settlement};
use laterq_engine::{Charge, Engine};
use parking_lot::Mutex;

use super::Registry;
use super::replay::{Rests, SHORTEST_WAIT_MS};
use super::selector::Selector;
use super::start::StartAt;
use super::subscribers::{SAVE_EVERY_MS, Subscribers};
use crate::refusal::{Refusal, Result};
use crate::status;

/// Before a message is offered again that only another consumer subscribes to.
const OFFER_AGAIN_MS: i64 = SECOND_MS;
/// The same while that consumer is away, so that its messages do not crowd out all others.
const OFFER_LATER_MS: i64 = 15 * SECOND_MS;

pub(super) struct Group {
    pub engine: Engine,
    pub registry: Arc<Registry>,
    pub topic: String,
    pub name: String,
    /// In an ordered group, whoever has it may receive. Messages that the store does not put in
    /// order keep it taken until they are finished.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub changing: tokio::sync::Mutex<()>,
    pub replaying: tokio::sync::Mutex<Rests>,
    /// How often the group may have changed in the store.
    changes: AtomicU64,
    /// With the count of changes from before it was read.
    view: Mutex<Option<(Arc<View>, u64)>>,
}

/// What one consumer needs of its group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Needs {
    pub selector: Selector,
    /// Its `subVersion`, by which it is known again after a reconnect.
    pub version: Option<i64>,
    pub is_orderly: bool,
    /// It sets the end of each lease itself, so no backoff may follow that.
    pub is_popping: bool,
    pub may_change_group: bool,
}

/// The group as it was last read from the store.
pub(super) struct View {
    pub settings: GroupSettings,
    pub subscribers: Subscribers,
    /// Whether a consumer that may change the settings has done so.
    pub is_adapted: bool,
    /// When this node last asked that `ordered` be kept.
    pub order_kept_at: Option<Millis>,
    pub _charge: Charge,
}

/// A lease in the group, or in one of its replays.
#[derive(Debug, Clone, Default)]
pub(super) struct Receipt {
    pub replay: Option<Arc<str>>,
    pub text: String,
}

impl Group {
    pub fn new(registry: Arc<Registry>, topic: String, name: String) -> Self {
        let (turn, changing, replaying, changes, view) = Default::default();
        let engine = registry.engine.clone();
        Self { engine, registry, topic, name, turn, changing, replaying, changes, view }
    }

    /// Its consumers share it, and each was asked for its role when it took up a queue. So the node
    /// acts for them with its own rights.
    pub fn main(&self) -> laterq_core::Result<laterq_engine::Group<'_>> {
        self.sibling(&self.name)
    }

    /// A group of the same topic, such as a replay.
    pub fn sibling<'a>(&'a self, name: &'a str) -> laterq_core::Result<laterq_engine::Group<'a>> {
        self.engine.own_group(&self.topic, name)
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// Brings the group in line with a consumer, unless it is. With `start`, creates a missing one.
    pub async fn prepare(&self, needs: &Needs, start: Option<StartAt>) -> Result<Arc<View>> {
        if let Some(view) = self.view_for(needs) {
            return Ok(view);
        }
        let _alone = self.changing.lock().await;
        match self.view_for(needs) {
            Some(view) => Ok(view),
            None => self.refresh(needs, start).await,
        }
    }

    /// For a consumer that has reconnected, and has not sent a heartbeat since. It would drop any
    /// message with another tag, so it gets none until its tags are known.
    pub async fn recall_selector(&self, version: Option<i64>) -> Result<Selector> {
        let (_, subscribers) = self.load().await?;
        version
            .and_then(|version| subscribers.selector_of(version))
            .ok_or_else(unknown_subscription)
    }

    /// Leaves messages that one consumer does not take to the others, or acks those that none takes.
    pub async fn leave_to_others(
        &self,
        needs: &Needs,
        view: &View,
        replay: &Option<Arc<str>>,
        deliveries: Vec<Delivery>,
    ) -> Result<()> {
        let last_wanted =
            |view: &View, delivery: &Delivery| view.subscribers.last_taken(&delivery.message);
        let (mut others, unknown): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|it| last_wanted(view, it).is_some());
        let mut outcome = Ok(());
        if !unknown.is_empty() {
            // No tag joins on this node between the look and the ack.
            let _alone = self.changing.lock().await;
            let latest = self.refresh(needs, None).await;
            let (unwanted, wanted): (Vec<_>, Vec<_>) = unknown.into_iter().partition(|it| {
                latest.as_ref().is_ok_and(|latest| last_wanted(latest, it).is_none())
            });
            self.settle(receipts(replay, unwanted), &Settlement::Ack).await;
            others.extend(wanted);
            outcome = latest.map(drop);
        }
        let lately = self.engine.now().millis() - 3 * SAVE_EVERY_MS;
        let (for_absent, for_present): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| last_wanted(view, it).is_some_and(|at| at < lately));
        for (some, delay_ms) in [(for_present, OFFER_AGAIN_MS), (for_absent, OFFER_LATER_MS)] {
            self.settle(receipts(replay, some), &Settlement::Snooze { delay_ms }).await;
        }
        outcome
    }

    /// A failure is only logged: the leases then end, and their messages come again.
    pub async fn settle(&self, receipts: Vec<Receipt>, settlement: &Settlement) {
        let (topic, mut receipts) = (&self.topic, receipts.into_iter().peekable());
        while let Some(Receipt { replay, text }) = receipts.next() {
            let alike = std::iter::from_fn(|| receipts.next_if(|next| next.replay == replay));
            let some = std::iter::once(text).chain(alike.map(|receipt| receipt.text));
            let some = some.take(self.engine.limits().array_entries).collect();
            let mut settlement = settlement.clone();
            if let Settlement::Snooze { delay_ms }
            | Settlement::Nack { delay_ms: Some(delay_ms), .. } = &mut settlement
                && replay.is_some()
            {
                *delay_ms = SHORTEST_WAIT_MS.max(*delay_ms);
            }
            let group = replay.as_deref().unwrap_or(&self.name);
            let settled =
                async { self.sibling(group)?.settle_within_limits(some, settlement).await };
            if let Err(error) = settled.await {
                if self.registry.log.admits("settle", (topic, group, &error.detail)) {
                    tracing::warn!(%error, topic, group, "cannot settle for a RocketMQ consumer");
                }
                return;
            }
        }
    }

    fn view_for(&self, needs: &Needs) -> Option<Arc<View>> {
        let (view, changes) = self.view.lock().clone()?;
        (changes == self.changes.load(SeqCst) && view.suits(needs, self.engine.now().millis()))
            .then_some(view)
    }

    async fn refresh(&self, needs: &Needs, start: Option<StartAt>) -> Result<Arc<View>> {
        let changes = self.changes.load(SeqCst);
        let order_kept_at = self.view.lock().as_ref().and_then(|(view, _)| view.order_kept_at);
        let view = Arc::new(self.adapt(needs, start, order_kept_at).await?);
        *self.view.lock() = Some((view.clone(), changes));
        Ok(view)
    }
}

pub(super) fn unknown_subscription() -> Refusal {
    let detail = "subscription: is not known until the client's next heartbeat";
    Refusal::new(status::NO_SUBSCRIPTION, detail)
}

pub(super) fn receipts(replay: &Option<Arc<str>>, deliveries: Vec<Delivery>) -> Vec<Receipt> {
    deliveries.into_iter().map(|it| Receipt { replay: replay.clone(), text: it.receipt }).collect()
}
