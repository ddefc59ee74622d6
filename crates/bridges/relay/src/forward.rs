//! From the topic to a target. While one batch is sent, the next is received and the last settled.

use std::mem::take;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use laterq_core::{Delivery, GroupSettings, Receive, Result, Settlement};
use laterq_engine::if_found;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use crate::held::Held;
use crate::intake::catch_up;
use crate::reconnect::Reconnect;
use crate::run::Run;
use crate::settling::{Consumer, RETRY_PAUSE, Settling};
use crate::status::Side;
use crate::time_limit::TimeLimit;
use crate::{BATCH_MESSAGES, Outage, Outgoing, Target};

/// How long messages stay with a node that has died.
const LEASE_MS: i64 = 10_000;
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// Through an outage this long, held messages keep their order. Then another node may try them.
const HOLD_LIMIT: Duration = Duration::from_secs(10);
/// Shorter than any downtime, so that no receive from before one skips the wait for the catch-up.
const RECEIVE_WAIT: Duration = Duration::from_millis(catch_up::DOWNTIME_MS.unsigned_abs() / 2);
/// With this many results waiting to be written, the bridge takes no more messages.
const MAX_UNSETTLED: usize = 4 * BATCH_MESSAGES;

pub(crate) async fn run(run: &Run) {
    let settings = &run.bridge.settings;
    let consumer = Consumer { engine: &run.engine, topic: &settings.topic, group: &settings.name };
    // So that it shows, and can be tuned, while the broker is away. `receive` reports a failure.
    run.drain.run_until_cancelled(ensure_group(consumer)).await;

    let (mut held, mut settling) = (Held::default(), Settling::new(consumer));
    let mut link = Link::connect(run, Reconnect::new(&run.status, Side::Target));
    let mut receiving: Option<BoxFuture<'_, Vec<Delivery>>> = None;
    let mut renewals = interval(RENEW_EVERY);
    renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut draining, mut was_down) = (false, false);

    while !(draining && (held.is_empty() || link.down_since().is_some())) {
        if held.has_waiting() && matches!(link, Link::Idle(..)) {
            let batch = held.next_batch(run.engine.now().millis(), &mut settling);
            link = link.send(batch, run.bridge.time_limit);
        }
        was_down |= link.down_since().is_some() || run.status.is_failing(Side::Reading);
        let may_take = !draining && link.down_since().is_none() && held.room() > 0;
        if may_take && receiving.is_none() && settling.backlog() < MAX_UNSETTLED {
            receiving = Some(Box::pin(receive(run, consumer, held.room(), take(&mut was_down))));
        }
        tokio::select! {
            biased;
            () = run.abandon.cancelled() => break,
            () = run.drain.cancelled(), if !draining => (draining, receiving) = (true, None),
            _ = renewals.tick(), if !held.is_empty() => {
                if link.down_since().is_some_and(|since| since.elapsed() > HOLD_LIMIT) {
                    held.hand_back(&mut settling);
                }
                settling.replace(Settlement::Extend { lease_ms: Some(LEASE_MS) }, held.receipts());
            }
            () = settling.write_batch(), if !settling.is_idle() => {}
            Some(deliveries) = OptionFuture::from(receiving.as_mut()) => {
                receiving = None;
                if held.is_empty() {
                    renewals.reset();
                }
                for delivery in deliveries {
                    if let Err((receipt, outcome)) = held.add(delivery, &run.bridge) {
                        run.status.answered([&outcome]);
                        settling.push(outcome.into_settlement(), receipt);
                    }
                }
            }
            Event { connection, mut reconnect, batch } = link.next_event() => {
                run.status.answered(batch.iter().filter_map(|sent| sent.outcome.as_ref()));
                held.end_batch(batch, &mut settling);
                link = match connection {
                    Ok(target) => Link::Idle(target, reconnect),
                    Err(outage) => {
                        reconnect.lost(outage);
                        Link::connect(run, reconnect)
                    }
                };
            }
        }
    }
    drop((receiving, link));
    settling.finish(held.receipts()).await;
}

/// The connection to the target.
enum Link<'a> {
    Connecting(BoxFuture<'a, Event<'a>>, Instant),
    Idle(Box<dyn Target>, Reconnect<'a>),
    Sending(BoxFuture<'a, Event<'a>>),
}

/// The connection has opened, finished a batch, or died.
struct Event<'a> {
    connection: Result<Box<dyn Target>, Outage>,
    reconnect: Reconnect<'a>,
    batch: Vec<Outgoing>,
}

impl<'a> Link<'a> {
    fn connect(run: &'a Run, mut reconnect: Reconnect<'a>) -> Self {
        let connecting = async move {
            let target = reconnect.connect(|| run.bridge.connector.target()).await;
            Event { connection: Ok(target), reconnect, batch: Vec::new() }
        };
        Self::Connecting(Box::pin(connecting), Instant::now())
    }

    fn send(self, mut batch: Vec<Outgoing>, limit: TimeLimit) -> Self {
        let Self::Idle(mut target, reconnect) = self else { return self };
        Self::Sending(Box::pin(async move {
            let bytes = batch.iter().map(|next| next.message.content.size()).sum();
            let sent = if batch.is_empty() {
                Ok(())
            } else {
                limit.for_sending(bytes).bound("a delivery", target.send(&mut batch)).await
            };
            Event { connection: sent.map(|()| target), reconnect, batch }
        }))
    }

    fn down_since(&self) -> Option<Instant> {
        match self {
            Self::Connecting(_, since) => Some(*since),
            _ => None,
        }
    }

    /// Cancel-safe. After an event the link must be replaced.
    async fn next_event(&mut self) -> Event<'a> {
        match self {
            Self::Connecting(event, _) | Self::Sending(event) => event.await,
            Self::Idle(target, reconnect) => {
                let outage = target.lost().await;
                Event { connection: Err(outage), reconnect: *reconnect, batch: Vec::new() }
            }
        }
    }
}

async fn receive(run: &Run, consumer: Consumer<'_>, max: usize, was_down: bool) -> Vec<Delivery> {
    if was_down && let Err(error) = catch_up::wait(run).await {
        run.status.failing(Side::Reading, &error.detail);
        sleep(RETRY_PAUSE).await;
        return Vec::new();
    }
    let request = Receive { lease_ms: Some(LEASE_MS), ..Receive::up_to(max) };
    // After a failure it does not wait, so that the status shows the store's return at once.
    let wait = if run.status.is_failing(Side::Reading) { Duration::ZERO } else { RECEIVE_WAIT };
    let received = async {
        match if_found(consumer.open()?.receive(request, wait).await)? {
            Some(deliveries) => Ok(deliveries),
            None => ensure_group(consumer).await.map(|()| Vec::new()),
        }
    };
    match received.await {
        // A stopping engine answers at once, so asking again at once would spin.
        Ok(deliveries) if deliveries.is_empty() && run.engine.is_stopping() => {}
        Ok(deliveries) => {
            run.status.working(Side::Reading);
            return deliveries;
        }
        Err(error) => run.status.failing(Side::Reading, &error.detail),
    }
    sleep(RETRY_PAUSE).await;
    Vec::new()
}

/// Leaves an existing group alone, so that an operator's settings stay.
async fn ensure_group(consumer: Consumer<'_>) -> Result<()> {
    let group = consumer.open()?;
    if if_found(group.info().await)?.is_none() {
        let keep = |stored: Option<&GroupSettings>| Ok(stored.cloned().unwrap_or_default());
        group.change(keep).await?;
    }
    Ok(())
}
