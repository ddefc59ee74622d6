//! Following a topic's timeline for one reader, through a group of its own.
//!
//! The reader keeps its own position, so that group can be deleted at any time. If its node dies,
//! the sweep does that.

use std::pin::pin;
use std::time::Duration;

use laterq_core::{GroupCounts, GroupSettings, Receive, Result, Settlement, Start, TemporaryGroup};
use laterq_engine::{Condition, Engine, Group, Polled};
use tokio_util::sync::CancellationToken;

pub(crate) struct Tail {
    engine: Engine,
    topic: String,
    name: String,
}

impl Tail {
    /// The group's name begins with `label`. A missing topic is created.
    pub async fn open(engine: &Engine, topic: &str, label: &str, start: Start) -> Result<Self> {
        let name = TemporaryGroup::Reader.name(label, fastrand::u64(..));
        let tail = Self { engine: engine.clone(), topic: topic.to_owned(), name };
        tail.group()?.change(|_| Ok(GroupSettings { start, ..GroupSettings::default() })).await?;
        Ok(tail)
    }

    /// The next messages, which it does not give again. `None` once `abandoned`.
    ///
    /// After that or a failure it may have lost some, and has to be closed.
    pub async fn next(
        &self,
        request: Receive,
        wait: Duration,
        abandoned: &CancellationToken,
    ) -> Result<Option<Polled>> {
        let group = self.group()?;
        let poll = pin!(group.poll(request, wait.as_micros().div_ceil(1000) as i64));
        let Some(mut polled) = abandoned.run_until_cancelled(poll).await.transpose()? else {
            return Ok(None);
        };
        let receipts = polled.deliveries.iter_mut().map(|it| std::mem::take(&mut it.receipt));
        let receipts: Vec<_> = receipts.collect();
        if !receipts.is_empty() && !group.settle(receipts, &Settlement::Ack).await?.stale.is_empty()
        {
            return Err(laterq_core::Error::unavailable("the read took too long; try again"));
        }
        Ok(Some(polled))
    }

    pub async fn counts(&self) -> Result<GroupCounts> {
        Ok(self.group()?.info().await?.counts)
    }

    /// A group that a failure leaves behind is for the sweep.
    pub async fn close(self) {
        if let Ok(group) = self.group() {
            _ = group.delete(&Condition::Always).await;
        }
    }

    fn group(&self) -> Result<Group<'_>> {
        self.engine.own_group(&self.topic, &self.name)
    }
}
