//! From a source into the topic: fetch, write durably, and only then acknowledge.
//!
//! One node at a time reads an intake, so a key's messages apply in the broker's order. Each write
//! is a save of the checkpoint that holds the [`Lease`], so a reader that has been replaced writes
//! nothing more, and the source's position is stored together with the messages.

pub(crate) mod catch_up;
mod lease;
mod markers;
mod overdue;
mod read;
mod replay;
mod steps;
mod writer;

use std::time::Duration;

use laterq_engine::{Charge, Priority};
use tokio::time::{Instant, timeout};

use crate::Arrival;
use crate::reconnect::Reconnect;
use crate::run::Run;
use crate::status::Side;
use catch_up::CatchUp;
use lease::Lease;
use replay::Replay;
use writer::{Stop, Writer};

const RELEASE_LIMIT: Duration = Duration::from_secs(2);

pub(crate) async fn run(run: &Run) {
    run.abandon.run_until_cancelled(take_turns(run)).await;
}

async fn take_turns(run: &Run) {
    let mut reconnect = Reconnect::new(&run.status, Side::Intake);
    let mut is_starting = true;
    loop {
        let acquiring = async {
            reconnect.pause().await;
            Lease::acquire(run, std::mem::take(&mut is_starting)).await
        };
        let Some(lease) = run.drain.run_until_cancelled(acquiring).await else { return };
        let stopped = tokio::select! {
            biased;
            () = lease.keep() => Err(Stop::LeaseLost),
            stopped = read(run, &lease, &mut reconnect) => stopped,
        };
        match stopped {
            Err(Stop::LeaseLost) => continue,
            Err(Stop::Outage(outage)) => reconnect.lost(outage),
            Ok(()) => {}
        }
        // Another node may reach the broker, and need not wait for the lease to end.
        _ = timeout(RELEASE_LIMIT, lease.release()).await;
    }
}

/// Returns at a shutdown. While the store is away this fetches nothing, so the backlog stays with
/// the broker.
async fn read(run: &Run, lease: &Lease<'_>, reconnect: &mut Reconnect<'_>) -> Result<(), Stop> {
    let progress = lease.progress().await;
    let opening = reconnect.attempt(run.bridge.connector.source(&progress.position));
    let Some(mut source) = run.drain.run_until_cancelled(opening).await.transpose()? else {
        return Ok(());
    };
    tracing::info!(bridge = run.bridge.settings.name, "this node reads a bridge's intake");
    let mut replay = Replay::new(progress.last_ids);
    let mut catch_up = CatchUp::begin(lease.read_at().await, run.engine.now());
    loop {
        let asked_at = Instant::now();
        let fetching = run.bridge.time_limit.bound("a read of the intake", source.fetch());
        let Some(batch) = run.drain.run_until_cancelled(fetching).await.transpose()? else { break };
        catch_up.take_if(|catch_up| catch_up.is_over(&batch, asked_at, run.engine.now()));
        if catch_up.is_none() {
            lease.note_read().await;
        }
        let (size, _charge) = (batch.len(), charge(run, &batch).await);
        let writer = Writer::new(run, lease, &mut *source);
        let refusals = writer.write(batch, &mut replay, catch_up.as_ref()).await?;
        run.bridge.time_limit.bound("an acknowledgement", source.acknowledge()).await?;
        if size > 0 {
            lease.acknowledged().await;
            run.status.taken(size, &refusals);
        }
    }
    source.close().await;
    Ok(())
}

/// Waits for room for a batch, and for as much again that the source prefetches meanwhile.
async fn charge(run: &Run, batch: &[Result<Arrival, String>]) -> Charge {
    let bytes = 2 * batch.iter().flatten().map(Arrival::size).sum::<usize>();
    loop {
        match run.engine.request_budget().wait_for(bytes, Priority::Ordinary).await {
            Some(charge) => return charge,
            None => run.status.failing(Side::Writing, &laterq_engine::no_room_for_request().detail),
        }
    }
}
