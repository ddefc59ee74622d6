//! Splitting a checkpoint's steps by shard.
//!
//! A shard's *part* is a row of entries, as `lua/lib/steps.lua` reads them. The parts are applied
//! apart from each other, so on a topic with strays a node first asks what the other shards have.

use std::collections::{BTreeMap, HashSet};

use bytes::BufMut;
use laterq_core::*;

use crate::backend::Backend;
use crate::draft::Draft;
use crate::ids::{Id, Name};
use crate::layout::Shard;
use crate::record::{SERIAL_BYTES, put_sized};
use crate::shard::Target;

code! {
    /// What an entry of a part does.
    pub enum StepKind {
        Publish = "publish",
        CancelKey = "cancel_key",
        CancelName = "cancel_name",
        RemoveTwins = "remove_twins",
    }
}

#[derive(Clone)]
pub enum Entry {
    Publish(Draft),
    CancelKey { key: String, tag: Option<String> },
    CancelId { id: String, tag: Option<String> },
}

impl Entry {
    pub fn is_stray(&self) -> bool {
        self.draft().is_some_and(Draft::is_stray)
    }

    fn draft(&self) -> Option<&Draft> {
        if let Self::Publish(draft) = self { Some(draft) } else { None }
    }

    /// Whether it takes away this twin of `draft`, whose id is `None` if the save itself adds it.
    fn removes(&self, draft: &Draft, twin_id: Option<&str>) -> bool {
        let head = draft.head();
        let takes_tag =
            |tag: &Option<String>| tag.as_ref().is_none_or(|it| head.tag == Some(it.as_bytes()));
        match self {
            Self::Publish(other) => {
                other.if_exists() == IfExists::Replace && are_twins(other, draft)
            }
            Self::CancelKey { key, tag } => head.key == Some(key.as_bytes()) && takes_tag(tag),
            Self::CancelId { id, tag } => twin_id == Some(id.as_str()) && takes_tag(tag),
        }
    }
}

impl Backend {
    pub fn entries_of(&self, steps: Vec<Step>) -> Vec<Entry> {
        let published = |step: &Step| if let Step::Publish(it) = step { it.len() } else { 0 };
        let any_shard = self.shard_in_turn(steps.iter().map(published).sum());
        let draft = |new| Draft::new(new, self.reserve_hints(1), &self.layout, any_shard);
        let mut entries = Vec::new();
        for step in steps {
            match step {
                Step::Publish(messages) => {
                    entries.extend(messages.into_iter().map(draft).map(Entry::Publish))
                }
                Step::Cancel(Selection { by: SelectBy::Keys(keys), tag }) => {
                    entries.extend(
                        keys.into_iter().map(|key| Entry::CancelKey { key, tag: tag.clone() }),
                    );
                }
                Step::Cancel(Selection { by: SelectBy::Ids(ids), tag }) => {
                    entries
                        .extend(ids.into_iter().map(|id| Entry::CancelId { id, tag: tag.clone() }));
                }
            }
        }
        entries
    }

    pub async fn split(
        &self,
        target: Target<'_>,
        entries: &[Entry],
    ) -> Result<BTreeMap<Shard, Part>> {
        if target.scattering == 0 {
            return Ok(self.parts_of(entries, false));
        }
        let entries = self.without_duplicates(target, entries).await?;
        Ok(self.parts_of(&self.with_twins(target, entries).await?, true))
    }

    fn parts_of(&self, entries: &[Entry], has_strays: bool) -> BTreeMap<Shard, Part> {
        let mut parts: Vec<_> =
            self.layout.shards().map(|shard| (shard, Part::default())).collect();
        for entry in entries {
            match entry {
                Entry::Publish(draft) => {
                    parts[usize::from(draft.shard)].1.publish(draft);
                    let head = draft.head();
                    let replaces = has_strays && draft.if_exists() == IfExists::Replace;
                    let Some(key) = head.key.filter(|_| replaces) else { continue };
                    for (_, part) in parts.iter_mut().filter(|(shard, _)| *shard != draft.shard) {
                        part.remove(StepKind::RemoveTwins, key, head.tag);
                    }
                }
                Entry::CancelKey { key, tag } => {
                    let (home, tag) =
                        (self.layout.shard_of(key), tag.as_ref().map(String::as_bytes));
                    for (_, part) in
                        parts.iter_mut().filter(|(shard, _)| has_strays || *shard == home)
                    {
                        part.remove(StepKind::CancelKey, key.as_bytes(), tag);
                    }
                }
                Entry::CancelId { id, tag } => {
                    let (own, foreign) = (Id::parse(id), Name::foreign(id));
                    for (shard, part) in &mut parts {
                        let own = own.filter(|own| own.shard == *shard).map(Id::name);
                        for name in own.iter().chain(&foreign) {
                            part.remove(
                                StepKind::CancelName,
                                &name.0,
                                tag.as_ref().map(String::as_bytes),
                            );
                        }
                    }
                }
            }
        }
        parts.into_iter().filter(|(_, part)| !part.entries.is_empty()).collect()
    }

    async fn without_duplicates(
        &self,
        target: Target<'_>,
        entries: &[Entry],
    ) -> Result<Vec<Entry>> {
        let (mut fields, mut entries) = (HashSet::new(), entries.to_vec());
        entries.retain(|entry| {
            entry
                .draft()
                .and_then(Draft::dedup_field)
                .is_none_or(|field| fields.insert(field.to_vec()))
        });
        let mut drafts: Vec<_> = entries.iter().filter_map(Entry::draft).cloned().collect();
        let mut firsts = self.follow_trails(target, &mut drafts, true).await?.into_iter();
        entries.retain(|entry| entry.draft().is_none() || firsts.next().flatten().is_none());
        Ok(entries)
    }

    /// Tells the drafts of their twins on other shards, as those will be when its turn comes.
    async fn with_twins(&self, target: Target<'_>, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let drafts =
            entries.iter().enumerate().filter_map(|(index, it)| Some((index, it.draft()?)));
        let seeking: Vec<_> = drafts.filter(|(_, draft)| draft.seeks_twins()).collect();
        for twins in self.find_twins(target, &seeking, false).await? {
            let (earlier, [Entry::Publish(draft), ..]) = entries.split_at_mut(twins.index) else {
                continue;
            };
            let twin_id = twins.first.as_ref().map(|twin| twin.id.as_str());
            // A replace hands its chain on.
            let hands_on =
                |entry: &Entry| draft.if_exists() == IfExists::Replace && entry.draft().is_some();
            if !earlier.iter().any(|entry| entry.removes(draft, twin_id) && !hands_on(entry)) {
                twins.tell(draft);
            }
        }
        let (mut kept, now) = (Vec::new(), self.clock.now().millis());
        for mut entry in entries {
            if let Entry::Publish(draft) = &mut entry {
                if yields_to_earlier(draft, &kept, now) {
                    continue;
                }
                inherit_chain(draft, &kept);
            }
            kept.push(entry);
        }
        Ok(kept)
    }
}

#[derive(Default)]
pub struct Part {
    pub entries: Vec<u8>,
    pub publishes: bool,
}

impl Part {
    /// What its entries are stored after.
    pub fn head(&self, shard: Shard) -> Vec<u8> {
        let mut head = vec![shard, self.publishes.into()];
        head.put_u32(self.entries.len() as u32);
        head
    }

    fn publish(&mut self, draft: &Draft) {
        self.publishes = true;
        self.entries.put_u8(StepKind::Publish.number());
        self.entries.put_uint(draft.hint, SERIAL_BYTES);
        put_sized(&mut self.entries, &draft.record);
        put_sized(&mut self.entries, draft.body_apart.as_deref().unwrap_or_default());
        draft.write_conditions(&mut self.entries);
    }

    fn remove(&mut self, kind: StepKind, name: &[u8], tag: Option<&[u8]>) {
        self.entries.put_u8(kind.number());
        put_sized(&mut self.entries, name);
        self.entries.put_u8(tag.is_some().into());
        put_sized(&mut self.entries, tag.unwrap_or_default());
    }
}

fn are_twins(first: &Draft, second: &Draft) -> bool {
    let (first, second) = (first.head(), second.head());
    first.key.is_some() && (first.key, first.tag) == (second.key, second.tag)
}

/// Whether a `keep` meets a twin that the same save schedules on another shard.
fn yields_to_earlier(draft: &Draft, earlier: &[Entry], now: Millis) -> bool {
    if draft.if_exists() != IfExists::Keep {
        return false;
    }
    let adds_twin = |entry: &Entry| {
        entry.draft().is_some_and(|it| {
            it.shard != draft.shard && it.head().due_at > now && are_twins(it, draft)
        })
    };
    let latest = earlier.iter().rfind(|entry| adds_twin(entry) || entry.removes(draft, None));
    latest.is_some_and(adds_twin)
}

/// A `replace` goes on with the chain of one that the same save has on another shard.
fn inherit_chain(draft: &mut Draft, earlier: &[Entry]) {
    if draft.if_exists() == IfExists::Replace
        && let Some(Entry::Publish(last)) = earlier.iter().rfind(|it| it.removes(draft, None))
        && let Some(chain) = last.terms.as_ref().and_then(|terms| terms.chain)
    {
        draft.terms().join_chain(chain);
    }
}
