//! Reading the intake's stream from its start, and deleting what is stored.
//!
//! No consumer group is needed: every node reads the same entries in the same order, their ids
//! make all but the first write duplicates, and a node that dies holds nothing.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use laterq_redis_link::{Link, Script};
use laterq_relay::{Arrival, BATCH_BYTES, BATCH_MESSAGES, Outage, Refusal, Source};
use redis::{Value, cmd};

use crate::convention;
use crate::options::{Form, Intake};

/// How long one call waits for an entry.
const WAIT: Duration = Duration::from_secs(1);
const FIRST_COUNT: usize = 16;

static STAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/stage.lua")));
static SETTLE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/settle.lua")));

/// An id, and names and values in turn.
type Entry = (String, Vec<Vec<u8>>);

pub(crate) struct StreamSource {
    link: Link,
    intake: Intake,
    /// Of the last batch.
    ids: Vec<String>,
    /// Redis limits a reply by entries only, so this follows their size.
    count: usize,
}

impl StreamSource {
    pub async fn open(link: &Link, intake: Intake) -> Result<Self, Outage> {
        let link = link.dedicated(WAIT);
        link.query::<u64>(&intake.stream, cmd("XLEN").arg(&intake.stream)).await?;
        Ok(Self { link, intake, ids: Vec::new(), count: FIRST_COUNT })
    }

    /// Fills the stream from its feeders, or waits for them. Says whether it has entries.
    async fn stage(&self) -> Result<bool, Outage> {
        let Intake { stream, feeders, .. } = &self.intake;
        let keys: Vec<_> = [stream].into_iter().chain(feeders).collect();
        if self.link.run::<u64>(STAGE.call(&keys).arg(self.count)).await? > 0 {
            return Ok(true);
        }
        // Moving the head of a list to its own head changes nothing, but waits for one.
        let mut wait = cmd("BLMOVE");
        wait.arg(&feeders[0]).arg(&feeders[0]).arg(&["LEFT", "LEFT"]).arg(WAIT.as_secs());
        self.link.query::<Value>(stream, &wait).await?;
        Ok(false)
    }

    async fn read(&self) -> Result<Vec<Entry>, Outage> {
        let stream = &self.intake.stream;
        let mut read = cmd("XREAD");
        read.arg("COUNT").arg(self.count);
        if let Form::Stream = self.intake.form {
            read.arg("BLOCK").arg(WAIT.as_millis() as u64);
        } else if !self.stage().await? {
            return Ok(Vec::new());
        }
        let streams: Option<Vec<(Value, Vec<Entry>)>> =
            self.link.query(stream, read.arg("STREAMS").arg(stream).arg(0)).await?;
        Ok(streams.into_iter().flatten().flat_map(|(_, entries)| entries).collect())
    }
}

#[async_trait]
impl Source for StreamSource {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let entries = self.read().await?;
        let bytes: usize = entries.iter().flat_map(|(_, fields)| fields).map(Vec::len).sum();
        if let Some(fitting) = (BATCH_BYTES * entries.len()).checked_div(bytes) {
            self.count = fitting.clamp(1, BATCH_MESSAGES.min(self.count * 4));
        }
        let arrivals = entries.iter().map(|(id, it)| convention::arrival(id, it, &self.intake));
        let arrivals = arrivals.collect();
        self.ids = entries.into_iter().map(|(id, _)| id).collect();
        Ok(arrivals)
    }

    async fn settle(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        if self.ids.is_empty() {
            return Ok(());
        }
        let mut call = SETTLE.call(&[&self.intake.stream, &self.intake.dead_letter]);
        call.arg(refusals.len());
        for Refusal { index, reason } in refusals {
            call.arg(&self.ids[*index]).arg(reason);
        }
        Ok(self.link.run(call.arg(&self.ids)).await?)
    }
}
