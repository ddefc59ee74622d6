//! Which concurrent calls share a statement, and with it a commit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use laterq_core::*;
use laterq_remote::{Gatherer, QueueName};

use crate::consume::settled;
use crate::link::{LONGEST_CALL, Subject};
use crate::node::{Node, creating};
use crate::produce::publish_limit;
use crate::rows::unexpected;

/// With more keys, `laterq.lock_timeline` shuts out all other producers.
pub(crate) const SHARED_KEYS: usize = 100;
/// A larger call gains little by sharing, and goes side by side with others on its own connection.
const SMALL_CALL_ENTRIES: usize = 16;
const SMALL_CALL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Gatherers {
    publishes: Arc<Gatherer<Publishes>>,
    acks: Arc<Gatherer<Acks>>,
    cancels: Arc<Gatherer<Cancels>>,
}

impl Node {
    pub async fn gather_publish(
        self: &Arc<Self>,
        topic: &str,
        messages: Vec<NewMessage>,
        create: bool,
    ) -> Result<Vec<Published>> {
        let limit = publish_limit(&messages);
        let send = |node: Arc<Self>, queue: Publishes, messages: Vec<NewMessage>| async move {
            let publish = || node.publish(&queue.topic, &messages);
            creating(queue.create, publish, || node.ensure_topic(&queue.topic)).await
        };
        let queue = Publishes { topic: topic.into(), create, limit };
        self.gather(&self.gatherers.publishes, limit, queue, messages, send).await
    }

    pub async fn gather_settle(
        self: &Arc<Self>,
        subject: Subject<'_>,
        receipts: Vec<String>,
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Settled> {
        if *settlement != Settlement::Ack {
            let counted = self.settle(subject, &receipts, settlement, by).await?;
            return Ok(settled(receipts, counted));
        }
        let send = |node: Arc<Self>, queue: Acks, receipts: Vec<String>| async move {
            let subject = Subject { topic: &queue.topic, group: &queue.group };
            node.settle(subject, &receipts, &Settlement::Ack, queue.by.as_deref()).await
        };
        let (topic, group) = (subject.topic.into(), subject.group.into());
        let queue = Acks { topic, group, by: by.map(Into::into) };
        let counted =
            self.gather(&self.gatherers.acks, LONGEST_CALL, queue, receipts.clone(), send);
        Ok(settled(receipts, counted.await?))
    }

    pub async fn gather_change(
        self: &Arc<Self>,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        if let (SelectBy::Keys(keys), CANCEL) = (&selection.by, action)
            && keys.len() == 1
        {
            let (tag, by) = (selection.tag.clone(), by.map(Into::into));
            let (gatherer, queue) =
                (&self.gatherers.cancels, Cancels { topic: topic.into(), tag, by });
            let reports =
                self.gather(gatherer, LONGEST_CALL, queue, keys.clone(), Self::cancel_each);
            if let Some(report) = reports.await?.pop().flatten() {
                return Ok(report);
            }
        }
        self.change(topic, selection, action, by, false).await?.ok_or_else(|| unexpected("changed"))
    }

    /// Gives no report for a key that is left to a call of its own: a repeat, or any of a batch
    /// that matches too many messages.
    async fn cancel_each(
        self: Arc<Self>,
        queue: Cancels,
        keys: Vec<String>,
    ) -> Result<Vec<Option<ChangeReport>>> {
        let distinct: HashSet<_> = keys.iter().cloned().collect();
        let selection = Selection { by: SelectBy::Keys(Vec::from_iter(distinct)), tag: queue.tag };
        let all = self.change(&queue.topic, &selection, CANCEL, queue.by.as_deref(), true).await?;
        let Some(all) = all else { return Ok(vec![None; keys.len()]) };
        let mut reports: HashMap<_, _> =
            keys.iter().map(|key| (key.as_str(), ChangeReport::default())).collect();
        for change in all.messages {
            if let Some(report) = change.key.as_deref().and_then(|key| reports.get_mut(key)) {
                report.record(change);
            }
        }
        Ok(keys.iter().map(|key| reports.remove(key.as_str())).collect())
    }

    /// The `limit` includes the time in the queue.
    async fn gather<Name: QueueName, Sent>(
        self: &Arc<Self>,
        gatherer: &Arc<Gatherer<Name>>,
        limit: Duration,
        queue: Name,
        entries: Vec<Name::Entry>,
        send: impl Fn(Arc<Self>, Name, Vec<Name::Entry>) -> Sent + Send + 'static,
    ) -> Result<Vec<Name::Answer>>
    where
        Sent: Future<Output = Result<Vec<Name::Answer>>> + Send + 'static,
    {
        let node = self.clone();
        if entries.len() > SMALL_CALL_ENTRIES
            || entries.iter().map(Name::bytes).sum::<usize>() > SMALL_CALL_BYTES
        {
            return send(node, queue, entries).await;
        }
        let send = move |queue, entries| send(node.clone(), queue, entries);
        let answers = async { gatherer.submit(queue, entries, send)?.wait().await };
        self.link.within(limit, answers).await
    }
}

const CANCEL: ChangeAction = ChangeAction::Cancel { force: false };

#[derive(Clone, PartialEq, Eq, Hash)]
struct Publishes {
    topic: String,
    create: bool,
    /// Keeps those whose work grows with a backlog apart from the rest.
    limit: Duration,
}

impl QueueName for Publishes {
    type Entry = NewMessage;
    type Answer = Published;
    const BATCH_ENTRIES: usize = SHARED_KEYS;

    fn bytes(new: &NewMessage) -> usize {
        new.content.size()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Acks {
    topic: String,
    group: String,
    by: Option<String>,
}

impl QueueName for Acks {
    type Entry = String;
    type Answer = bool;
    const BATCH_ENTRIES: usize = 1_000;

    fn bytes(receipt: &String) -> usize {
        receipt.len()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Cancels {
    topic: String,
    tag: Option<String>,
    by: Option<String>,
}

impl QueueName for Cancels {
    type Entry = String;
    type Answer = Option<ChangeReport>;
    const BATCH_ENTRIES: usize = SHARED_KEYS;

    fn bytes(key: &String) -> usize {
        key.len()
    }
}
