//! Storing a connection's sends in their order, many to a call.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use laterq_core::{Error, Published};
use laterq_engine::{CheckedMessage, Topic, if_found};
use tokio::sync::mpsc;

use super::Sending;
use crate::answer::Answer;
use crate::consume::Registry;
use crate::names;
use crate::outgoing::{MAX_IN_FLIGHT, Responder};
use crate::queues::ordering_queue;

type Waiting = (Sending, Responder);

/// Its queue is bounded by the permits that the responders hold.
pub(crate) struct Publisher(mpsc::UnboundedSender<Waiting>);

impl Publisher {
    /// The future does the work, and ends once the publisher is dropped and all is stored.
    pub fn new(registry: Arc<Registry>, broker: String) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Waiting>();
        let work = async move {
            loop {
                // What arrives while the store syncs makes the next round.
                let mut round = Vec::new();
                if receiver.recv_many(&mut round, MAX_IN_FLIGHT).await == 0 {
                    return;
                }
                let mut by_topic = HashMap::<_, Vec<_>>::new();
                for waiting in round {
                    // A call stores its messages under the name of one token.
                    let topic = &waiting.0.topic;
                    let sender = (topic.name().to_owned(), topic.by().map(str::to_owned));
                    by_topic.entry(sender).or_default().push(waiting);
                }
                let topics = by_topic.into_values();
                join_all(topics.map(|sends| publish(&registry, &broker, sends))).await;
            }
        };
        (Self(sender), work)
    }

    pub fn queue(&self, sending: Sending) -> Answer {
        let sender = self.0.clone();
        Answer::Queued(Box::new(move |responder| _ = sender.send((sending, responder))))
    }
}

async fn publish(registry: &Registry, broker: &str, mut sends: Vec<Waiting>) {
    let counts: Vec<_> = sends.iter().map(|(sending, _)| sending.messages.len()).collect();
    let mut messages = Vec::with_capacity(counts.iter().sum());
    for (sending, _) in &mut sends {
        messages.append(&mut sending.messages);
    }
    let mut published = Vec::with_capacity(messages.len());
    let failure = store(&sends[0].0.topic, registry, messages, &mut published).await.err();
    let mut start = 0;
    for ((sending, responder), count) in sends.into_iter().zip(counts) {
        let unanswered = || Error::unavailable("the store did not answer for the message");
        match published.get(start..start + count) {
            Some(published) => sending.answer(broker, published, responder),
            None => responder.send(Err(failure.clone().unwrap_or_else(unanswered).into())),
        }
        start += count;
    }
}

/// No call to the store is larger than a request over HTTP could make it.
pub(crate) async fn store(
    topic: &Topic<'_>,
    registry: &Registry,
    mut messages: Vec<CheckedMessage>,
    published: &mut Vec<Published>,
) -> laterq_core::Result<()> {
    let (engine, limits) = (&registry.engine, registry.engine.limits());
    // A topic that nobody consumes keeps everything, and some clients trace by default.
    if topic.name() == names::TRACES
        && if_found(engine.own_topic(names::TRACES)?.info().await)?.is_none()
    {
        let detail = "traces: are kept only once their topic exists; PUT a group on it, or turn off enableMsgTrace";
        return Err(Error::invalid(detail));
    }
    let is_delayed_in_queue =
        |it: &CheckedMessage| it.due_at > it.created_at && ordering_queue(&it.content).is_some();
    if messages.iter().any(is_delayed_in_queue)
        && !registry.orderly.contains(engine, topic.name()).await
    {
        messages
            .iter_mut()
            .filter(|it| is_delayed_in_queue(it))
            .for_each(CheckedMessage::clear_order_key);
    }
    let mut messages = messages.into_iter().peekable();
    while let Some(first) = messages.next() {
        let (mut bytes, mut call) = (first.content.size(), vec![first]);
        while let Some(next) = messages.next_if(|next| {
            call.len() < limits.array_entries && bytes + next.content.size() <= limits.request_bytes
        }) {
            bytes += next.content.size();
            call.push(next);
        }
        published.extend(topic.publish_checked(call).await?);
    }
    Ok(())
}
