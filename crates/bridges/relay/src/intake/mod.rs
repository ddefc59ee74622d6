//! From a source into the topic: fetch, write durably, and only then acknowledge.

mod cancels;
mod read;
mod writer;

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::bridge::Run;
use crate::reconnect::Reconnect;
use crate::status::Side;
use crate::{Outage, Source};
use writer::Writer;

const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(1);

pub(crate) async fn run(run: &Run) {
    run.abandon.run_until_cancelled(take_until_drained(run)).await;
}

async fn take_until_drained(run: &Run) {
    let mut reconnect = Reconnect::new(&run.status, Side::Intake);
    let open = || run.bridge.connector.source();
    while let Some(mut source) = run.drain.run_until_cancelled(reconnect.connect(open)).await {
        match take(run, &mut *source).await {
            Ok(()) => return source.close().await,
            Err(outage) => reconnect.lost(outage),
        }
    }
}

/// While the store is away this fetches nothing, so the backlog stays with the broker.
async fn take(run: &Run, source: &mut dyn Source) -> Result<(), Outage> {
    while let Some(batch) = run.drain.run_until_cancelled(source.fetch()).await {
        let batch = batch?;
        let size = batch.len();
        let mut writing = pin!(Writer::new(run).write(batch));
        let refusals = loop {
            match timeout(KEEP_ALIVE_EVERY, &mut writing).await {
                Ok(refusals) => break refusals,
                Err(_) => source.keep_alive().await?,
            }
        };
        source.settle(&refusals).await?;
        run.status.taken(size, &refusals);
    }
    Ok(())
}
