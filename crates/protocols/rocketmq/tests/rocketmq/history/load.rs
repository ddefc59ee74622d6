//! Sends and recalls by the Java client. It cannot cancel by key or replace, so those go over HTTP.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{Scope, sleep};
use std::time::Duration;

use fastrand::Rng;
use laterq_core::*;
use laterq_faults::SystemClock;
use laterq_testkit::history::{Event, History, Outcome};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::driver::{Client, Jvm};
use crate::node::{Json, Node, try_http};

pub const TOPIC: &str = "history";
pub const LONGEST_DELAY: Duration = Duration::from_millis(1_500);
const CALLERS: usize = 3;
/// Of each caller, after each call.
const PAUSE: Duration = Duration::from_millis(40);

pub struct Load<'a> {
    /// How many different tags it sends.
    pub tags: AtomicUsize,
    pub succeeded: AtomicU64,
    pub replaced: AtomicU64,
    history: &'a History,
    /// The Java client and the URL of each node.
    nodes: Vec<(Client<'a>, String)>,
    calls: AtomicU64,
}

/// What a recall needs.
struct Sent {
    id: String,
    handle: Value,
    /// A handle is good only for the node that gave it.
    node: usize,
}

pub fn tag(number: usize) -> String {
    format!("t{number}")
}

pub fn due_time_in(body: &str) -> Millis {
    body.rsplit(' ').next().unwrap().parse().unwrap()
}

impl<'a> Load<'a> {
    pub fn new(history: &'a History, jvm: &'a Jvm, nodes: &[Node]) -> Self {
        let nodes = nodes.iter().map(|it| (jvm.client(it, json!({})), it.server.url())).collect();
        let (succeeded, replaced, calls) = Default::default();
        Self { tags: AtomicUsize::new(1), succeeded, replaced, history, nodes, calls }
    }

    /// It runs until the guard is dropped.
    pub fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, rng: &mut Rng) -> DropGuard {
        let stopped = CancellationToken::new();
        for _ in 0..CALLERS {
            let (mut rng, stopped, mut latest) = (rng.fork(), stopped.clone(), None);
            scope.spawn(move || {
                while !stopped.is_cancelled() {
                    self.call(&mut rng, &mut latest);
                    sleep(PAUSE);
                }
            });
        }
        stopped.drop_guard()
    }

    fn call(&self, rng: &mut Rng, latest: &mut Option<Sent>) {
        let (number, node) = (self.calls.fetch_add(1, Relaxed), rng.usize(..self.nodes.len()));
        // Keys move on, since a cancel with an unknown outcome excuses every later loss on its key.
        let key = format!("k{}", number / 8 + rng.u64(..3));
        // A third go to the newest tag, however many there are.
        let tags = self.tags.load(Relaxed);
        let tag = tag(if rng.u8(..3) == 0 { tags - 1 } else { rng.usize(..tags) });
        let due_at = SystemClock.now().millis() + rng.i64(0..LONGEST_DELAY.as_millis() as i64);
        let body = Body::text(format!("{number} due {due_at}"));
        let content =
            Content { key: Some(key.clone()), tag: Some(tag), body, ..Content::default() };
        let message = NewMessage { content, due_at, ..NewMessage::default() };

        let started = self.history.start();
        let event = match (rng.u8(..10), latest.take()) {
            (0, Some(sent)) => self.recall(sent),
            (1, _) => self.cancel(node, key),
            (2 | 3, _) => {
                self.replace(node, NewMessage { if_exists: IfExists::Replace, ..message })
            }
            _ => self.send(node, message, latest),
        };
        self.history.record(started, event);
    }

    fn send(&self, node: usize, message: NewMessage, latest: &mut Option<Sent>) -> Event {
        let Content { key, tag, body, .. } = &message.content;
        let body = str::from_utf8(&body.bytes).unwrap();
        let fields =
            json!({"body": body, "keys": key, "tag": tag, "setDeliverTimeMs": message.due_at});
        // With a queue selector the client does not try again, which could store it twice.
        let command = json!({"op": "orderly", "topic": TOPIC, "messages": [fields]});
        let outcome = self.outcome(self.nodes[node].0.attempt(command).ok(), |reply| {
            assert_eq!(reply["statuses"], json!(["SEND_OK"]));
            let (id, handle) = (reply["offsetMsgIds"][0].text(), &reply["recallHandles"][0]);
            *latest = (handle != "").then(|| Sent { id: id.into(), handle: handle.clone(), node });
            vec![Published {
                id: id.into(),
                due_at: message.due_at,
                outcome: PublishOutcome::Created,
            }]
        });
        Event::Publish { messages: vec![message], outcome }
    }

    fn recall(&self, Sent { id, handle, node }: Sent) -> Event {
        let command =
            json!({"op": "recallLater", "topic": TOPIC, "handle": handle, "messages": []});
        let changes = match self.nodes[node].0.attempt(command) {
            Ok(_) => Some(vec![(id.clone(), ChangeOutcome::Cancelled)]),
            Err(it) if it.contains("already due") => {
                Some(vec![(id.clone(), ChangeOutcome::TooLate)])
            }
            Err(it) if it.contains("no longer stored") => Some(Vec::new()),
            Err(_) => None,
        };
        self.cancelled(SelectBy::Ids(vec![id]), changes)
    }

    fn cancel(&self, node: usize, key: String) -> Event {
        let changes = self.post(node, "cancel", json!({"keys": [key]})).map(|reply| {
            let outcome = |change: &Value| match change["outcome"].text() {
                "cancelled" => ChangeOutcome::Cancelled,
                "too_late" => ChangeOutcome::TooLate,
                "already_cancelled" => ChangeOutcome::AlreadyCancelled,
                other => panic!("a cancel answered {other}"),
            };
            let listed = reply["messages"].list();
            listed.iter().map(|it| (it["id"].text().to_owned(), outcome(it))).collect()
        });
        self.cancelled(SelectBy::Keys(vec![key]), changes)
    }

    fn replace(&self, node: usize, message: NewMessage) -> Event {
        let (Content { key, tag, body, .. }, due_at) = (&message.content, message.due_at);
        let body = str::from_utf8(&body.bytes).unwrap();
        let fields = json!({"body": body, "key": key, "tag": tag, "due_at_ms": due_at, "if_exists": "replace"});
        let outcome = self.outcome(self.post(node, "messages", fields), |reply| {
            let has_replaced = reply["outcome"] == "replaced";
            self.replaced.fetch_add(has_replaced.into(), Relaxed);
            let outcome =
                if has_replaced { PublishOutcome::Replaced } else { PublishOutcome::Created };
            vec![Published { id: reply["id"].text().into(), due_at, outcome }]
        });
        Event::Publish { messages: vec![message], outcome }
    }

    fn cancelled(&self, by: SelectBy, changes: Option<Vec<(String, ChangeOutcome)>>) -> Event {
        let outcome = self.outcome(changes, |changes| {
            let mut report = ChangeReport::default();
            for (id, outcome) in changes {
                report.record(Change { id, outcome, key: None, tag: None, due_at: 0 });
            }
            report
        });
        Event::Cancel { selection: Selection { by, tag: None }, outcome }
    }

    fn post(&self, node: usize, what: &str, body: Value) -> Option<Value> {
        let reply = try_http(&self.nodes[node].1, &format!("POST topics/{TOPIC}/{what}"), body);
        reply.ok().filter(|reply| reply.is_object() && reply["code"].is_null())
    }

    fn outcome<T, U>(&self, reply: Option<T>, read: impl FnOnce(T) -> U) -> Outcome<U> {
        self.succeeded.fetch_add(reply.is_some().into(), Relaxed);
        reply.map_or(Outcome::Unknown, |reply| Outcome::Succeeded(read(reply)))
    }
}
