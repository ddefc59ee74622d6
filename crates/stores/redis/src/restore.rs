//! Storing the items of a dump in an arriving topic.
//!
//! A message goes to the shard of its ordering key, gets a serial there, and keeps its id as a
//! foreign one. If that id has the form of this store's own, its serial is reserved on the shard that
//! it names, so that no later message gets it.

use std::collections::BTreeMap;

use bytes::Buf;
use futures_util::future::try_join_all;
use laterq_core::*;
use laterq_remote::OwnedWake;

use crate::backend::Backend;
use crate::definition::{Definition, Entry};
use crate::errors::not_moving;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::notices::Need;
use crate::publish::first_batch;
use crate::record::SERIAL_BYTES;
use crate::restore_items::{Item, encode_answer, encode_message};
use crate::scripts::RESTORE;
use crate::servers::Effect;
use crate::shard::Target;

/// Lua counts no further, so no message gets a serial from here on.
const PAST_SERIALS: u64 = 1 << 53;
/// Reserving a higher one would leave too few for new messages.
const HIGHEST_RESERVED: u64 = PAST_SERIALS - (1 << 44);
/// A position holds no later time.
const PAST_TIMES: Millis = (1 << 48) - 2;

/// One shard's part of a call.
#[derive(Default)]
struct Part {
    items: Vec<Item>,
    reserved: u64,
}

impl Backend {
    pub async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        let mut entry = self.entry(topic).await?;
        let (names, items): (Vec<_>, Vec<_>) = items
            .into_iter()
            .partition(|item| matches!(item, Dumped::Group(_) | Dumped::DeletedGroup(_)));
        // All is checked before anything is stored.
        let definition = self.with_groups(topic, &entry, &names)?;
        let (mut parts, mut checkpoints, mut has_strays) =
            (BTreeMap::<_, Part>::new(), Vec::new(), false);
        for item in items {
            let (shard, item) = match item {
                Dumped::Message(dumped) => {
                    check(&dumped, &definition)?;
                    let Message { id, content, .. } = &dumped.message;
                    let shard = self.layout.shard_of(content.ordering_key().unwrap_or(id));
                    has_strays |=
                        content.key.as_ref().is_some_and(|key| self.layout.shard_of(key) != shard);
                    (shard, encode_message(*dumped, &definition, self.reserve_hints(1)))
                }
                Dumped::FirstAnswer(first) => (
                    self.layout.shard_of(first.key.as_ref().unwrap_or(&first.dedup_id)),
                    encode_answer(first),
                ),
                Dumped::Checkpoint(name, checkpoint) => {
                    checkpoints.push((name, checkpoint));
                    continue;
                }
                Dumped::Group(_) | Dumped::DeletedGroup(_) => continue,
            };
            if let Some((named, serial)) = self.serial_to_reserve(&item.id)? {
                let reserved = &mut parts.entry(named).or_default().reserved;
                *reserved = serial.max(*reserved);
            }
            parts.entry(shard).or_default().items.push(item);
        }

        if !names.is_empty() {
            let edit = |entry: &Entry| self.with_groups(topic, entry, &names).map(Some);
            entry = self.edit(topic, Some(OwnedWake::Everything), edit).await?;
        }
        if has_strays && (definition.scattering == 0 || entry.is_unsettled) {
            self.read_scattering(topic, Need { create: false, has_strays, is_doubted: false })
                .await?;
        }
        let target =
            Target { least_version: entry.version, ..Target::topic(topic, Effect::Changes) };
        for (name, checkpoint) in checkpoints {
            self.restore_checkpoint(target, &name, checkpoint).await?;
        }
        let parts =
            parts.into_iter().map(|(shard, part)| self.restore_on(target.on(shard).heavy(), part));
        try_join_all(parts.collect::<Vec<_>>()).await.map(drop)
    }

    /// The topic's definition with these groups and deleted names.
    fn with_groups(&self, topic: &str, entry: &Entry, items: &[Dumped]) -> Result<Definition> {
        let mut definition = entry.existing(topic)?.clone();
        if !matches!(definition.settings.transfer, Some(Transfer::Arriving(_))) {
            return Err(not_moving(topic, "arriving"));
        }
        for item in items {
            match item {
                Dumped::Group(dumped) if !definition.groups.contains_key(&dumped.name) => {
                    let DumpedGroup { name, settings, paused, starts_at } = &**dumped;
                    check_name("group", name)?;
                    definition.put_group(
                        name,
                        settings.clone(),
                        self.reserve_hints(1),
                        &self.options.quotas,
                    )?;
                    definition.groups.entry(name.clone()).and_modify(|group| {
                        (group.paused, group.start) =
                            (*paused, starts_at.map_or(Start::Earliest, Start::At));
                    });
                }
                Dumped::DeletedGroup(name) => {
                    check_name("group", name)?;
                    definition.deleted_groups.insert(name.clone());
                }
                _ => {}
            }
        }
        Ok(definition)
    }

    /// Refuses an id that this store cannot keep.
    fn serial_to_reserve(&self, id: &str) -> Result<Option<(Shard, u64)>> {
        Name::foreign(id)
            .ok_or_else(|| refusal(id, "its id must have 1 to 64 URL-safe characters"))?;
        let Some(own) = Id::parse(id).filter(|own| self.layout.has(own.shard)) else {
            return Ok(None);
        };
        match (&own.serial[..]).get_uint(SERIAL_BYTES) {
            PAST_SERIALS.. => Ok(None),
            HIGHEST_RESERVED..PAST_SERIALS => {
                Err(refusal(id, "its id is one that the Redis store needs for itself"))
            }
            serial => Ok(Some((own.shard, serial))),
        }
    }

    async fn restore_on(&self, target: Target<'_>, part: Part) -> Result<()> {
        let mut rest = &part.items[..];
        loop {
            let step = self.call::<(usize, bool)>(&RESTORE, target, |call| {
                call.arg(part.reserved);
                for item in first_batch(rest, |it| it.head.len() + it.main.len() + it.rest.len()) {
                    call.arg(&item.head).arg(&item.main).arg(&item.rest[..]);
                }
            });
            let (done, is_refused) = step.await?;
            rest = rest.get(done..).unwrap_or_default();
            let Some(next) = rest.first() else { return Ok(()) };
            if is_refused {
                return Err(refusal(
                    &next.id,
                    "it has a group's progress, but an earlier message has none",
                ));
            }
        }
    }
}

fn check(dumped: &DumpedMessage, definition: &Definition) -> Result<()> {
    let DumpedMessage { message: Message { id, content, .. }, state, progress, .. } = dumped;
    let is_lane = |tenant: &String| (1..usize::from(u16::MAX)).contains(&tenant.len());
    let cause = match state {
        DumpedState::Due { joined_at } if !(0..PAST_TIMES).contains(joined_at) => {
            "the time at which it fell due is out of range"
        }
        DumpedState::Scheduled | DumpedState::Cancelled { .. } if !progress.is_empty() => {
            "only a due message can have a progress"
        }
        _ if progress.iter().any(|(name, _)| !definition.groups.contains_key(name)) => {
            "it has the progress of a group that the topic lacks"
        }
        _ if content.priority > MAX_PRIORITY || !content.tenant.as_ref().is_none_or(is_lane) => {
            "its priority or its tenant is out of range"
        }
        _ => return Ok(()),
    };
    Err(refusal(id, cause))
}

fn refusal(id: &str, cause: &str) -> Error {
    Error::invalid(format!("message {}: {cause}", excerpt(id)))
}
