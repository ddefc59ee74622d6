//! Calls through the client, each of which goes into the history.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use laterq_client::{Client, Error, Nack, Receive, Topic};
use laterq_core::{NewDue, NewMessage, Selection, Settled, Settlement, format_duration};
use laterq_testkit::history::{Event, History, Outcome};
use tokio::sync::watch;

use crate::convert;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(1);
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const TOPIC: &str = "faults";

/// One server process, or the nodes of a fleet.
#[derive(Clone)]
pub struct Address(Vec<Arc<Node>>);

impl Address {
    /// Of a server on the embedded store.
    pub fn new(url: String) -> Self {
        Self(vec![Node::new(url, false, CALL_TIMEOUT)])
    }

    pub(crate) fn of_fleet(urls: impl Iterator<Item = String>) -> Self {
        Self(urls.map(|url| Node::new(url, true, CALL_TIMEOUT)).collect())
    }

    pub fn url(&self) -> &str {
        &self.0[0].url
    }

    /// How many calls have succeeded on a node.
    pub(crate) fn answers(&self, index: usize) -> u64 {
        self.0[index].answers.load(Relaxed)
    }
}

#[derive(Clone)]
pub struct Caller {
    pub(crate) history: History,
    address: watch::Receiver<Option<Address>>,
}

impl Caller {
    pub fn new(history: History, address: watch::Receiver<Option<Address>>) -> Self {
        Self { history, address }
    }

    /// For calls that have to succeed, so they outwait a stall of the machine. It follows no restart.
    pub fn patient(&self) -> Self {
        let Address(nodes) = self.address.borrow().clone().expect("a server is running");
        let nodes = nodes.iter().map(|it| Node::new(it.url.clone(), it.has_remote_store, PATIENCE));
        Self::new(self.history.clone(), watch::channel(Some(Address(nodes.collect()))).1)
    }

    /// For calls outside the history.
    pub(crate) async fn topic(&self) -> Topic {
        self.node().await.topic()
    }

    /// The ids, if the call succeeded.
    pub async fn publish(&self, messages: Vec<NewMessage>) -> Option<Vec<String>> {
        let batch: Vec<_> = messages.iter().map(convert::message).collect();
        let (node, started) = (self.node().await, self.history.start());
        let reply = node.topic().send_batch(&batch).await;
        let ids = reply.as_ref().ok().map(|sent| sent.iter().map(|it| it.id.clone()).collect());
        let outcome =
            node.outcome(reply, |sent| sent.into_iter().map(convert::published).collect());
        self.history.record(started, Event::Publish { messages, outcome });
        ids
    }

    pub async fn cancel(&self, selection: Selection) {
        let (node, started) = (self.node().await, self.history.start());
        let reply = node.topic().cancel(convert::selection(&selection)).await;
        let outcome =
            node.outcome(reply, |it| convert::report(it.cancelled, it.too_late, it.messages));
        self.history.record(started, Event::Cancel { selection, outcome });
    }

    pub async fn reschedule(&self, selection: Selection, to: NewDue) {
        let (node, started) = (self.node().await, self.history.start());
        let reply = node.topic().reschedule(convert::selection(&selection), convert::due(to)).await;
        let outcome =
            node.outcome(reply, |it| convert::report(it.rescheduled, it.too_late, it.messages));
        self.history.record(started, Event::Reschedule { selection, to, outcome });
    }

    /// The receipts.
    pub async fn receive(
        &self,
        group: &str,
        max: usize,
        wait: &str,
        lease: Option<&str>,
    ) -> Vec<String> {
        let receive = lease.into_iter().fold(Receive::new().max(max).wait(wait), Receive::lease);
        let (node, started) = (self.node().await, self.history.start());
        let reply = node.topic().group(group).receive(receive).await;
        let receipts = reply.iter().flatten().map(|it| it.receipt.clone()).collect();
        let outcome = node.outcome(reply, |due| due.into_iter().map(convert::delivery).collect());
        self.history.record(started, Event::Receive { group: group.to_owned(), outcome });
        receipts
    }

    pub async fn settle(&self, group: &str, receipts: Vec<String>, how: Settlement) {
        if receipts.is_empty() {
            return;
        }
        let (node, started) = (self.node().await, self.history.start());
        let handle = node.topic().group(group);
        let reply = match how {
            Settlement::Ack => handle.ack(&receipts).await,
            Settlement::Nack { dead, .. } => handle.nack(&receipts, Nack::new().dead(dead)).await,
            Settlement::Snooze { delay_ms } => {
                handle.snooze(&receipts, format_duration(delay_ms)).await
            }
            Settlement::Extend { lease_ms } => {
                handle.extend(&receipts, format_duration(lease_ms.unwrap())).await
            }
        };
        let outcome = node.outcome(reply, |it| Settled { done: it.done, stale: it.stale });
        let group = group.to_owned();
        self.history.record(started, Event::Settle { group, receipts, how, outcome });
    }

    /// Begins a backup, which makes the store write its memory to a file, and later merge files.
    pub async fn cause_flush(&self) {
        let node = self.node().await;
        if !node.has_remote_store {
            node.outcome(node.client.backup().await, drop);
        }
    }

    /// Picks one at random, and waits out a restart.
    async fn node(&self) -> Arc<Node> {
        let mut address = self.address.clone();
        let address = address.wait_for(Option::is_some).await.unwrap();
        fastrand::choice(&address.as_ref().unwrap().0).unwrap().clone()
    }
}

struct Node {
    url: String,
    client: Client,
    has_remote_store: bool,
    answers: AtomicU64,
}

impl Node {
    fn new(url: String, has_remote_store: bool, timeout: Duration) -> Arc<Self> {
        let client = Client::builder(&url).timeout(timeout).build().unwrap();
        Arc::new(Self { url, client, has_remote_store, answers: AtomicU64::new(0) })
    }

    fn topic(&self) -> Topic {
        self.client.topic(TOPIC)
    }

    fn outcome<T, U>(&self, reply: Result<T, Error>, convert: impl FnOnce(T) -> U) -> Outcome<U> {
        self.answers.fetch_add(reply.is_ok().into(), Relaxed);
        match reply {
            Ok(reply) => Outcome::Succeeded(convert(reply)),
            Err(Error::NoAnswer { .. }) => Outcome::Unknown,
            Err(Error::Unreachable { .. }) => Outcome::Failed,
            Err(error) if error.status() == Some(429) => Outcome::Failed,
            Err(error) if error.status() == Some(503) && self.has_remote_store => Outcome::Unknown,
            Err(error) => panic!("no fault explains this: {error:?}"),
        }
    }
}
