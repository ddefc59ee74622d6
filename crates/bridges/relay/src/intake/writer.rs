//! Writing a batch in few calls, with the effect of its arrival order.
//!
//! Order matters only within a key. So a round is some publishes and then some cancels, and it ends
//! where a publish follows a cancel of its own key.

use std::mem::take;

use laterq_core::{Error, ErrorKind, IfExists, NewMessage, Result};
use tokio::time::sleep;

use super::cancels::Cancels;
use super::read::{Request, read};
use crate::bridge::Run;
use crate::settling::RETRY_PAUSE;
use crate::status::Side;
use crate::{Arrival, BATCH_BYTES, BATCH_MESSAGES, Recurring, Refusal, Repeat};

pub(super) struct Writer<'a> {
    run: &'a Run,
    messages: Vec<NewMessage>,
    /// The place in the batch that each message came from.
    places: Vec<usize>,
    bytes: usize,
    cancels: Cancels,
    refusals: Vec<Refusal>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a Run) -> Self {
        let (messages, places, cancels, refusals) = Default::default();
        Self { run, messages, places, bytes: 0, cancels, refusals }
    }

    /// Returns once all is durable or refused, however long the store is away.
    pub async fn write(mut self, batch: Vec<Result<Arrival, String>>) -> Vec<Refusal> {
        let Run { engine, bridge, .. } = self.run;
        let now = engine.now();
        for (index, arrival) in batch.into_iter().enumerate() {
            match arrival.and_then(|arrival| read(arrival, bridge, engine.limits(), now)) {
                Ok(Request::Publish(message, None)) => self.add(index, message).await,
                Ok(Request::Publish(first, Some(repeat))) => {
                    for copy in copies(first, repeat) {
                        self.add(index, copy).await;
                    }
                }
                Ok(Request::Cancel(cancel)) => self.cancels.push(cancel),
                Ok(Request::Schedule(recurring)) => self.put_schedule(index, &recurring).await,
                Err(reason) => self.refusals.push(Refusal { index, reason }),
            }
        }
        self.end_round().await;
        self.refusals.sort_by_key(|refusal| refusal.index);
        self.refusals.dedup_by_key(|refusal| refusal.index);
        self.refusals
    }

    async fn add(&mut self, index: usize, message: NewMessage) {
        let is_full = self.messages.len() >= BATCH_MESSAGES || self.bytes >= BATCH_BYTES;
        if is_full || message.content.key.as_ref().is_some_and(|key| self.cancels.has(key)) {
            self.end_round().await;
        }
        self.bytes += message.content.size();
        self.messages.push(message);
        self.places.push(index);
    }

    async fn end_round(&mut self) {
        let (messages, places) = (take(&mut self.messages), take(&mut self.places));
        self.bytes = 0;
        if !messages.is_empty() && self.publish(&messages).await.is_err() {
            // The store refuses one of them, and must say which.
            for (message, index) in messages.into_iter().zip(places) {
                if let Err(error) = self.publish(&[message]).await {
                    self.refusals.push(Refusal { index, reason: error.detail });
                }
            }
        }
        let cancels = take(&mut self.cancels);
        if !cancels.is_empty() {
            _ = persist(self.run, |_| false, || cancels.apply(self.run)).await;
        }
    }

    async fn publish(&self, messages: &[NewMessage]) -> Result<()> {
        let Run { engine, bridge, .. } = self.run;
        let publish = || engine.store_messages(&bridge.settings.topic, messages.to_vec());
        persist(self.run, is_bad_input, publish).await.map(drop)
    }

    async fn put_schedule(&mut self, index: usize, Recurring { name, settings }: &Recurring) {
        self.end_round().await;
        let Run { engine, bridge, .. } = self.run;
        let put = || engine.put_schedule(&bridge.settings.topic, name, settings.clone());
        // A full quota of schedules does not pass with time.
        let is_final = |error: &Error| is_bad_input(error) || error.kind == ErrorKind::Overloaded;
        if let Err(error) = persist(self.run, is_final, put).await {
            self.refusals.push(Refusal { index, reason: error.detail });
        }
    }
}

fn copies(first: NewMessage, repeat: Repeat) -> impl Iterator<Item = NewMessage> {
    (0..=repeat.times).map(move |number| {
        let mut copy = first.clone();
        if number > 0 {
            copy.due_at += repeat.period_ms * i64::from(number);
            copy.dedup_id = copy.dedup_id.map(|id| format!("{id}#{number}"));
            // Or each copy would replace the one before, or give way to it.
            copy.if_exists = IfExists::Add;
        }
        copy
    })
}

fn is_bad_input(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::TooLarge)
}

/// Calls the store until it succeeds, or fails in a way that `is_final`.
async fn persist<T, F: Future<Output = Result<T>>>(
    run: &Run,
    is_final: impl Fn(&Error) -> bool,
    call: impl Fn() -> F,
) -> Result<T> {
    let (store, topic) = (run.engine.store(), &run.bridge.settings.topic);
    loop {
        match call().await {
            Err(error) if !is_final(&error) => {
                // The bridge's settings declare the topic, so it is made without `auto_create` too.
                if error.kind == ErrorKind::NotFound
                    && store.put_topic(topic, store.topic_defaults()).await.is_ok()
                {
                    continue;
                }
                run.status.failing(Side::Writing, &error.detail);
                sleep(RETRY_PAUSE).await;
            }
            answer => {
                run.status.working(Side::Writing);
                return answer;
            }
        }
    }
}
