//! Receiving, delivering, renewing and settling, all at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use laterq_core::{Delivery, Error, ErrorKind, MAX_WAIT_MS, Receive, Result, Settlement};
use laterq_engine::Engine;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Sink;
use crate::attempts::Attempts;
use crate::settling::{Consumer, RETRY_PAUSE, Settling};

/// Long enough for a renewal to outlast a stall of the disk.
const MIN_LEASE_MS: i64 = 5_000;
const RENEWALS_PER_LEASE: u64 = 3;
const MAX_PER_RECEIVE: usize = 1_000;
/// With this many results waiting to be written, the relay takes no more messages.
const MAX_UNSETTLED: usize = 1_000;

pub struct Relay {
    pub engine: Engine,
    pub topic: String,
    pub group: String,
    pub sink: Arc<dyn Sink>,
    /// The most attempts at a time.
    pub concurrency: usize,
    /// How long messages stay with a node that has died; taken as 5 s if it is less.
    pub lease_ms: i64,
}

impl Relay {
    /// Delivers until `drain`, then takes no more messages and returns when all are settled.
    ///
    /// `abandon` cuts that short: attempts under way are dropped, and their messages handed back
    /// with no attempt spent.
    pub async fn run(&self, drain: impl Future<Output = ()>, abandon: impl Future<Output = ()>) {
        let (mut drain, mut abandon) = (pin!(drain), pin!(abandon));
        let mut draining = false;
        let mut receiving: Option<BoxFuture<'_, Result<Vec<Delivery>>>> = None;
        let mut attempts = Attempts::default();
        let Self { engine, topic, group, .. } = self;
        let mut settling = Settling::new(Consumer { engine, topic, group });
        let mut renew_at = Instant::now();
        let mut failure = None;

        while !(draining && attempts.is_empty() && settling.is_idle()) {
            let room = self.concurrency.saturating_sub(attempts.len());
            if !draining && receiving.is_none() && room > 0 && settling.backlog() < MAX_UNSETTLED {
                receiving =
                    Some(Box::pin(self.receive(room.min(MAX_PER_RECEIVE), failure.is_some())));
            }
            tokio::select! {
                biased;
                () = &mut abandon => break,
                () = &mut drain, if !draining => (draining, receiving) = (true, None),
                () = sleep_until(renew_at), if !attempts.is_empty() => {
                    let renewal = Settlement::Extend { lease_ms: Some(self.lease_ms()) };
                    settling.replace(renewal, attempts.receipts());
                    renew_at = self.next_renewal();
                }
                Some((receipt, outcome)) = attempts.next_ended() => {
                    settling.push(outcome.into_settlement(), receipt);
                }
                () = settling.write_batch(), if !settling.is_idle() => {}
                Some(received) = OptionFuture::from(receiving.as_mut()) => {
                    receiving = None;
                    let deliveries = self.note_failure(received, &mut failure);
                    if attempts.is_empty() {
                        renew_at = self.next_renewal();
                    }
                    for delivery in deliveries {
                        attempts.start(&self.sink, delivery);
                    }
                }
            }
        }
        drop(receiving);
        let unfinished = attempts.receipts();
        drop(attempts);
        settling.finish(unfinished).await;
    }

    async fn receive(&self, max: usize, has_failed: bool) -> Result<Vec<Delivery>> {
        let Self { engine, topic, group, .. } = self;
        // A stopping engine answers at once too, so asking again at once would spin.
        if has_failed || engine.is_stopping() {
            sleep(RETRY_PAUSE).await;
        }
        let request = Receive { lease_ms: Some(self.lease_ms()), ..Receive::up_to(max) };
        let wait = Duration::from_millis(MAX_WAIT_MS as u64);
        engine.own_group(topic, group)?.receive(request, wait).await
    }

    /// A cause that persists is logged once. That of a topic that has moved persists for ever.
    fn note_failure(
        &self,
        received: Result<Vec<Delivery>>,
        last: &mut Option<Error>,
    ) -> Vec<Delivery> {
        let (Self { topic, group, .. }, failure) = (self, received.as_ref().err());
        // If the group was deleted, whoever started the relay is about to stop it.
        if let Some(error) = failure.filter(|it| it.kind != ErrorKind::NotFound)
            && failure != last.as_ref()
        {
            tracing::warn!(%topic, %group, %error, "a relay cannot receive; retrying");
        }
        *last = failure.cloned();
        received.unwrap_or_default()
    }

    fn lease_ms(&self) -> i64 {
        self.lease_ms.max(MIN_LEASE_MS)
    }

    fn next_renewal(&self) -> Instant {
        Instant::now() + Duration::from_millis(self.lease_ms().unsigned_abs() / RENEWALS_PER_LEASE)
    }
}
