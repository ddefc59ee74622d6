//! Settling in batches: what ends while one batch is being written makes up the next.

use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use laterq_core::{ErrorKind, Result, Settlement};
use laterq_engine::{Engine, Group};
use tokio::time::timeout;

/// The wait after the engine has failed a call.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);

const LAST_WRITE_LIMIT: Duration = Duration::from_secs(2);

type Batch = Vec<(Settlement, Vec<String>)>;

#[derive(Clone, Copy)]
pub(crate) struct Consumer<'a> {
    pub engine: &'a Engine,
    pub topic: &'a str,
    pub group: &'a str,
}

impl<'a> Consumer<'a> {
    pub fn open(self) -> Result<Group<'a>> {
        self.engine.own_group(self.topic, self.group)
    }
}

pub(crate) struct Settling<'a> {
    consumer: Consumer<'a>,
    waiting: Batch,
    writing: Option<BoxFuture<'a, ()>>,
}

impl<'a> Settling<'a> {
    pub fn new(consumer: Consumer<'a>) -> Self {
        Self { consumer, waiting: Batch::new(), writing: None }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.writing.is_none()
    }

    /// The receipts that wait for the next batch.
    pub fn backlog(&self) -> usize {
        self.waiting.iter().map(|(_, receipts)| receipts.len()).sum()
    }

    pub fn push(&mut self, settlement: Settlement, receipt: String) {
        let most = self.consumer.engine.limits().array_entries;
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
            let all = join_all(calls.map(|(how, receipts)| settle(self.consumer, how, receipts)));
            Box::pin(async { _ = all.await })
        });
        writing.await;
        self.writing = None;
    }

    /// Writes what is left, and returns the `unfinished` deliveries with no attempt spent.
    pub async fn finish(mut self, unfinished: Vec<String>) {
        self.replace(Settlement::Snooze { delay_ms: 0 }, unfinished);
        let write_all = async {
            while !self.is_idle() {
                self.write_batch().await;
            }
        };
        // What stays unsettled comes back when its lease ends.
        _ = timeout(LAST_WRITE_LIMIT, write_all).await;
    }
}

/// Keeps trying, as giving up would repeat messages that the sink has taken.
async fn settle(consumer: Consumer<'_>, settlement: Settlement, receipts: Vec<String>) {
    let Consumer { topic, group, .. } = consumer;
    let settle = || async {
        consumer.open()?.settle_within_limits(receipts.clone(), settlement.clone()).await
    };
    while let Err(error) = settle().await {
        if error.kind == ErrorKind::NotFound {
            return;
        }
        tracing::warn!(%topic, %group, %error, "deliveries cannot be settled; retrying");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
