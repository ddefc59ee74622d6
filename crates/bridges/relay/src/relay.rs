//! Receiving, delivering, renewing and settling, all at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use laterq_core::{Delivery, ErrorKind, MAX_WAIT_MS, Receive, Settlement};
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
        let mut receiving: Option<BoxFuture<'_, Vec<Delivery>>> = None;
        let mut attempts = Attempts::default();
        let Self { engine, topic, group, .. } = self;
        let mut settling = Settling::new(Consumer { engine, topic, group });
        let mut renew_at = Instant::now();

        while !(draining && attempts.is_empty() && settling.is_idle()) {
            let room = self.concurrency.saturating_sub(attempts.len());
            if !draining && receiving.is_none() && room > 0 && settling.backlog() < MAX_UNSETTLED {
                receiving = Some(Box::pin(self.receive(room.min(MAX_PER_RECEIVE))));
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
                Some(deliveries) = OptionFuture::from(receiving.as_mut()) => {
                    receiving = None;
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

    async fn receive(&self, max: usize) -> Vec<Delivery> {
        let Self { engine, topic, group, .. } = self;
        let request = Receive { lease_ms: Some(self.lease_ms()), ..Receive::up_to(max) };
        let wait = Duration::from_millis(MAX_WAIT_MS as u64);
        match async { engine.own_group(topic, group)?.receive(request, wait).await }.await {
            // A stopping engine answers at once, so asking again at once would spin.
            Ok(deliveries) if deliveries.is_empty() && engine.is_stopping() => {}
            Ok(deliveries) => return deliveries,
            // The group was deleted, and whoever started the relay is about to stop it.
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => {
                tracing::warn!(%topic, %group, %error, "a relay cannot receive; retrying")
            }
        }
        sleep(RETRY_PAUSE).await;
        Vec::new()
    }

    fn lease_ms(&self) -> i64 {
        self.lease_ms.max(MIN_LEASE_MS)
    }

    fn next_renewal(&self) -> Instant {
        Instant::now() + Duration::from_millis(self.lease_ms().unsigned_abs() / RENEWALS_PER_LEASE)
    }
}
