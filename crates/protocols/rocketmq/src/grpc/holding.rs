//! The leases of push consumers. They choose no invisible time, so the node renews for them.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::Settlement;
use laterq_engine::Charge;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::failure::Result;
use super::service::Call;
use crate::consume::{LEASE_BYTES, LEASE_MS, MAX_SILENCE, Popper, RENEW_EVERY};
use crate::port::Node;

/// With its task.
const CONSUMER_BYTES: usize = 4 << 10;
/// As on RocketMQ. It also ends a lease whose reply was lost without a trace.
const LONGEST_HOLD: Duration = Duration::from_secs(3 * 3600);
/// It spends no attempt: most of what a client holds, its listener has not yet seen.
const GIVE_BACK: Settlement = Settlement::Snooze { delay_ms: 0 };

/// Those of one connection.
#[derive(Default)]
pub(super) struct Consumers {
    by_client_id: Mutex<HashMap<String, Arc<Consumer>>>,
    keepers: Mutex<JoinSet<()>>,
    settling: Arc<RwLock<()>>,
}

/// Until it is dropped, a consumer that stops gives nothing back.
pub(super) type Settling = OwnedRwLockReadGuard<()>;

pub(super) struct Consumer {
    node: Arc<Node>,
    heard_at: Mutex<Instant>,
    /// By topic and group. Holding their poppers saves each receive a look at its group.
    subscriptions: Mutex<HashMap<(String, String), Subscription>>,
    stopped: CancellationToken,
}

struct Subscription {
    popper: Popper,
    /// By the handle of the pop.
    held: HashMap<String, Arc<Batch>>,
    /// The latest that brought messages.
    attempt_id: String,
}

struct Batch {
    attempt_id: String,
    taken_at: Instant,
    _charge: Charge,
}

/// The messages of one reply.
pub(super) struct Handed {
    pub popper: Popper,
    pub consumer: Arc<Consumer>,
    pub handles: Vec<String>,
}

impl Consumers {
    pub fn enter(&self, call: &Call<'_>) -> Result<Arc<Consumer>> {
        let mut all = self.by_client_id.lock();
        if let Some(known) = all.get(&call.client_id).filter(|it| !it.stopped.is_cancelled()) {
            return Ok(known.clone());
        }
        let (node, stopped) = (call.connection.node.clone(), call.connection.ended.child_token());
        let charge = node.registry.take(CONSUMER_BYTES)?;
        let (heard_at, subscriptions) = (Mutex::new(Instant::now()), Mutex::default());
        let consumer = Arc::new(Consumer { node, heard_at, subscriptions, stopped });
        all.retain(|_, it| !it.stopped.is_cancelled());
        all.insert(call.client_id.clone(), consumer.clone());
        let mut keepers = self.keepers.lock();
        while keepers.try_join_next().is_some() {}
        keepers.spawn(consumer.clone().keep(self.settling.clone(), charge));
        Ok(consumer)
    }

    pub fn note_call(&self, client_id: &String) {
        if let Some(consumer) = self.by_client_id.lock().get(client_id) {
            *consumer.heard_at.lock() = Instant::now();
        }
    }

    /// Calls run side by side, so a client's stop could otherwise overtake its last acks.
    pub fn begin_settling(&self) -> Option<Settling> {
        self.settling.clone().try_read_owned().ok()
    }

    pub fn note_settled(&self, client_id: &str, popper: &Popper, handles: &[&str]) {
        let consumer = self.by_client_id.lock().get(client_id).cloned();
        consumer.inspect(|it| it.forget(popper, handles.iter().copied()));
    }

    pub fn note_stop(&self, client_id: &str) {
        self.by_client_id.lock().remove(client_id).inspect(|it| it.stopped.cancel());
    }

    /// Waits for what they hold to be given back, once the connection has ended.
    pub async fn finish(&self) {
        let mut keepers = std::mem::take(&mut *self.keepers.lock());
        while keepers.join_next().await.is_some() {}
    }
}

impl Consumer {
    /// A client repeats an `attempt_id` if it did not get the reply, whose messages then come again.
    pub async fn subscribe(&self, popper: &Popper, attempt_id: &str) {
        let lost: Vec<_> = {
            let mut subscriptions = self.subscriptions.lock();
            let new = || Subscription {
                popper: popper.clone(),
                held: HashMap::new(),
                attempt_id: String::new(),
            };
            let Subscription { held, attempt_id: latest, .. } =
                subscriptions.entry(key(popper)).or_insert_with(new);
            if attempt_id.is_empty() || latest != attempt_id {
                return;
            }
            held.extract_if(|_, it| it.attempt_id == attempt_id).map(|(handle, _)| handle).collect()
        };
        self.settle(popper, &lost, &GIVE_BACK).await;
    }

    /// Awaits `work`, and cancels `abandoned` if the consumer stops meanwhile.
    pub async fn until_stopped<T>(
        &self,
        work: impl Future<Output = T>,
        abandoned: &CancellationToken,
    ) -> T {
        let mut work = pin!(work);
        if let Some(outcome) = self.stopped.run_until_cancelled(&mut work).await {
            return outcome;
        }
        abandoned.cancel();
        work.await
    }

    async fn keep(self: Arc<Self>, settling: Arc<RwLock<()>>, _charge: Charge) {
        let extend = Settlement::Extend { lease_ms: Some(LEASE_MS) };
        while self.stopped.run_until_cancelled(sleep(RENEW_EVERY)).await.is_some() {
            if self.heard_at.lock().elapsed() > MAX_SILENCE {
                self.stopped.cancel();
                break;
            }
            let aging = Vec::from_iter(self.subscriptions.lock().values_mut().map(|it| {
                it.held.retain(|_, batch| batch.taken_at.elapsed() < LONGEST_HOLD);
                let aging = it.held.iter().filter(|(_, it)| it.taken_at.elapsed() > RENEW_EVERY);
                (it.popper.clone(), Vec::from_iter(aging.map(|(handle, _)| handle.clone())))
            }));
            for (popper, handles) in aging {
                self.settle(&popper, &handles, &extend).await;
            }
        }
        drop(settling.write().await);
        let subscriptions = std::mem::take(&mut *self.subscriptions.lock());
        for Subscription { popper, held, .. } in subscriptions.into_values() {
            self.settle(&popper, &Vec::from_iter(held.into_keys()), &GIVE_BACK).await;
        }
    }

    /// A failure is only logged: the leases then end, and their messages come again.
    async fn settle(&self, popper: &Popper, handles: &[String], how: &Settlement) {
        let (handles, (topic, group)) =
            (Vec::from_iter(handles.iter().map(String::as_str)), popper.names());
        match popper.settle_all(&handles, how).await {
            // They were settled over another connection, or have outlasted the group's `timeout`.
            Ok(stale) => self.forget(popper, stale.into_iter()),
            Err(error)
                if self.node.registry.log.admits("settle", (topic, group, &error.detail)) =>
            {
                tracing::warn!(%error, topic, group, "cannot settle for a RocketMQ consumer");
            }
            Err(_) => {}
        }
    }

    fn forget<'a>(&self, popper: &Popper, handles: impl Iterator<Item = &'a str>) {
        if let Some(subscription) = self.subscriptions.lock().get_mut(&key(popper)) {
            handles.for_each(|handle| _ = subscription.held.remove(handle));
        }
    }
}

impl Handed {
    /// Has their leases renewed. False if there is no room, or the consumer has stopped.
    pub fn renew(&self, attempt_id: &str) -> bool {
        let bytes = self.handles.len() * LEASE_BYTES + 2 * attempt_id.len();
        let Ok(_charge) = self.consumer.node.registry.take(bytes) else { return false };
        let batch =
            Arc::new(Batch { attempt_id: attempt_id.into(), taken_at: Instant::now(), _charge });
        let mut subscriptions = self.consumer.subscriptions.lock();
        let Some(subscription) = subscriptions.get_mut(&key(&self.popper)) else { return false };
        subscription.held.extend(self.handles.iter().map(|handle| (handle.clone(), batch.clone())));
        subscription.attempt_id = attempt_id.into();
        !self.consumer.stopped.is_cancelled()
    }

    /// For a reply that its client will not get.
    pub async fn take_back(self) {
        self.consumer.forget(&self.popper, self.handles.iter().map(String::as_str));
        self.consumer.settle(&self.popper, &self.handles, &GIVE_BACK).await;
    }
}

fn key(popper: &Popper) -> (String, String) {
    let (topic, group) = popper.names();
    (topic.to_owned(), group.to_owned())
}
