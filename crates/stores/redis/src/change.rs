//! Cancelling and rescheduling.

use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::errors::damaged;
use crate::record::{Id, Record};
use crate::scripts::{BATCH, CHANGE};
use crate::servers::Effect;
use crate::shard::{Target, optional};

impl Backend {
    pub async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
    ) -> Result<ChangeReport> {
        let (SelectBy::Keys(names) | SelectBy::Ids(names)) = &selection.by;
        let by_key = matches!(selection.by, SelectBy::Keys(_));
        let entries = names.iter().enumerate().filter_map(|(index, name)| match by_key {
            true => Some((self.layout.shard_of(name), (index, name.as_bytes().to_vec()))),
            false => Id::parse(name).map(|id| (id.shard, (index, id.serial.to_vec()))),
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

/// A key or a serial, after its index in the selection.
type Entry = (usize, Vec<u8>);

/// One shard's part of a change.
struct Job<'a> {
    backend: &'a Backend,
    target: Target<'a>,
    action: ChangeAction,
    tag: Option<&'a str>,
}

/// What one call is to change, as `lua/calls/change.lua` takes it.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Entries {
        by_key: bool,
    },
    /// The messages of the one entry's key, from a position on.
    Crowd {
        round: &'a str,
        from: &'a [u8],
    },
}

impl Job<'_> {
    async fn run(&self, by_key: bool, mut entries: &[Entry]) -> Result<Tally> {
        let mut tally = Tally::default();
        loop {
            let (mut done, crowd_from) =
                self.step(Scope::Entries { by_key }, entries, &mut tally).await?;
            if let Some(start) = crowd_from {
                let rounds: &[_] = match self.action {
                    ChangeAction::Reschedule { .. } => &["crowd at new time", "crowd"],
                    ChangeAction::Cancel { .. } => &["crowd"],
                };
                for round in rounds {
                    let mut next = Some(start.clone());
                    while let Some(from) = next {
                        let scope = Scope::Crowd { round, from: &from };
                        (done, next) = self.step(scope, &entries[..1], &mut tally).await?;
                    }
                }
            }
            entries = entries.get(done..).unwrap_or_default();
            if entries.is_empty() {
                return Ok(tally);
            }
        }
    }

    /// Gives how many entries are done, and where to go on if the next has too many messages.
    async fn step(
        &self,
        scope: Scope<'_>,
        all: &[Entry],
        tally: &mut Tally,
    ) -> Result<(usize, Option<Bytes>)> {
        use ChangeOutcome::*;
        let (target, by, from) = match scope {
            Scope::Entries { by_key } => (self.target, if by_key { "key" } else { "serial" }, None),
            Scope::Crowd { round, from } => (self.target.heavy(), round, Some(from)),
        };
        let step = self.backend.call(&CHANGE, target, |call| {
            call.arg(match self.action {
                ChangeAction::Cancel { force: false } => ("cancel", 0),
                ChangeAction::Cancel { force: true } => ("force", 0),
                ChangeAction::Reschedule { to, .. } => ("move", to.instead_of(0)),
            });
            call.arg(by).arg(optional(self.tag));
            for (_, name) in all.iter().take(BATCH) {
                call.arg(name);
            }
            call.arg(from);
        });
        let (done, go_on_from, changes): (usize, Option<Bytes>, Vec<Bytes>) = step.await?;
        for mut packed in changes {
            let entry = packed.try_get_u16().ok().and_then(|entry| all.get(usize::from(entry)));
            let state = packed.try_get_u8().ok().and_then(MessageState::from_number);
            let ((index, _), state) = entry.zip(state).ok_or_else(|| damaged("a reply"))?;
            let Some(outcome) = self.action.outcome(state) else { continue };
            let Record { id, key, tag, due_at, .. } = Record::decode(self.target.shard, packed)?;
            tally.changed += u64::from(matches!(outcome, Cancelled | Rescheduled));
            tally.too_late += u64::from(outcome == TooLate);
            tally.listed.push((*index, Change { id: id.text(), key, tag, due_at, outcome }));
        }
        tally.trim();
        Ok((done, go_on_from))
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
        self.listed.sort_by_key(|(index, change)| {
            (*index, change.outcome == ChangeOutcome::AlreadyCancelled)
        });
        self.listed.truncate(REPORTED_MESSAGES);
    }
}
