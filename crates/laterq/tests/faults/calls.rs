//! Calls through the client, each of which goes into the history.

use std::time::Duration;

use laterq_client::{Client, Due, Error, Nack, Receive, Time, Topic};
use laterq_core::{Millis, NewMessage, Selection, Settled, Settlement, format_duration};
use laterq_testkit::history::{Event, History, Outcome};
use tokio::sync::watch;

use crate::convert;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(1);
const TOPIC: &str = "faults";

/// One server process.
#[derive(Clone)]
pub struct Address {
    pub url: String,
    client: Client,
}

impl Address {
    pub fn new(url: String) -> Self {
        Self { client: Client::builder(&url).timeout(CALL_TIMEOUT).build().unwrap(), url }
    }
}

#[derive(Clone)]
pub struct Caller {
    history: History,
    address: watch::Receiver<Option<Address>>,
}

impl Caller {
    pub fn new(history: History, address: watch::Receiver<Option<Address>>) -> Self {
        Self { history, address }
    }

    /// For calls outside the history, which have to succeed.
    pub async fn patient_topic(&self) -> Topic {
        Client::new(self.address().await.url).unwrap().topic(TOPIC)
    }

    /// The ids, if the call succeeded.
    pub async fn publish(&self, messages: Vec<NewMessage>) -> Option<Vec<String>> {
        let batch: Vec<_> = messages.iter().map(convert::message).collect();
        let (topic, started) = (self.topic().await, self.history.start());
        let reply = topic.send_batch(&batch).await;
        let ids = reply.as_ref().ok().map(|sent| sent.iter().map(|it| it.id.clone()).collect());
        let outcome = outcome(reply, |sent| sent.into_iter().map(convert::published).collect());
        self.history.record(started, Event::Publish { messages, outcome });
        ids
    }

    pub async fn cancel(&self, selection: Selection) {
        let (topic, started) = (self.topic().await, self.history.start());
        let reply = topic.cancel(convert::selection(&selection)).await;
        let outcome = outcome(reply, |it| convert::report(it.cancelled, it.too_late, it.messages));
        self.history.record(started, Event::Cancel { selection, outcome });
    }

    pub async fn reschedule(&self, selection: Selection, due_at: Millis) {
        let (topic, started) = (self.topic().await, self.history.start());
        let due = Due::at(Time::from_millis(due_at));
        let reply = topic.reschedule(convert::selection(&selection), due).await;
        let outcome =
            outcome(reply, |it| convert::report(it.rescheduled, it.too_late, it.messages));
        self.history.record(started, Event::Reschedule { selection, due_at, outcome });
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
        let (topic, started) = (self.topic().await, self.history.start());
        let reply = topic.group(group).receive(receive).await;
        let receipts = reply.iter().flatten().map(|it| it.receipt.clone()).collect();
        let outcome = outcome(reply, |due| due.into_iter().map(convert::delivery).collect());
        self.history.record(started, Event::Receive { group: group.to_owned(), outcome });
        receipts
    }

    pub async fn settle(&self, group: &str, receipts: Vec<String>, how: Settlement) {
        if receipts.is_empty() {
            return;
        }
        let (handle, started) = (self.topic().await.group(group), self.history.start());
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
        let outcome = outcome(reply, |it| Settled { done: it.done, stale: it.stale });
        let group = group.to_owned();
        self.history.record(started, Event::Settle { group, receipts, how, outcome });
    }

    /// Begins a backup, which makes the store write its memory to a file, and later merge files.
    pub async fn cause_flush(&self) {
        outcome(self.address().await.client.backup().await, drop);
    }

    async fn topic(&self) -> Topic {
        self.address().await.client.topic(TOPIC)
    }

    /// Waits out a restart.
    async fn address(&self) -> Address {
        let mut address = self.address.clone();
        address.wait_for(Option::is_some).await.unwrap().clone().unwrap()
    }
}

fn outcome<T, U>(reply: Result<T, Error>, convert: impl FnOnce(T) -> U) -> Outcome<U> {
    match reply {
        Ok(reply) => Outcome::Succeeded(convert(reply)),
        Err(Error::NoAnswer { .. }) => Outcome::Unknown,
        Err(Error::Unreachable { .. }) => Outcome::Failed,
        Err(error) if error.status() == Some(429) => Outcome::Failed,
        Err(error) => panic!("no kill or pause explains this: {error:?}"),
    }
}
