//! Cancelling and rescheduling.

use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use laterq_core::*;

use crate::backend::Backend;
use crate::errors::damaged;
use crate::history::author;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::record::{HAS_KEY, HAS_TAG, MARK_BYTES, take, take_short, take_sized};
use crate::scripts::{BATCH, CHANGE};
use crate::servers::Effect;
use crate::shard::{Target, optional};

impl Backend {
    pub async fn change(
        &self,
        topic: &str,
        selection: &Selection,
        action: ChangeAction,
        by: Option<&str>,
    ) -> Result<ChangeReport> {
        let (SelectBy::Keys(names) | SelectBy::Ids(names)) = &selection.by;
        let by_key = matches!(selection.by, SelectBy::Keys(_));
        let target =
            Target { now: Some(self.clock.now()), ..Target::topic(topic, Effect::Changes) };
        let job = Job { backend: self, target, action, by, by_key, tag: selection.tag.as_deref() };
        let at_home = names.iter().enumerate().filter_map(|(index, name)| match by_key {
            true => Some((self.layout.shard_of(name), (index, name.as_bytes().to_vec()))),
            false => Id::parse(name).map(|id| (id.shard, (index, id.name().0))),
        });
        let (at_home, mut total) = (self.by_shard(at_home), Tally::default());
        job.run_all(at_home, &mut total).await?;
        if total.may_be_elsewhere {
            // Strays, or messages with a foreign id, can be on any shard.
            let elsewhere = |shard: Shard| {
                let entries = names.iter().enumerate().filter_map(|(index, name)| match by_key {
                    true if self.layout.shard_of(name) == shard => None,
                    true => Some((index, name.as_bytes().to_vec())),
                    false => Name::foreign(name).map(|name| (index, name.0)),
                });
                Some((shard, entries.collect::<Vec<_>>()))
                    .filter(|(_, entries)| !entries.is_empty())
            };
            let parts = self.layout.shards().filter_map(elsewhere).collect();
            job.run_all(parts, &mut total).await?;
        }
        let messages = total.listed.into_iter().map(|(.., change)| change).collect();
        Ok(ChangeReport { changed: total.changed, too_late: total.too_late, messages })
    }
}

/// A key or a message's name, after its index in the selection.
type Entry = (usize, Vec<u8>);

#[derive(Clone, Copy)]
struct Job<'a> {
    backend: &'a Backend,
    target: Target<'a>,
    action: ChangeAction,
    by: Option<&'a str>,
    by_key: bool,
    tag: Option<&'a str>,
}

/// The messages of one key from a position on, when they are too many for one call.
struct Crowd {
    from: Bytes,
    /// A message that has moved may be met again, so it gets a mark beside that of any caller.
    mark: u64,
}

impl Job<'_> {
    async fn run_all(self, parts: Vec<(Shard, Vec<Entry>)>, total: &mut Tally) -> Result<()> {
        let run = |(shard, entries)| Job { target: self.target.on(shard), ..self }.run(entries);
        for tally in try_join_all(parts.into_iter().map(run).collect::<Vec<_>>()).await? {
            total.changed += tally.changed;
            total.too_late += tally.too_late;
            total.may_be_elsewhere |= tally.may_be_elsewhere;
            total.listed.extend(tally.listed);
        }
        total.trim();
        Ok(())
    }

    async fn run(self, entries: Vec<Entry>) -> Result<Tally> {
        let (mut tally, mut entries) = (Tally::default(), &entries[..]);
        loop {
            let (mut done, mut next) = self.step(entries, None, &mut tally).await?;
            let mark = fastrand::u64(1..1 << (8 * MARK_BYTES));
            while let Some(from) = next {
                (done, next) =
                    self.step(&entries[..1], Some(&Crowd { from, mark }), &mut tally).await?;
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
        all: &[Entry],
        crowd: Option<&Crowd>,
        tally: &mut Tally,
    ) -> Result<(usize, Option<Bytes>)> {
        use ChangeOutcome::*;
        let (target, scope) = match crowd {
            None => (self.target, if self.by_key { "key" } else { "name" }),
            Some(_) => (self.target.heavy(), "crowd"),
        };
        let step = self.backend.call(&CHANGE, target, |call| {
            call.arg(match self.action {
                ChangeAction::Cancel { force } => (if force { "force" } else { "cancel" }, 0, 0),
                ChangeAction::Reschedule { to, mark } => {
                    let mark = mark.map_or(0, |mark| u64::from(mark) + 1);
                    match to {
                        NewDue::At(at) => ("move", at, mark),
                        NewDue::Shift(ms) => ("shift", ms, mark),
                    }
                }
            });
            call.arg(crowd.map_or(0, |crowd| crowd.mark));
            call.arg(author(self.by)).arg(scope).arg(optional(self.tag));
            for (_, name) in all.iter().take(BATCH) {
                call.arg(name);
            }
            call.arg(crowd.map(|crowd| &crowd.from[..]));
        });
        let (done, go_on_from, may_be_elsewhere, mut changes): (usize, Option<Bytes>, bool, Bytes) =
            step.await?;
        tally.may_be_elsewhere |= may_be_elsewhere;
        while changes.has_remaining() {
            let met = take_change(self.target.shard, &mut changes);
            let Met { entry, state, position, id, key, tag, due_at } =
                met.ok_or_else(|| damaged("a reply"))?;
            let (index, _) = all.get(entry).ok_or_else(|| damaged("a reply"))?;
            let Some(outcome) = self.action.outcome(state) else { continue };
            tally.changed += u64::from(matches!(outcome, Cancelled | Rescheduled));
            tally.too_late += u64::from(outcome == TooLate);
            tally.listed.push((*index, position, Change { id, key, tag, due_at, outcome }));
        }
        tally.trim();
        Ok((done, go_on_from))
    }
}

/// A message that a call has come to, with the state and the position that it had.
struct Met {
    entry: usize,
    state: MessageState,
    position: Bytes,
    id: String,
    key: Option<String>,
    tag: Option<String>,
    due_at: Millis,
}

fn take_change(shard: Shard, packed: &mut Bytes) -> Option<Met> {
    let entry = packed.try_get_u16().ok()?.into();
    let state = MessageState::from_number(packed.try_get_u8().ok()?)?;
    let length = packed.try_get_u8().ok()?.into();
    let position = take(packed, length)?;
    let (due_at, flags) = (packed.try_get_i64().ok()?, packed.try_get_u8().ok()?);
    let key = Some(take_sized(packed)?).filter(|_| flags & HAS_KEY != 0);
    let tag = Some(take_sized(packed)?).filter(|_| flags & HAS_TAG != 0);
    let own = Id { shard, serial: *position.last_chunk()? };
    let id = Some(take_short(packed)?).filter(|id| !id.is_empty()).unwrap_or_else(|| own.text());
    Some(Met { entry, state, position, id, key, tag, due_at })
}

#[derive(Default)]
struct Tally {
    changed: u64,
    too_late: u64,
    may_be_elsewhere: bool,
    /// Each after its entry's index and the position that it had.
    listed: Vec<(usize, Bytes, Change)>,
}

impl Tally {
    /// Keeps what a report lists: by entry, and within one its earlier cancellations last.
    fn trim(&mut self) {
        self.listed.sort_by(|first, second| {
            let [first, second] = [first, second].map(|(index, position, change)| {
                (index, change.outcome == ChangeOutcome::AlreadyCancelled, position)
            });
            first.cmp(&second)
        });
        self.listed.truncate(REPORTED_MESSAGES);
    }
}
