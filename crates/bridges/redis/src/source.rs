//! Reading the intake's stream from its start, and deleting what is stored.
//!
//! No consumer group is needed, so a node that dies holds nothing. The position is the last entry
//! that was stored: its id, and a fingerprint, as a stream that is made again can repeat an id.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use laterq_redis_conn::{Link, Script};
use laterq_relay::{Arrival, BATCH_MESSAGES, INTAKE_BYTES, Outage, Refusal, Source, fingerprint};
use redis::{Cmd, Value, cmd};

use crate::convention;
use crate::options::Intake;

/// How long one call waits for an entry.
const WAIT: Duration = Duration::from_secs(1);

static STAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/stage.lua")));
static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/read.lua")));
static REFUSE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/refuse.lua")));

/// An id, and names and values in turn.
type Entry = (String, Vec<Vec<u8>>);

pub(crate) struct StreamSource {
    link: Link,
    intake: Intake,
    /// Before the last batch.
    position: String,
    /// The last one, without the entries that have moved to the dead letters.
    batch: Vec<Option<Entry>>,
}

impl StreamSource {
    pub async fn open(link: &Link, intake: Intake, position: &str) -> Result<Self, Outage> {
        let link = link.dedicated(WAIT);
        link.query::<u64>(&intake.stream, cmd("XLEN").arg(&intake.stream)).await?;
        Ok(Self { link, intake, position: position.to_owned(), batch: Vec::new() })
    }

    /// Waits a moment if there is nothing to read.
    async fn read(&self) -> Result<Vec<Entry>, Outage> {
        let Intake { stream, feeders, .. } = &self.intake;
        let limits = [BATCH_MESSAGES, INTAKE_BYTES];
        if !feeders.is_empty() {
            let keys: Vec<_> = [stream].into_iter().chain(feeders).collect();
            self.link.run::<()>(STAGE.call(&keys).arg(&limits)).await?;
        }
        let entries: Vec<Entry> = self.link.run(READ.call(&[stream]).arg(&limits)).await?;
        if entries.is_empty() {
            self.link.query::<Value>(stream, &self.wait()).await?;
        }
        Ok(entries)
    }

    fn wait(&self) -> Cmd {
        match self.intake.feeders.first() {
            // Moving the head of a list to its own head changes nothing, but waits for one.
            Some(list) => {
                cmd("BLMOVE").arg(&[list, list]).arg(&["LEFT", "LEFT"]).arg(WAIT.as_secs()).take()
            }
            None => {
                let mut wait = cmd("XREAD");
                wait.arg(&["COUNT", "1", "BLOCK"]).arg(WAIT.as_millis() as u64);
                wait.arg(&["STREAMS", &self.intake.stream, "0"]).take()
            }
        }
    }

    /// How many of the first entries have been stored before.
    async fn count_stored(&self, entries: &[Entry]) -> Result<usize, Outage> {
        let Some((last_id, _)) = self.position.split_once(' ') else { return Ok(0) };
        let count = entries.partition_point(|(id, _)| numbers(id) <= numbers(last_id));
        if count == 0 {
            return Ok(0);
        }
        let stream = &self.intake.stream;
        let last: Vec<Entry> =
            self.link.query(stream, &Cmd::xrange(stream, last_id, last_id)).await?;
        Ok(if last.iter().any(|entry| position_after(entry) == self.position) { count } else { 0 })
    }

    async fn delete(&self, entries: impl Iterator<Item = &Entry>) -> Result<(), Outage> {
        let ids: Vec<_> = entries.map(|(id, _)| id).collect();
        if !ids.is_empty() {
            let stream = &self.intake.stream;
            self.link.query::<()>(stream, &Cmd::xdel(stream, &ids)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Source for StreamSource {
    async fn fetch(&mut self) -> Result<Vec<Result<Arrival, String>>, Outage> {
        let mut entries = self.read().await?;
        let new = entries.split_off(self.count_stored(&entries).await?);
        self.delete(entries.iter()).await?;
        let arrivals = new.iter().map(|(id, it)| convention::arrival(id, it, &self.intake));
        let arrivals = arrivals.collect();
        self.batch = new.into_iter().map(Some).collect();
        Ok(arrivals)
    }

    fn position(&self, taken: usize) -> String {
        let last = self.batch[..taken].iter().flatten().next_back();
        last.map_or_else(|| self.position.clone(), position_after)
    }

    async fn refuse(&mut self, refusals: &[Refusal]) -> Result<(), Outage> {
        let mut call = REFUSE.call(&[&self.intake.stream, &self.intake.dead_letter]);
        for Refusal { index, reason } in refusals {
            if let Some((id, _)) = self.batch[*index].take() {
                call.arg(id).arg(reason);
            }
        }
        Ok(self.link.run(&call).await?)
    }

    async fn acknowledge(&mut self) -> Result<(), Outage> {
        self.position = self.position(self.batch.len());
        let batch = std::mem::take(&mut self.batch);
        self.delete(batch.iter().flatten()).await
    }
}

fn position_after((id, fields): &Entry) -> String {
    format!("{id} {:016x}", fingerprint(fields))
}

fn numbers(id: &str) -> Option<(u64, u64)> {
    let (time, sequence) = id.split_once('-')?;
    Some((time.parse().ok()?, sequence.parse().ok()?))
}
