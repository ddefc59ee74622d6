//! Long polls, and settling what they hand out.

use std::time::Duration;

use laterq_core::{
    Delivery, Error, ErrorKind, Millis, Receive, Received, Result, Settled, Settlement,
};
use tokio::time::{Instant, timeout_at};

use crate::access::Role;
use crate::budget::Charge;
use crate::handles::Group;
use crate::validate;

/// A nack has its error written once for each receipt, so many with a long one go in steps.
const ERRORS_PER_STEP_BYTES: usize = 1 << 20;

/// Deliveries, and the room that was reserved for their reply before they were read.
#[derive(Debug, Default)]
pub struct Polled {
    pub deliveries: Vec<Delivery>,
    /// Of the reply budget. `None` for a reply that is too small to count.
    pub charge: Option<Charge>,
}

impl Group<'_> {
    /// Leases what is ready, or waits up to `wait_ms` of real time for the first that is. It is
    /// refused if it would have to wait and too many do.
    ///
    /// Dropped while it waits, it has taken nothing. `request.create` holds only with `auto_create`.
    pub async fn poll(&self, request: Receive, wait_ms: i64) -> Result<Polled> {
        let engine = &self.topic.engine;
        let wait = validate::poll(request, wait_ms, engine.limits())?;
        let take_permit = || {
            engine.0.poll_permits.try_acquire().map_err(|_| {
                let most = engine.capacity().waiting_polls;
                let detail = format!(
                    "wait: {most} polls are waiting already; try again, or raise max_waiting_polls"
                );
                Error::new(ErrorKind::Overloaded, detail)
            })
        };
        self.receive_if(request, wait, take_permit).await
    }

    /// A [`poll`](Self::poll) for the server's own consumers, which the bounds on clients' requests
    /// do not hold for. The bodies count towards the reply budget until they are dropped.
    pub async fn receive(&self, request: Receive, wait: Duration) -> Result<Vec<Delivery>> {
        let mut polled = self.receive_if(request, wait, || Ok(())).await?;
        self.topic.engine.0.memory.charge_bodies(&mut polled.deliveries);
        Ok(polled.deliveries)
    }

    /// Creates a missing group as a poll would, but leases nothing. A deleted one stays deleted.
    pub async fn auto_create(&self) -> Result<()> {
        let (store, topic, group) = self.store(Role::Consume)?;
        let request = Receive { create: self.topic.engine.auto_create(), ..Receive::up_to(0) };
        store.receive(topic, group, request).await.map(drop)
    }

    /// Returns deliveries that no consumer has seen. It spends no attempt.
    pub async fn hand_back(&self, unseen: Vec<Delivery>) -> Result<()> {
        let mut receipts = Vec::with_capacity(unseen.len());
        receipts.extend(unseen.into_iter().map(|delivery| delivery.receipt));
        self.settle(receipts, &Settlement::Snooze { delay_ms: 0 }).await.map(drop)
    }

    pub async fn settle(&self, receipts: Vec<String>, how: &Settlement) -> Result<Settled> {
        let ((store, topic, group), engine) = (self.store(Role::Consume)?, &self.topic.engine);
        validate::settlement(&receipts, how, engine.limits())?;
        let error_bytes = match how {
            Settlement::Nack { error: Some(error), .. } => error.len(),
            _ => 0,
        };
        let per_step = (ERRORS_PER_STEP_BYTES / error_bytes.max(1)).max(1);
        let _charge =
            engine.0.memory.for_writing(receipts.len().min(per_step) * error_bytes).await?;
        let (mut all, mut step) = (Settled::default(), receipts);
        loop {
            let rest = step.split_off(per_step.min(step.len()));
            let Settled { done, stale } =
                store.settle_by(topic, group, step, how, self.topic.by()).await?;
            engine.telemetry().settled(topic, group, how, done, engine.now());
            all.done += done;
            all.stale.extend(stale);
            if rest.is_empty() {
                return Ok(all);
            }
            step = rest;
        }
    }

    /// Where the server chooses the delay and the error, nobody could fix a refusal. So this cuts
    /// them down to the limits first.
    pub async fn settle_within_limits(
        &self,
        receipts: Vec<String>,
        mut how: Settlement,
    ) -> Result<Settled> {
        validate::fit_settlement(&mut how, self.topic.engine.limits());
        self.settle(receipts, &how).await
    }

    /// What `may_wait` returns is held for as long as the wait lasts.
    async fn receive_if<Permit>(
        &self,
        request: Receive,
        wait: Duration,
        may_wait: impl FnOnce() -> Result<Permit>,
    ) -> Result<Polled> {
        let create = request.create && self.topic.engine.auto_create();
        let (polled, _) = self.ask(Receive { create, ..request }).await?;
        if !polled.deliveries.is_empty() || wait.is_zero() {
            return Ok(polled);
        }
        let _permit = may_wait()?;
        // A topic that is deleted under a waiting poll must stay deleted.
        let request = Receive { create: false, ..request };
        // Boxed, so that a receive that finds messages does not carry the state of a wait.
        Box::pin(self.wait_in_queue(request, Instant::now() + wait)).await
    }

    /// The deadline interrupts only the waits, never a call that may be taking leases.
    async fn wait_in_queue(&self, request: Receive, deadline: Instant) -> Result<Polled> {
        let engine = &self.topic.engine;
        let queue = engine.0.polls.join(&self.topic.name, &self.name);
        let Ok(_head) = timeout_at(deadline, queue.head.lock()).await else {
            return Ok(Polled::default());
        };
        loop {
            queue.alarm.reset();
            let (polled, next_at) = self.ask(request).await?;
            if !polled.deliveries.is_empty() || engine.is_stopping() || Instant::now() >= deadline {
                return Ok(polled);
            }
            let rung = queue.alarm.sleep(next_at, &engine.0.timers, || engine.now());
            if timeout_at(deadline, rung).await.is_err() {
                return Ok(Polled::default());
            }
        }
    }

    /// Asks until the store has looked at everything that was due when it was asked. Without
    /// deliveries, it holds no charge and says when to ask again.
    async fn ask(&self, request: Receive) -> Result<(Polled, Option<Millis>)> {
        let ((store, topic, group), engine) = (self.store(Role::Consume)?, &self.topic.engine);
        let mut needed_room = None;
        while !engine.is_stopping() {
            let fitted = match needed_room {
                Some(room) => engine.0.memory.for_large(request, room).await?,
                None => engine.0.memory.for_receive(request),
            };
            let asked_at = engine.now().millis();
            let Received { deliveries, next_at, needs_room } =
                store.receive(topic, group, fitted.request).await?;
            if !deliveries.is_empty() {
                engine.telemetry().delivered(topic, group, &deliveries, engine.now());
                return Ok((Polled { deliveries, charge: fitted.charge }, None));
            } else if needs_room.is_none() && next_at.is_none_or(|at| at > asked_at) {
                return Ok((Polled::default(), next_at));
            }
            drop(fitted);
            needed_room = needs_room;
            tokio::task::yield_now().await;
        }
        Ok(Default::default())
    }
}
