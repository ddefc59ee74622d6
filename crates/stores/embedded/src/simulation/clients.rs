//! Producers and consumers whose calls overlap, and are logged for the history checker.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use laterq_core::*;
use laterq_testkit::history::{Event, History, Outcome, Started};

pub(super) const TOPIC: &str = "orders";
pub(super) const GROUPS: [&str; 2] = ["plain", "ordered"];
/// The unit of delays, leases and clock steps.
pub(super) const TICK_MS: i64 = 100;
pub(super) const YEAR_MS: i64 = 365 * 86_400_000;

const MOST_IN_FLIGHT: usize = 6;

pub(super) struct Clients {
    pub history: History,
    /// A planted bug: a settlement goes to the message's latest delivery, whatever its receipt.
    pub ignores_receipts: bool,
    /// Some messages have a tenant or a priority.
    pub has_lanes: bool,
    groups: &'static [&'static str],
    keys: u32,
    sent: u32,
    in_flight: Vec<Call>,
    ids: Vec<String>,
    /// Publishes with a `dedup_id` that got no answer.
    to_repeat: Vec<NewMessage>,
    held: HashMap<String, Vec<String>>,
    /// By receipt, the id of its message; and by group and id, the latest receipt.
    receipts: (HashMap<String, String>, HashMap<(String, String), String>),
}

struct Call {
    started: Started,
    /// What is logged if no reply comes.
    unanswered: Event,
    reply: Pin<Box<dyn Future<Output = Event> + Send>>,
}

impl Clients {
    pub fn new(history: History, groups: &'static [&'static str]) -> Self {
        let (ignores_receipts, sent, in_flight, ids, to_repeat, held, receipts) =
            Default::default();
        let keys = [3, 12, 100][fastrand::usize(..3)];
        Self {
            history,
            ignores_receipts,
            has_lanes: fastrand::u8(..3) == 0,
            groups,
            keys,
            sent,
            in_flight,
            ids,
            to_repeat,
            held,
            receipts,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn start_random_call(&mut self, store: &Arc<dyn Store>) {
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            return;
        }
        let (now, group) =
            (store.now().millis(), self.groups[fastrand::usize(..self.groups.len())]);
        let call = match fastrand::u8(..20) {
            0..6 => {
                let messages = (0..fastrand::u8(1..4)).map(|_| self.message(now)).collect();
                Event::Publish { messages, outcome: Outcome::Unknown }
            }
            6..8 => Event::Cancel { selection: self.selection(), outcome: Outcome::Unknown },
            8..10 => {
                let (selection, to) = (self.selection(), NewDue::At(due_time(now)));
                Event::Reschedule { selection, to, outcome: Outcome::Unknown }
            }
            10..15 => receive(group),
            _ => {
                let held = self.held.entry(group.into()).or_default();
                let picked =
                    |_| (!held.is_empty()).then(|| held.remove(fastrand::usize(..held.len())));
                let receipts: Vec<_> = (0..fastrand::u8(1..4)).filter_map(picked).collect();
                // Some receipts are used again, when they are stale or after an extension.
                held.extend(receipts.iter().filter(|_| fastrand::u8(..5) == 0).cloned());
                settle(group, receipts, settlement())
            }
        };
        self.start(store, call);
    }

    pub fn start(&mut self, store: &Arc<dyn Store>, call: Event) {
        let mut swapped = None;
        if let (true, Event::Settle { group, receipts, .. }) = (self.ignores_receipts, &call) {
            let (ids, latest) = &self.receipts;
            swapped = Some(
                receipts
                    .iter()
                    .map(|it| latest[&(group.clone(), ids[it].clone())].clone())
                    .collect(),
            );
        }
        let reply = Box::pin(perform(store.clone(), call.clone(), swapped));
        self.in_flight.push(Call { started: self.history.start(), unanswered: call, reply });
    }

    /// Lets some of the calls go on, in a random order, and returns those that have ended.
    pub fn poll(&mut self) -> Vec<Event> {
        fastrand::shuffle(&mut self.in_flight);
        let mut ended = Vec::new();
        for mut call in std::mem::take(&mut self.in_flight) {
            let mut poll = || call.reply.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            match (fastrand::u8(..5) > 0).then(&mut poll) {
                Some(Poll::Ready(event)) => {
                    self.end(call.started, event.clone());
                    ended.push(event);
                }
                _ => self.in_flight.push(call),
            }
        }
        ended
    }

    /// Gives up on this many calls at most.
    pub fn abandon(&mut self, calls: usize) {
        for call in self.in_flight.split_off(self.in_flight.len().saturating_sub(calls)) {
            self.end(call.started, call.unanswered);
        }
    }

    pub fn message(&mut self, now: Millis) -> NewMessage {
        if let Some(again) = self.to_repeat.pop() {
            return again;
        }
        self.sent += 1;
        let padding = "-".repeat([0, 0, 40, 700][fastrand::usize(..4)]);
        let key = (fastrand::u8(..5) > 0).then(|| self.key());
        let if_exists = match (&key, fastrand::u8(..10)) {
            (Some(_), 0) => IfExists::Keep,
            (Some(_), 1) => IfExists::Replace,
            _ => IfExists::Add,
        };
        let dedup_id =
            (if_exists != IfExists::Keep && fastrand::bool()).then(|| self.sent.to_string());
        let body = Body::text(format!("{}{padding}", self.sent));
        let mut content = Content { key, body, ..Default::default() };
        if self.has_lanes && fastrand::bool() {
            content.tenant = fastrand::bool().then(|| format!("tenant-{}", fastrand::u8(..3)));
            content.priority = fastrand::u8(..2);
        }
        let (created_at, due_at) = (now, due_time(now));
        NewMessage {
            content,
            created_at,
            due_at,
            expires_after_ms: None,
            if_exists,
            dedup_id,
            max_wait_ms: None,
        }
    }

    fn end(&mut self, started: Started, event: Event) {
        match &event {
            Event::Publish { outcome: Outcome::Succeeded(answers), .. } => {
                self.ids.extend(answers.iter().map(|answer| answer.id.clone()));
            }
            Event::Publish { messages, outcome: Outcome::Unknown } => {
                self.to_repeat.extend(messages.iter().filter(|it| it.dedup_id.is_some()).cloned());
            }
            Event::Receive { group, outcome: Outcome::Succeeded(deliveries) } => {
                for Delivery { message, receipt, .. } in deliveries {
                    self.held.entry(group.clone()).or_default().push(receipt.clone());
                    self.receipts.0.insert(receipt.clone(), message.id.clone());
                    self.receipts.1.insert((group.clone(), message.id.clone()), receipt.clone());
                }
            }
            _ => {}
        }
        self.history.record(started, event);
    }

    fn selection(&self) -> Selection {
        let by = match self.ids.iter().rev().nth(fastrand::usize(..12)) {
            Some(id) if fastrand::bool() => SelectBy::Ids(vec![id.clone()]),
            _ => SelectBy::Keys(vec![self.key()]),
        };
        Selection { by, tag: None }
    }

    fn key(&self) -> String {
        format!("key-{}", fastrand::u32(..self.keys))
    }
}

pub(super) fn receive(group: &str) -> Event {
    Event::Receive { group: group.into(), outcome: Outcome::Unknown }
}

pub(super) fn settle(group: &str, receipts: Vec<String>, how: Settlement) -> Event {
    Event::Settle { group: group.into(), receipts, how, outcome: Outcome::Unknown }
}

/// Makes the call that `event` describes, and fills in its outcome.
async fn perform(store: Arc<dyn Store>, mut event: Event, swapped: Option<Vec<String>>) -> Event {
    match &mut event {
        Event::Publish { messages, outcome } => {
            *outcome = match store.publish(TOPIC, messages.clone(), false).await {
                Err(error) if error.kind == ErrorKind::StorageFull => Outcome::Failed,
                reply => outcome_of(reply),
            };
        }
        Event::Cancel { selection, outcome } => {
            *outcome = outcome_of(store.cancel(TOPIC, selection, false).await);
        }
        Event::Reschedule { selection, to, outcome } => {
            let action = ChangeAction::Reschedule { to: *to, mark: None };
            *outcome = outcome_of(store.change(TOPIC, selection, action, None).await);
        }
        Event::Receive { group, outcome } => {
            let request = Receive::up_to(fastrand::usize(1..8));
            *outcome =
                outcome_of(store.receive(TOPIC, group, request).await.map(|it| it.deliveries));
        }
        Event::Settle { group, receipts, how, outcome } => {
            let used = swapped.unwrap_or_else(|| receipts.clone());
            let settled = store.settle(TOPIC, group, used.clone(), how).await.map(|settled| {
                let stale = receipts.iter().zip(&used).filter(|it| settled.stale.contains(it.1));
                Settled { stale: stale.map(|it| it.0.clone()).collect(), done: settled.done }
            });
            *outcome = outcome_of(settled);
        }
        Event::Restart => unreachable!("a restart is no call"),
    }
    event
}

fn outcome_of<T>(reply: Result<T>) -> Outcome<T> {
    match reply {
        Ok(reply) => Outcome::Succeeded(reply),
        Err(Error { kind: ErrorKind::Unavailable | ErrorKind::StorageFull, .. }) => {
            Outcome::Unknown
        }
        Err(error) => panic!("a sound call was refused: {error}"),
    }
}

fn due_time(now: Millis) -> Millis {
    match fastrand::u8(..16) {
        0 => now + 5 * YEAR_MS,
        _ => now + fastrand::i64(-2..8) * TICK_MS,
    }
}

fn settlement() -> Settlement {
    match fastrand::u8(..12) {
        0 | 1 => Settlement::Nack { error: None, delay_ms: None, dead: fastrand::u8(..4) == 0 },
        2 => Settlement::Snooze { delay_ms: TICK_MS },
        3 => Settlement::Extend { lease_ms: Some(5 * TICK_MS) },
        _ => Settlement::Ack,
    }
}
