//! Long polls, and settling what they hand out.

use std::time::Duration;

use laterq_core::{Delivery, Error, ErrorKind, Receive, Received, Result, Settled, Settlement};
use tokio::time::{Instant, timeout_at};

use crate::Engine;

impl Engine {
    /// Leases what is ready, or waits up to `wait` of real time for the first that is.
    ///
    /// Dropped while it waits, it has taken nothing. `request.create` holds only with `auto_create`.
    pub async fn receive(
        &self,
        topic: &str,
        group: &str,
        request: Receive,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        self.receive_if(topic, group, request, wait, || Ok(())).await
    }

    /// A client's [`receive`](Self::receive): it is refused if it would have to wait and too many do.
    pub async fn poll(
        &self,
        topic: &str,
        group: &str,
        request: Receive,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        let take_place = || {
            self.0.poll_places.try_acquire().map_err(|_| {
                let most = self.capacity().waiting_polls;
                let detail = format!(
                    "wait: {most} polls are waiting already; try again, or raise max_waiting_polls"
                );
                Error::new(ErrorKind::Overloaded, detail)
            })
        };
        self.receive_if(topic, group, request, wait, take_place).await
    }

    /// Returns deliveries that no consumer has seen. It spends no attempt.
    pub async fn hand_back(&self, topic: &str, group: &str, unseen: Vec<Delivery>) -> Result<()> {
        let mut receipts = Vec::with_capacity(unseen.len());
        receipts.extend(unseen.into_iter().map(|delivery| delivery.receipt));
        self.settle(topic, group, receipts, &Settlement::Snooze { delay_ms: 0 }).await.map(drop)
    }

    pub async fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: &Settlement,
    ) -> Result<Settled> {
        crate::validate::entries("receipts", receipts.len(), self.limits())?;
        let settled = self.0.store.settle(topic, group, receipts, settlement).await?;
        self.0.telemetry.settled(topic, group, settlement, settled.done, self.now());
        Ok(settled)
    }

    /// How many polls are waiting for a message.
    pub fn waiting_polls(&self) -> usize {
        self.0.polls.waiting()
    }

    /// What `may_wait` returns is held for as long as the wait lasts.
    async fn receive_if<Place>(
        &self,
        topic: &str,
        group: &str,
        request: Receive,
        wait: Duration,
        may_wait: impl FnOnce() -> Result<Place>,
    ) -> Result<Vec<Delivery>> {
        let create = request.create && self.0.settings.auto_create;
        let received = self.ask(topic, group, Receive { create, ..request }).await?;
        if !received.deliveries.is_empty() || wait.is_zero() {
            return Ok(received.deliveries);
        }
        let _place = may_wait()?;
        // A topic that is deleted under a waiting poll must stay deleted.
        let request = Receive { create: false, ..request };
        // Boxed, so that a receive that finds messages does not carry the state of a wait.
        Box::pin(self.wait_in_queue(topic, group, request, Instant::now() + wait)).await
    }

    /// The deadline interrupts only the waits, never a call that may be taking leases.
    async fn wait_in_queue(
        &self,
        topic: &str,
        group: &str,
        request: Receive,
        deadline: Instant,
    ) -> Result<Vec<Delivery>> {
        let queue = self.0.polls.join(topic, group);
        let Ok(_head) = timeout_at(deadline, queue.head.lock()).await else {
            return Ok(Vec::new());
        };
        loop {
            queue.alarm.reset();
            let Received { deliveries, next_at } = self.ask(topic, group, request).await?;
            if !deliveries.is_empty() || self.is_stopping() || Instant::now() >= deadline {
                return Ok(deliveries);
            }
            let rung = queue.alarm.sleep(next_at, &self.0.timers, || self.now());
            if timeout_at(deadline, rung).await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    /// Asks until the store has looked at everything that was due when it was asked.
    async fn ask(&self, topic: &str, group: &str, request: Receive) -> Result<Received> {
        while !self.is_stopping() {
            let asked_at = self.now().millis();
            let received = self.0.store.receive(topic, group, request).await?;
            self.0.telemetry.delivered(topic, group, &received.deliveries, self.now());
            if !received.deliveries.is_empty() || received.next_at.is_none_or(|at| at > asked_at) {
                return Ok(received);
            }
            tokio::task::yield_now().await;
        }
        Ok(Received::default())
    }
}
