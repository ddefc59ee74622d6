//! Publishes and cancels that take effect in one commit, however crowded their keys are.
//!
//! First the keys are searched, each once and in as many steps as that takes. The scheduled messages
//! that matter are kept in memory, and the last step works from those. Only if they are too many are
//! the others cancelled or removed ahead of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use laterq_core::{ChangeAction, IfExists, NewMessage, SelectBy, Selection, Step};

use super::claims::Claim;
use super::head::Head;
use super::head::Marks;
use super::publish_one::{Answer, FirstAnswer};
use super::record::Record;
use super::rows::{Area, Location, Position};
use super::{TopicOp, token};
use crate::fault::Result;

const MOST_FOUND_BYTES: usize = 4 << 20;
/// What a record takes in memory beside its content.
const RECORD_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Batch {
    pub(super) cancelled: u64,
    steps: Vec<Step>,

    keys: BTreeMap<String, KeyPlan>,
    cancelled_ids: BTreeSet<Position>,
    /// The last is searched next.
    unsearched: Vec<(String, Range<Location>)>,
    found_bytes: usize,
    claim: Option<Claim>,
}

impl Batch {
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }
}

#[derive(Default)]
struct KeyPlan {
    /// For the tags that the batch names.
    by_tag: BTreeMap<Option<String>, TagPlan>,
    /// For all other tags. Its action is `Cancelled` if a cancel names no tag.
    others: TagPlan,
}

impl KeyPlan {
    fn of_tag(&mut self, tag: &Option<String>) -> &mut TagPlan {
        self.by_tag.get_mut(tag).unwrap_or(&mut self.others)
    }

    fn expect(&mut self, tag: &Option<String>, action: Action) {
        let twins = self.by_tag.entry(tag.clone()).or_default();
        twins.action = twins.action.max(action);
    }
}

#[derive(Default)]
struct TagPlan {
    action: Action,
    /// Some may have been removed since.
    found: Vec<Record>,
    /// One has been found that no cancel names by its id.
    has_first: bool,
}

/// The most that a batch does to some messages.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    #[default]
    Untouched,
    Kept,
    Replaced,
    Cancelled,
}

impl TopicOp<'_> {
    /// Takes one step, and says whether the batch is ready to be applied in this one.
    pub(super) fn prepare(&mut self, batch: &mut Batch) -> Result<bool> {
        if batch.claim.is_none() {
            self.plan(batch)?;
            if batch.keys.keys().any(|key| self.must_wait_for(key)) {
                return Ok(false);
            }
        }
        while let Some((key, locations)) = batch.unsearched.pop() {
            if let Some(rest) = self.search(&key, locations.clone(), batch)? {
                batch.unsearched.push((key, rest..locations.end));
            }
            if self.tables.is_spent() && !batch.unsearched.is_empty() {
                if batch.claim.is_none() {
                    batch.claim = Some(self.claim(batch.keys.keys().map(String::as_str)));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns the answers to the batch's messages.
    pub(super) fn apply(&mut self, batch: &mut Batch) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for step in std::mem::take(&mut batch.steps) {
            match step {
                Step::Cancel(selection) => self.cancel_found(&selection, batch)?,
                Step::Publish(messages) => {
                    if let Some(earliest) = messages.iter().map(|message| message.due_at).min() {
                        self.wake_groups(earliest);
                    }
                    for message in messages {
                        answers.push(self.publish_among_found(&message, batch)?);
                    }
                }
            }
        }
        batch.claim = None;
        Ok(answers)
    }

    fn plan(&self, batch: &mut Batch) -> Result<()> {
        *batch = Batch::new(std::mem::take(&mut batch.steps));
        let mut dedup_rows = BTreeSet::new();
        for step in &batch.steps {
            match step {
                Step::Publish(messages) => {
                    for message in messages {
                        let Some(key) = message.twin_key() else { continue };
                        // A duplicate replaces nothing, so nothing may be removed ahead of it.
                        let mut replaces = message.if_exists == IfExists::Replace;
                        if let Some(row) = self.dedup_row(message) {
                            let first = self.tables.get(row, FirstAnswer::decode)?;
                            replaces &= dedup_rows.insert(row)
                                && !first.is_some_and(|it| self.is_in_window(&it));
                        }
                        let action = if replaces { Action::Replaced } else { Action::Kept };
                        batch
                            .keys
                            .entry(key.to_owned())
                            .or_default()
                            .expect(&message.content.tag, action);
                    }
                }
                Step::Cancel(Selection { by: SelectBy::Ids(ids), .. }) => {
                    batch.cancelled_ids.extend(ids.iter().flat_map(|id| token::readings(id)));
                }
                Step::Cancel(Selection { by: SelectBy::Keys(keys), tag }) => {
                    for key in keys {
                        let plan = batch.keys.entry(key.clone()).or_default();
                        match tag {
                            Some(_) => plan.expect(tag, Action::Cancelled),
                            None => plan.others.action = Action::Cancelled,
                        }
                    }
                }
            }
        }
        let areas = self.scheduled_locations().into_iter().filter(|it| it.start != it.end);
        for locations in areas.rev() {
            batch.unsearched.extend(batch.keys.keys().map(|key| (key.clone(), locations.clone())));
        }
        Ok(())
    }

    /// Returns where to go on.
    fn search(
        &mut self,
        key: &str,
        locations: Range<Location>,
        batch: &mut Batch,
    ) -> Result<Option<Location>> {
        let Some(plan) = batch.keys.get_mut(key) else { return Ok(None) };
        let mut heads = Vec::new();
        let rest = self.visit_key(key, locations, |head| {
            let least = plan.others.action;
            let twins = plan.of_tag(&head.tag.map(str::to_owned));
            let action = twins.action.max(least);
            let is_wanted = action > Action::Kept || action == Action::Kept && !twins.has_first;
            if is_wanted && !self.topic.timeline.is_due(head.location) {
                heads.push((head.into_record(), action));
            }
            true
        })?;
        for (index, (mut record, action)) in heads.into_iter().enumerate() {
            if action == Action::Cancelled {
                if index > 0 && self.tables.is_spent() {
                    return Ok(Some(record.location));
                }
                record = self.with_extras(record)?;
            }
            let TagPlan { found, has_first, .. } = plan.of_tag(&record.message.content.tag);
            let has_room = batch.found_bytes < MOST_FOUND_BYTES;
            match action {
                Action::Kept if *has_first => {}
                Action::Cancelled if !has_room => {
                    batch.cancelled += self.cancel_scheduled(record)?
                }
                // One must be left, for the answer to say that it has replaced any.
                Action::Replaced if !has_room && !found.is_empty() => {
                    found[0].chain_began_at = found[0].chain_began_at.min(record.chain_began_at);
                    self.remove(&record);
                }
                _ => {
                    batch.found_bytes += RECORD_BYTES + record.message.content.size();
                    *has_first |= !batch.cancelled_ids.contains(&record.id);
                    found.push(record);
                }
            }
        }
        Ok(rest)
    }

    fn publish_among_found(&mut self, message: &NewMessage, batch: &mut Batch) -> Result<Answer> {
        let plan = message.content.key.as_ref().and_then(|key| batch.keys.get_mut(key));
        let Some(plan) = plan else { return Ok(self.publish_once(message, &[])?.0) };
        let found = &mut plan.of_tag(&message.content.tag).found;
        let twins = match message.if_exists {
            IfExists::Add => &[][..],
            IfExists::Keep => self.first_still_there(found)?,
            IfExists::Replace => {
                *found = self.still_scheduled(std::mem::take(found))?;
                found.as_slice()
            }
        };
        let (answer, stored) = self.publish_once(message, twins)?;
        let scheduled = stored.filter(|head| !self.topic.timeline.is_due(head.location));
        found.extend(scheduled.map(Head::into_record));
        Ok(answer)
    }

    fn cancel_found(&mut self, selection: &Selection, batch: &mut Batch) -> Result<()> {
        let (SelectBy::Keys(entries) | SelectBy::Ids(entries)) = &selection.by;
        for entry in entries {
            let mut records = Vec::new();
            if let SelectBy::Ids(_) = selection.by {
                records.extend(self.find_id_with_tag(entry, selection.tag.as_deref())?);
            } else if let Some(plan) = batch.keys.get_mut(entry) {
                match selection.tag {
                    Some(_) => records.append(&mut plan.of_tag(&selection.tag).found),
                    None => plan
                        .by_tag
                        .values_mut()
                        .chain([&mut plan.others])
                        .for_each(|twins| records.append(&mut twins.found)),
                }
                records = self.still_scheduled(records)?;
            }
            for record in records {
                batch.cancelled += self.cancel_scheduled(record)?;
            }
        }
        Ok(())
    }

    /// Counts 1 unless the message is due or cancelled already.
    fn cancel_scheduled(&mut self, record: Record) -> Result<u64> {
        let is_scheduled =
            record.location.area != Area::Cancelled && !self.topic.timeline.is_due(record.location);
        self.change_one(record, ChangeAction::Cancel { force: false }, Marks::default(), None)?;
        Ok(is_scheduled.into())
    }

    /// One that has fallen due since the search was scheduled during the request, so it still counts.
    fn first_still_there<'r>(&self, found: &'r mut Vec<Record>) -> Result<&'r [Record]> {
        let rank = |found: &[Record], index: usize| self.topic.timeline.rank(found[index].location);
        while let Some(first) = (0..found.len()).min_by_key(|index| rank(found, *index)) {
            if self.is_still_there(&found[first])? {
                return Ok(&found[first..=first]);
            }
            found.swap_remove(first);
        }
        Ok(&[])
    }

    fn still_scheduled(&self, found: Vec<Record>) -> Result<Vec<Record>> {
        let mut scheduled = Vec::with_capacity(found.len());
        for record in found {
            if !self.topic.timeline.is_due(record.location) && self.is_still_there(&record)? {
                scheduled.push(record);
            }
        }
        Ok(scheduled)
    }

    fn is_still_there(&self, record: &Record) -> Result<bool> {
        self.is_still_at(record.message.content.key.as_deref().unwrap_or_default(), record.location)
    }
}
