//! Cancelling and rescheduling.

use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::record::{Id, Record};
use crate::scripts::CHANGE;
use crate::servers::{Effect, damaged};
use crate::shard::{BATCH, Target, optional};

#[derive(Clone, Copy)]
pub enum Action {
    Cancel { force: bool },
    Move { due_at: Millis },
}

impl Backend {
    pub async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: Action,
    ) -> Result<ChangeReport> {
        let (SelectBy::Keys(names) | SelectBy::Ids(names)) = &selection.by;
        let by_key = matches!(selection.by, SelectBy::Keys(_));
        let entries = names.iter().enumerate().filter_map(|(position, name)| match by_key {
            true => Some((self.layout.shard_of(name), (position, name.as_bytes().to_vec()))),
            false => Id::parse(name).map(|id| (id.shard, (position, id.serial.to_vec()))),
        });
        let now = Some(self.clock.now());
        let changes = self.by_shard(entries).into_iter().map(|(shard, entries)| {
            let target = Target { now, ..Target::topic(topic, Effect::Changes).on(shard) };
            let job = Job { backend: self, target, action, tag: selection.tag.as_deref() };
            async move { job.run(by_key, &entries).await }
        });
        let mut total = Tally::default();
        for tally in try_join_all(changes.collect::<Vec<_>>()).await? {
            total.changed += tally.changed;
            total.too_late += tally.too_late;
            total.listed.extend(tally.listed);
        }
        total.trim();
        let messages = total.listed.into_iter().map(|(_, change)| change).collect();
        Ok(ChangeReport { changed: total.changed, too_late: total.too_late, messages })
    }
}

/// A key or a serial, after its position in the selection.
type Entry = (usize, Vec<u8>);

/// One shard's part of a change.
struct Job<'a> {
    backend: &'a Backend,
    target: Target<'a>,
    action: Action,
    tag: Option<&'a str>,
}

impl Job<'_> {
    async fn run(&self, by_key: bool, mut entries: &[Entry]) -> Result<Tally> {
        let mut tally = Tally::default();
        loop {
            let is_crowded = self.step(by_key, &mut entries, &mut tally).await?;
            if is_crowded && let Some(((position, key), rest)) = entries.split_first() {
                // They are listed first, so that a message that moves is not met twice.
                let key = String::from_utf8_lossy(key);
                let ids = self.backend.ids_with_key(self.target.topic, &key).await?;
                let crowd: Vec<_> = ids.iter().map(|id| (*position, id.serial.to_vec())).collect();
                let mut crowd = &crowd[..];
                while !crowd.is_empty() {
                    self.step(false, &mut crowd, &mut tally).await?;
                }
                entries = rest;
            }
            if entries.is_empty() {
                return Ok(tally);
            }
        }
    }

    /// Does some of the entries. Returns whether the next is a key with too many messages.
    async fn step(&self, by_key: bool, entries: &mut &[Entry], tally: &mut Tally) -> Result<bool> {
        use ChangeOutcome::*;
        let all = *entries;
        let step = self.backend.call(&CHANGE, self.target, |call| {
            call.arg(match self.action {
                Action::Cancel { force: false } => ("cancel", 0),
                Action::Cancel { force: true } => ("force", 0),
                Action::Move { due_at } => ("move", due_at),
            });
            call.arg(if by_key { "key" } else { "serial" }).arg(optional(self.tag));
            for (_, name) in all.iter().take(BATCH) {
                call.arg(name);
            }
        });
        let (done, is_crowded, changes): (usize, bool, Vec<Bytes>) = step.await?;
        for mut packed in changes {
            let entry = packed.try_get_u16().ok().and_then(|entry| all.get(usize::from(entry)));
            let outcomes = [Cancelled, Rescheduled, AlreadyCancelled, TooLate];
            let outcome = packed.try_get_u8().ok().and_then(|code| outcomes.get(usize::from(code)));
            let ((position, _), &outcome) = entry.zip(outcome).ok_or_else(|| damaged("a reply"))?;
            let Record { id, key, tag, due_at, .. } = Record::decode(self.target.shard, packed)?;
            tally.changed += u64::from(matches!(outcome, Cancelled | Rescheduled));
            tally.too_late += u64::from(outcome == TooLate);
            tally.listed.push((*position, Change { id: id.text(), key, tag, due_at, outcome }));
        }
        tally.trim();
        *entries = all.get(done..).unwrap_or_default();
        Ok(is_crowded)
    }
}

#[derive(Default)]
struct Tally {
    changed: u64,
    too_late: u64,
    listed: Vec<(usize, Change)>,
}

impl Tally {
    /// Keeps what a report lists: by entry, and within one its earlier cancellations last.
    fn trim(&mut self) {
        self.listed.sort_by_key(|(position, change)| {
            (*position, change.outcome == ChangeOutcome::AlreadyCancelled)
        });
        self.listed.truncate(REPORTED_MESSAGES);
    }
}
