//! Settling in batches: what ends while one batch is being written makes up the next.

use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use laterq_core::{ErrorKind, Settlement};

use crate::Relay;

/// The wait after the engine has failed a call.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);

type Batch = Vec<(Settlement, Vec<String>)>;

pub(crate) struct Settling<'a> {
    relay: &'a Relay,
    waiting: Batch,
    writing: Option<BoxFuture<'a, ()>>,
}

impl<'a> Settling<'a> {
    pub fn new(relay: &'a Relay) -> Self {
        Self { relay, waiting: Batch::new(), writing: None }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.writing.is_none()
    }

    /// The receipts that wait for the next batch.
    pub fn backlog(&self) -> usize {
        self.waiting.iter().map(|(_, receipts)| receipts.len()).sum()
    }

    pub fn push(&mut self, settlement: Settlement, receipt: String) {
        let most = self.relay.engine.limits().array_entries;
        let mut with_room = self.waiting.iter_mut().filter(|(_, receipts)| receipts.len() < most);
        match with_room.find(|(waiting, _)| *waiting == settlement) {
            Some((_, receipts)) => receipts.push(receipt),
            None => self.waiting.push((settlement, vec![receipt])),
        }
    }

    /// Adds `settlement` for these receipts only, so that renewals do not pile up behind a stall.
    pub fn replace(&mut self, settlement: Settlement, receipts: Vec<String>) {
        self.waiting.retain(|(waiting, _)| *waiting != settlement);
        for receipt in receipts {
            self.push(settlement.clone(), receipt);
        }
    }

    /// Returns once a batch is written. Cancel-safe: the next call goes on with the same batch.
    pub async fn write_batch(&mut self) {
        let writing = self.writing.get_or_insert_with(|| {
            let calls = std::mem::take(&mut self.waiting).into_iter();
            let all = join_all(calls.map(|(how, receipts)| settle(self.relay, how, receipts)));
            Box::pin(async { _ = all.await })
        });
        writing.await;
        self.writing = None;
    }
}

/// Keeps trying, as giving up would repeat messages that the sink has taken.
async fn settle(relay: &Relay, settlement: Settlement, receipts: Vec<String>) {
    let Relay { engine, topic, group, .. } = relay;
    while let Err(error) = engine.settle(topic, group, receipts.clone(), &settlement).await {
        if error.kind == ErrorKind::NotFound {
            return;
        }
        tracing::warn!(%topic, %group, %error, "deliveries cannot be settled; retrying");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
