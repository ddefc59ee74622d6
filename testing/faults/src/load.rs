//! Producers, cancellers, reschedulers and consumers, who race for the same few keys.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use laterq_core::*;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::calls::Caller;
use crate::groups::GROUPS;
use crate::{SystemClock, Traffic};

/// A due time is within this of its call, or else outlasts the run.
const SOON_MS: i64 = 1500;
const YEAR_MS: i64 = 365 * 24 * 3_600_000;
/// They are few, so that the times to which unknown shifts may have led stay few too.
const SHIFTS_MS: [i64; 4] = [-500, -250, 250, 500];
/// The longest that a worker pauses between two turns.
const PAUSE_MS: u64 = 20;
/// So many of the latest keys are in use. Each has three messages on average.
const RECENT_KEYS: u64 = 200;
const TENANTS: u8 = 30;
const TAGS: [Option<&str>; 3] = [None, Some("a"), Some("b")];

pub struct Load {
    shared: Arc<Shared>,
    workers: JoinSet<()>,
}

impl Load {
    pub fn start(runtime: &Runtime, caller: &Caller, traffic: Traffic, rng: &mut Rng) -> Self {
        Self::lighter(1, runtime, caller, traffic, rng)
    }

    /// With pauses so many `times` as long.
    pub(crate) fn lighter(
        times: u64,
        runtime: &Runtime,
        caller: &Caller,
        traffic: Traffic,
        rng: &mut Rng,
    ) -> Self {
        let consumers = GROUPS.map(|(group, _)| [Role::Consumer(group); 3]);
        let others =
            [[Role::Producer; 2], [Role::Producer; 2], [Role::Canceller, Role::Rescheduler]];
        let roles = [consumers.as_flattened(), others.as_flattened(), &[Role::Flusher]].concat();
        let (shared, mut workers) = (Arc::<Shared>::default(), JoinSet::new());
        // Most of what is cancelled must still be scheduled, and outages thin the calls out further.
        let (pause_ms, recent_keys) = (PAUSE_MS * times, RECENT_KEYS / times.pow(2));
        for role in roles {
            let (caller, shared) = (caller.clone(), shared.clone());
            let worker = Worker { caller, shared, traffic, recent_keys, rng: rng.fork() };
            workers.spawn_on(worker.run(role, pause_ms), runtime.handle());
        }
        Self { shared, workers }
    }

    /// Lets every call end.
    pub async fn stop(self) {
        self.shared.is_over.store(true, Relaxed);
        self.workers.join_all().await;
    }
}

pub fn now() -> Millis {
    SystemClock.now().millis()
}

/// Its body is its own, and it may be sent again.
pub fn message(number: u64, key: Option<String>, due_at: Millis, rng: &mut Rng) -> NewMessage {
    let padding =
        "x".repeat(if rng.u8(..100) == 0 { rng.usize(..20_000) } else { rng.usize(..100) });
    let (kind, bytes) = match rng.u8(..3) {
        0 => (BodyKind::Text, format!("{number} \"订单\"\n{padding}")),
        1 => (BodyKind::Json, format!("[{number}, 1.10,\"{padding}\"]")),
        _ => (BodyKind::Binary, format!("{number} {padding}")),
    };
    let content = Content {
        key,
        tag: rng.choice(TAGS).unwrap().map(str::to_owned),
        headers: (0..rng.u8(..3)).map(|name| (format!("h{name}"), number.to_string())).collect(),
        body: Body { kind, bytes: bytes.into() },
        ..Content::default()
    };
    let (if_exists, dedup_id) = (IfExists::Add, Some(number.to_string()));
    NewMessage {
        content,
        created_at: 0,
        due_at,
        expires_after_ms: None,
        if_exists,
        dedup_id,
        max_wait_ms: None,
    }
}

#[derive(Clone, Copy)]
enum Role {
    Producer,
    Canceller,
    Rescheduler,
    Consumer(&'static str),
    /// This load alone would never leave the embedded store's log.
    Flusher,
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    messages_made: AtomicU64,
    ids: Mutex<Vec<String>>,
}

struct Worker {
    caller: Caller,
    shared: Arc<Shared>,
    traffic: Traffic,
    recent_keys: u64,
    rng: Rng,
}

impl Worker {
    async fn run(mut self, role: Role, pause_ms: u64) {
        while !self.shared.is_over.load(Relaxed) {
            match role {
                Role::Producer => self.produce().await,
                Role::Canceller => {
                    let selection = self.selection();
                    self.caller.cancel(selection).await;
                }
                Role::Rescheduler => {
                    let (selection, to) = (self.selection(), self.new_due());
                    self.caller.reschedule(selection, to).await;
                }
                Role::Consumer(group) => self.consume(group).await,
                Role::Flusher => {
                    self.caller.cause_flush().await;
                    sleep(Duration::from_millis(self.rng.u64(..600))).await;
                }
            }
            sleep(Duration::from_millis(self.rng.u64(..pause_ms))).await;
        }
    }

    async fn produce(&mut self) {
        let mut batch: Vec<_> = (0..self.rng.u8(1..6)).map(|_| self.new_message()).collect();
        while !batch.is_empty() {
            if let Some(ids) = self.caller.publish(batch.clone()).await {
                self.shared.ids.lock().unwrap().extend(ids);
                // Now and then a repeat, as by a producer that forgot the answer.
                if self.rng.u8(..20) > 0 {
                    return;
                }
            }
            batch.retain(|message| message.dedup_id.is_some());
            sleep(Duration::from_millis(self.rng.u64(..PAUSE_MS))).await;
        }
    }

    async fn consume(&mut self, group: &str) {
        let mut receipts = self.caller.receive(group, self.rng.usize(1..60), "100ms", None).await;
        while !receipts.is_empty() {
            let some = receipts.split_off(self.rng.usize(..receipts.len()));
            let nack = |dead| Settlement::Nack { error: None, delay_ms: None, dead };
            let first = match self.rng.u8(..100) {
                // Left for the lease to end.
                0..3 => continue,
                3..5 => nack(true),
                5..15 => nack(false),
                15..20 => Settlement::Snooze { delay_ms: self.rng.i64(0..300) },
                20..25 => Settlement::Extend { lease_ms: Some(self.rng.i64(1..1000)) },
                _ => Settlement::Ack,
            };
            let is_extended = matches!(first, Settlement::Extend { .. });
            self.caller.settle(group, some.clone(), first).await;
            // Unless it was only extended, the receipt should be stale by now.
            if is_extended || self.rng.u8(..10) == 0 {
                self.caller.settle(group, some, Settlement::Ack).await;
            }
        }
    }

    fn new_message(&mut self) -> NewMessage {
        let number = self.shared.messages_made.fetch_add(1, Relaxed);
        let (key, due_at) = ((self.rng.u8(..10) > 0).then(|| self.recent_key()), self.due_time());
        let mut message = message(number, key, due_at, &mut self.rng);
        message.if_exists = match self.rng.u8(..10) {
            0 if message.content.key.is_some() => IfExists::Keep,
            1 if message.content.key.is_some() => IfExists::Replace,
            _ => IfExists::Add,
        };
        if message.if_exists == IfExists::Keep || self.rng.bool() {
            message.dedup_id = None;
        }
        if self.traffic == Traffic::Tenants {
            let tenant = self.rng.u8(..TENANTS);
            message.content.tenant = (tenant > 0).then(|| format!("tenant-{tenant}"));
            message.content.priority = self.rng.choice([0, 0, 1, MAX_PRIORITY]).unwrap();
            message.content.order_key = (self.rng.u8(..3) == 0).then(|| self.recent_key());
        }
        message
    }

    fn new_due(&mut self) -> NewDue {
        if self.rng.bool() {
            NewDue::At(self.due_time())
        } else {
            NewDue::Shift(self.rng.choice(SHIFTS_MS).unwrap())
        }
    }

    fn due_time(&mut self) -> Millis {
        now() + if self.rng.u8(..20) == 0 { YEAR_MS } else { self.rng.i64(-100..SOON_MS) }
    }

    /// Keys pass out of use, so each has a few messages, some scheduled and some due.
    fn recent_key(&mut self) -> String {
        let newest = self.shared.messages_made.load(Relaxed) / 3;
        format!("key-{}", newest.saturating_sub(self.rng.u64(..self.recent_keys)))
    }

    fn selection(&mut self) -> Selection {
        let back = self.rng.usize(..3 * self.recent_keys as usize);
        let id = self.shared.ids.lock().unwrap().iter().nth_back(back).cloned();
        let by = match id.filter(|_| self.rng.bool()) {
            Some(id) => SelectBy::Ids(vec![id]),
            None => SelectBy::Keys((0..self.rng.u8(1..3)).map(|_| self.recent_key()).collect()),
        };
        let tag = self.rng.choice(TAGS).unwrap().filter(|_| self.rng.bool());
        Selection { by, tag: tag.map(str::to_owned) }
    }
}
